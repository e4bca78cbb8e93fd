"""A checkpoint's tokenizer and chat template, used so that a user's text always stays text."""

import re
from typing import Any

from jinja2 import TemplateError

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoint import Checkpoint

_LOOKS_LIKE_CONTROL = re.compile(r"<\|.+\|>")
_ESCAPE = "\U0010fffd"  # a private-use character


def conversation(prompt: str, system_prompt: str | None) -> list[dict[str, Any]]:
    """One question about one image, in the form that chat templates take."""
    user = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": prompt}]}
    if system_prompt is None:
        return [user]
    return [{"role": "system", "content": [{"type": "text", "text": system_prompt}]}, user]


class ChatTokenizer:
    def __init__(self, checkpoint: Checkpoint, tokenizer_class: Any) -> None:
        self._folder = folder = checkpoint.folder
        # Given no files at all, transformers builds an empty tokenizer without complaint.
        if not (folder / "tokenizer.json").is_file():
            for name in ("vocab.json", "merges.txt"):
                if not (folder / name).is_file():
                    raise ModelError(f"{folder / name} is missing, and so is tokenizer.json")
        try:
            self._tokenizer = tokenizer_class.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # the tokenizers library raises bare Exceptions
            raise ModelError(f"the tokenizer files in {folder} cannot be read: {error}") from None
        if (folder / "chat_template.json").is_file() and not (folder / "chat_template.jinja").is_file():
            self._tokenizer.chat_template = checkpoint.read_json("chat_template.json").get("chat_template")

        # Some checkpoints do not mark their turn delimiters as special.
        self._backend = self._tokenizer.backend_tokenizer
        self._controls: dict[str, int] = {
            token.content: token_id
            for token_id, token in self._backend.get_added_tokens_decoder().items()
            if token.special or _LOOKS_LIKE_CONTROL.fullmatch(token.content)
        }
        self._backend.add_special_tokens(list(self._controls))
        self._backend.encode_special_tokens = True  # that is, as plain text
        self._backend.no_padding()
        self._backend.no_truncation()
        self._control_pattern = re.compile(f"({'|'.join(map(re.escape, self._controls))})")

    def control_id(self, token: str) -> int:
        if token not in self._controls:
            raise ModelError(f"the tokenizer in {self._folder} has no {token} token")
        return self._controls[token]

    def prompt_ids(self, prompt: str, system_prompt: str | None) -> list[int]:
        """The templated prompt, with one placeholder where the image goes."""
        if not self._tokenizer.chat_template:
            raise ModelError(f"{self._folder} has no chat template, such as chat_template.json")
        turns = conversation(self._escape(prompt), system_prompt and self._escape(system_prompt))
        try:
            text = self._tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
        except (TemplateError, TypeError) as error:
            raise ModelError(f"the chat template in {self._folder} fails: {error}") from None

        ids: list[int] = []
        for piece in self._control_pattern.split(text):
            if piece in self._controls:
                ids.append(self._controls[piece])
            else:
                ids += self._backend.encode(piece.replace(_ESCAPE, ""), add_special_tokens=False).ids
        return ids

    def decode(self, ids: list[int], *, keep_controls: bool = False) -> str:
        return self._backend.decode(ids, skip_special_tokens=not keep_controls)

    def _escape(self, text: str) -> str:
        return self._control_pattern.sub(lambda match: f"{match[0][0]}{_ESCAPE}{match[0][1:]}", text)
