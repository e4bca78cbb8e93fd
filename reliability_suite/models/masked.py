"""What the masked-diffusion families share: a prompt of embeddings, the decoder, and the one loop."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.base import Model, Row
from reliability_suite.models.chat import ChatTokenizer
from reliability_suite.models.decoder import Decoder, DecoderConfig
from reliability_suite.models.weights import load_weights
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.loop import Alphabet, denoise
from reliability_suite.sampling.text import Detokenizer


class Prompt(NamedTuple):
    embeddings: Tensor  # [P, H]
    positions: Tensor  # [P, 3]


class MaskedNetwork(nn.Module):
    """The language model. A family adds its vision front end, under the checkpoint's key names."""

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.model = Decoder(config)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, bias=False)


class PromptBatch:
    """A `Denoiser`. Prompts are padded on the left, so that nothing lies between prompt and response."""

    def __init__(self, network: MaskedNetwork, prompts: Sequence[Prompt], length: int, shifted: bool) -> None:
        self._network = network
        self._shift = int(shifted)
        embeddings, positions = ([getattr(prompt, name) for prompt in prompts] for name in Prompt._fields)
        self._embeddings = pad_sequence(embeddings, batch_first=True, padding_side="left")
        device = self._embeddings.device

        before = pad_sequence(positions, batch_first=True, padding_side="left").to(device)
        response = before.amax((1, 2), keepdim=True) + 1 + torch.arange(length, device=device)[:, None]
        self._positions = torch.cat([before, response.expand(-1, -1, 3)], dim=1)

        padding = [before.shape[1] - len(prompt.positions) for prompt in prompts]
        columns = torch.arange(self._positions.shape[1], device=device)
        self._visible = columns >= torch.tensor(padding, device=device)[:, None] if any(padding) else None

    def states(self, canvas: Tensor, rows: Tensor) -> Tensor:
        decoder = self._network.model
        embeddings = torch.cat([self._embeddings[rows], decoder.embed_tokens(canvas)], dim=1)
        states = decoder(
            embeddings, self._positions[rows], None if self._visible is None else self._visible[rows]
        )
        first = self._embeddings.shape[1] - self._shift
        return states[:, first : first + canvas.shape[1]]

    def head(self, states: Tensor) -> Tensor:
        return self._network.lm_head(states)


class MaskedModel(Model):
    shifted_logits: ClassVar[bool]  # whether the state before a position predicts it

    network: MaskedNetwork
    tokenizer: ChatTokenizer
    alphabet: Alphabet
    end_ids: Collection[int]

    @abstractmethod
    def _build(self) -> None:
        """Read the checkpoint's settings into the attributes above. Runs on the meta device."""

    @abstractmethod
    def _prompt(self, image: Any, text: str) -> Prompt: ...

    @property
    def device(self) -> torch.device:
        return torch.device(str(self.options.device))

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, str(self.options.dtype))

    def token_text(self, token_id: int) -> str:
        return self.load().tokenizer.decode([token_id], keep_controls=True)

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        return {"prefix_cache": False, "pipeline": None, "stop": ()}

    def _load(self) -> None:
        with torch.device("meta"):
            self._build()
        load_weights(self.network, self.checkpoint, self.device, self.dtype)
        self.network.eval().requires_grad_(False)

    def _decode(self, rows: Sequence[Row], decoding: ResolvedDecoding, watch: Sequence[int]) -> list[Trace]:
        if any(not 0 <= token < self.alphabet.size for token in watch):
            raise SettingsError(
                f"watched token ids must be below the vocabulary's size, {self.alphabet.size}"
            )
        prompts = [self._prompt(row.image, row.prompt) for row in rows]
        longest = max(len(prompt.positions) for prompt in prompts)
        if longest + decoding.length > (context := self.network.model.config.max_position_embeddings):
            raise ModelError(
                f"{longest} prompt and {decoding.length} reply tokens exceed its context of {context}"
            )
        record = denoise(
            PromptBatch(self.network, prompts, decoding.length, self.shifted_logits),
            self.alphabet,
            decoding,
            [row.seed for row in rows],
            torch.tensor(watch, dtype=torch.long, device=self.device),
        )
        return record.traces(Detokenizer(self.tokenizer.decode, self.end_ids))
