"""Keeping a control token that someone typed in a prompt as plain text."""

from typing import Any

from tokenizers import AddedToken, normalizers

from reliability_suite.errors import SettingsError
from reliability_suite.scoring.markers import BARRED_TOKEN

_BREAK = "\U0010fffd"  # a private-use character


class ControlTokens:
    """Control tokens are matched before normalising, so a break that the normaliser removes hides them."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        backend = getattr(tokenizer, "backend_tokenizer", None)  # a few old tokenizers are written in Python
        # Some checkpoints do not mark their turn delimiters as special.
        controls = {
            token_id: token
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if len(token.content.strip()) > 1 and (token.special or BARRED_TOKEN.fullmatch(token.content))
        }
        self.ids: dict[str, int] = {token.content: token_id for token_id, token in controls.items()}
        self._can_hide = backend is not None
        if backend is None:
            return
        backend.add_special_tokens(
            [
                AddedToken(one.content, lstrip=one.lstrip, rstrip=one.rstrip, normalized=False, special=True)
                for one in controls.values()
            ]
        )
        usual = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([normalizers.Replace(_BREAK, ""), *usual])

    def escape(self, text: str) -> str:
        for token in [token for token in self.ids if token in text]:
            while token in text:
                text = text.replace(token, token[0] + _BREAK + token[1:])
            # A unigram vocabulary can hold the token as an ordinary piece too.
            spelt = self._tokenizer.encode(token[0] + _BREAK + token[1:], add_special_tokens=False)
            if not self._can_hide or self.ids[token] in spelt:
                raise SettingsError(f"a prompt holds {token}, which this tokenizer cannot write as text")
        return text
