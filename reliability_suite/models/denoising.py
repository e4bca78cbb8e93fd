"""A checkpoint that our loop decodes: steering, the attention analysis, and reading its heads."""

import copy
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from reliability_suite.common.hashing import hash_values
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.folder import read_json
from reliability_suite.models.decoder import DecoderSizes
from reliability_suite.models.hooks import (
    AttentionWatcher,
    HeadReadings,
    NetworkBatch,
    SteeredBatch,
    read_heads,
)
from reliability_suite.models.local import COMMITTING, Batch, Row
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.scheduler import Request
from reliability_suite.models.steering import Steering
from reliability_suite.models.stored import StoredModel
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.decoding import OPTIONAL_FIELDS_OFF
from reliability_suite.sampling.loop import Denoiser, DenoisingLoop, SpecialTokens
from reliability_suite.sampling.policy import CommitPolicy
from reliability_suite.sampling.text import Detokenizer


class DenoisingModel(StoredModel):
    accepts = StoredModel.accepts | {"template", "steering"}
    records = COMMITTING | {"attention"}

    special_tokens: SpecialTokens

    def __init__(self, checkpoint: Checkpoint, options: ModelOptions, live: nn.Module | None = None) -> None:
        super().__init__(checkpoint, options, live)
        if options.steering:
            self.steering = Steering.read_for(options.steering, self.name, self.checkpoint_hash, self.sizes)

    @property
    @abstractmethod
    def sizes(self) -> DecoderSizes: ...

    @abstractmethod
    def denoiser(self, rows: Sequence[Row], decoding: ResolvedDecoding) -> NetworkBatch:
        """The network, bound to these rows' prompts."""

    @abstractmethod
    def _reply_text(self, ids: list[int]) -> str:
        """Without control tokens."""

    @abstractmethod
    def _spellable(self) -> tuple[Path, int]:
        """The tokenizer's folder, and its number of tokens."""

    @property
    def device(self) -> torch.device:
        return torch.device(str(self.options.device))

    @property
    def fingerprint(self) -> str | None:
        plain = super().fingerprint
        return hash_values(plain, self.steering.digest) if plain and self.steering else plain

    def steered(self, steering: Steering) -> Self:
        """A twin that shares the weights."""
        twin = copy.copy(self.load())
        twin.steering = steering
        return twin

    def read_heads(self, requests: Iterable[Request], position: int) -> Iterator[HeadReadings]:
        """One request at a time, since a backward pass keeps every layer's states. Answers are yes, no."""
        self.load()
        for request in requests:
            yes, no = ([*self.spelling([word])] for word in request.answers)
            with self._running():
                batch = self.denoiser(
                    [Row(self.encode_image(request.image.load()), request.prompt)], request.decoding
                )
                batch.prefill()
                readings = read_heads(batch, *self._first_window(batch, request, position), position, yes, no)
            yield readings

    def _first_window(self, batch: NetworkBatch, request: Request, position: int) -> tuple[Tensor, int]:
        """The first that holds `position`, and its start. Any blocks before it are decoded."""
        canvas = torch.full((1, batch.length), batch.mask_id, device=self.device)
        if not batch.block_offsets:
            return canvas, 0
        (offset,), block = batch.block_offsets, request.decoding.block_length
        if start := (offset + position) // block * block:
            (traces,) = self.stream([request])
            canvas[0, offset:start] = torch.tensor(traces[request].token_ids[: start - offset])
            batch.finish_block(canvas[:, :start], 0, batch.rows)
        return canvas[:, start : start + block], start

    def _fixed_fields(self, decoding: ResolvedDecoding) -> Mapping[str, object]:
        return OPTIONAL_FIELDS_OFF

    def check_recordable(
        self, decoding: ResolvedDecoding, attention: Sequence[int], answers: Sequence[str]
    ) -> None:
        layers = self.sizes.num_hidden_layers
        if any(not 0 <= layer < layers for layer in attention):
            raise SettingsError(f"attention.layers: {self.name} has layers 0 to {layers - 1}")
        if attention and decoding.prefix_cache:
            raise SettingsError("the attention analysis needs prefix_cache = false")

    def denoise(self, denoiser: Denoiser, batch: Batch) -> list[Trace]:
        """Run the loop on the batch's denoiser, or on a wrapper around it."""
        special, policy = self._sampler(batch.decoding)
        size = special.vocab_size
        if any(not 0 <= token < size for token in batch.watch):
            raise SettingsError(f"watched token ids must be below the vocabulary's size, {size}")
        watch = torch.tensor(batch.watch, dtype=torch.long, device=self.device)
        record = DenoisingLoop(denoiser, special, policy, watch).run([row.seed for row in batch.rows])
        self._check_spellable(int(record.canvas.masked_fill(record.canvas == special.mask_id, 0).max()))
        return record.traces(Detokenizer(self._reply_text, self._text_ends(special)))

    def _sampler(self, decoding: ResolvedDecoding) -> tuple[SpecialTokens, CommitPolicy]:
        """A family overrides it to add stop tokens, or to commit by rules of its own."""
        return self.special_tokens, CommitPolicy(decoding)

    def _text_ends(self, special: SpecialTokens) -> Sequence[int]:
        return *special.end_ids, *special.stop_ids

    def _decode(self, batch: Batch) -> list[Trace]:
        plain = self.denoiser(batch.rows, batch.decoding)
        watcher = AttentionWatcher(plain, batch.attention) if batch.attention else None
        steered = SteeredBatch(watcher or plain, plain, self.steering) if self.steering else None
        traces = self.denoise(steered or watcher or plain, batch)
        for annotate in (wrapper.annotate for wrapper in (watcher, steered) if wrapper):
            traces = [annotate(trace, row) for row, trace in enumerate(traces)]
        return traces

    def _check_spellable(self, token_id: int) -> None:
        """A base's tokenizer would silently drop the tokens that a fine-tune added."""
        folder, size = self._spellable()
        if token_id < size or folder == self.checkpoint.folder:
            return
        if not (path := folder / "config.json").is_file():
            return
        config = read_json(path)
        if token_id >= (config.get("text_config") or config).get("vocab_size", 0):
            raise ModelError(
                f"it wrote the added token {token_id}, which the tokenizer in {folder} lacks; "
                f"save the fine-tune's tokenizer in {self.checkpoint.folder}"
            )
