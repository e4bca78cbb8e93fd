"""A checkpoint's tokenizer and chat template, used so that a user's text always stays text."""

from typing import Any

from jinja2 import TemplateError
from tokenizers import AddedToken, normalizers

from reliability_suite.common.prompts import fill
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.scoring.markers import BARRED_TOKEN

TOKENIZER_FILES = ("tokenizer.json", "vocab.json", "tokenizer.model")
_BREAK = "\U0010fffd"  # a private-use character


def conversation(prompt: str, system_prompt: str | None) -> list[dict[str, Any]]:
    """One question about one image, in the form that chat templates take."""
    user = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
    if system_prompt is None:
        return [user]
    return [{"role": "system", "content": [{"type": "text", "text": system_prompt}]}, user]


def fill_template(template: str, **slots: str) -> str:
    """Fill a template from the settings, which must hold each slot once."""
    for name in slots:
        if template.count(f"{{{name}}}") != 1:
            raise SettingsError(f"model.template must hold {{{name}}} once")
    return fill(template, **slots)


def processor_template(checkpoint: Checkpoint) -> str | None:
    """The chat template that a processor would load, ahead of its tokenizer's."""
    path = checkpoint.find("chat_template.jinja", "chat_template.json")
    if path is None or path.suffix == ".json":
        return read_json(path).get("chat_template") if path else None
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise ModelError(f"{path} cannot be read: {error}") from None


class ControlTokens:
    """Keeps a typed control token as text, with a break in it that the normaliser removes after matching."""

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
                AddedToken(old.content, lstrip=old.lstrip, rstrip=old.rstrip, normalized=False, special=True)
                for old in controls.values()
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


class ChatTokenizer:
    def __init__(self, checkpoint: Checkpoint, class_name: str) -> None:
        import transformers

        # Given no files at all, transformers builds an empty tokenizer without complaint.
        vocabulary = checkpoint.locate("tokenizer.json", "vocab.json")
        self.folder = folder = vocabulary.parent
        if vocabulary.name == "vocab.json" and not (folder / "merges.txt").is_file():
            raise ModelError(f"{folder / 'merges.txt'} is missing, and so is tokenizer.json")
        tokenizer_class = getattr(transformers, class_name)
        try:
            self._tokenizer = tokenizer_class.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # the tokenizers library raises bare Exceptions
            raise ModelError(f"the tokenizer files in {folder} cannot be read: {error}") from None
        self._template = processor_template(checkpoint) or self._tokenizer.chat_template

        self._controls = ControlTokens(self._tokenizer)
        self._backend = self._tokenizer.backend_tokenizer
        self._backend.encode_special_tokens = False
        self._backend.no_padding()
        self._backend.no_truncation()
        self.size: int = max(self._backend.get_vocab().values()) + 1
        self.bos_id: int | None = self._tokenizer.bos_token_id

    def control_id(self, token: str) -> int:
        if token not in self._controls.ids:
            raise ModelError(f"the tokenizer in {self.folder} has no {token} token")
        return self._controls.ids[token]

    def escape(self, text: str) -> str:
        return self._controls.escape(text)

    def chat(self, turns: list[dict[str, Any]]) -> str:
        if not self._template:
            raise ModelError(f"{self.folder} has no chat template; set model.template")
        try:
            return self._tokenizer.apply_chat_template(
                turns, chat_template=self._template, tokenize=False, add_generation_prompt=True
            )
        except (TemplateError, TypeError) as error:
            raise ModelError(f"the chat template in {self.folder} fails: {error}") from None

    def encode(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids

    def decode(self, ids: list[int], *, keep_controls: bool = False) -> str:
        return self._backend.decode(ids, skip_special_tokens=not keep_controls)
