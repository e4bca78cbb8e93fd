"""Contrastive decoding at one response position, to compare steering with."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from reliability_suite.common.hashing import hash_values
from reliability_suite.models.denoising import DenoisingModel
from reliability_suite.models.hooks import NetworkBatch, Place, each_row
from reliability_suite.models.images import with_noise
from reliability_suite.models.local import Batch, LocalModel
from reliability_suite.models.scheduler import Request
from reliability_suite.sampling import Decoding, ResolvedDecoding, Task, Trace
from reliability_suite.sampling.loop import DenoiserWrapper

# The usual settings of both methods.
_PLAUSIBLE_SHARE = 0.1  # of the likeliest token's probability
_VCD_SIGNAL = 0.75  # step 500 of VCD's noise schedule

_MOST_EARLY_LAYERS = 8


class _Contrasted(DenoiserWrapper):
    """A state is the usual one, then its rivals. They are zero at every other position."""

    def __init__(self, batch: NetworkBatch, position: int) -> None:
        super().__init__(batch)
        self._batch, self._position = batch, position

    def prefill(self) -> Tensor | None:
        states = super().prefill()
        return None if states is None else states[:, None]

    @abstractmethod
    def _with_rivals(self, window: Tensor, start: int, rows: Tensor, place: Place) -> tuple[Tensor, Tensor]:
        """The usual states [R, L, H], and the rivals [R, K, H] of the one at the position."""

    @abstractmethod
    def _contrast(self, usual: Tensor, rivals: Tensor) -> Tensor:
        """Scores [N, V], from log-probabilities [N, V] and [N, K, V]."""

    def states(self, window: Tensor, start: int, rows: Tensor) -> Tensor:
        place = self._batch.place(self._position, window, start, rows)
        if not place.inside.any():
            return self.inner.states(window, start, rows)[:, :, None]
        usual, here = self._with_rivals(window, start, rows, place)
        rivals = here.new_zeros(*window.shape, *here.shape[1:])
        rivals[each_row(rivals, place.in_window)] = here.where(place.inside[:, None, None], 0)
        return torch.cat([usual[:, :, None], rivals], dim=2)

    def head(self, states: Tensor) -> Tensor:
        logits = self.inner.head(states[:, 0]).float()
        here = states[:, 1:].flatten(1).any(1)
        if here.any():
            usual, rivals = logits[here].log_softmax(-1), states[here, 1:]
            others = self.inner.head(rivals.flatten(0, 1)).float().log_softmax(-1)
            scores = self._contrast(usual, others.unflatten(0, rivals.shape[:2]))
            unlikely = usual.exp() < _PLAUSIBLE_SHARE * usual.amax(-1, keepdim=True).exp()
            logits[here] = scores.masked_fill(unlikely, -torch.inf)
        return logits


class _AgainstNoise(_Contrasted):
    def __init__(self, batch: NetworkBatch, noisy: NetworkBatch, position: int) -> None:
        super().__init__(batch, position)
        self._noisy = noisy
        noisy.prefill()

    def finish_block(self, window: Tensor, start: int, rows: Tensor) -> int:
        self._noisy.finish_block(window, start, rows)
        return super().finish_block(window, start, rows)

    def _with_rivals(self, window: Tensor, start: int, rows: Tensor, place: Place) -> tuple[Tensor, Tensor]:
        usual, noisy = (batch.states(window, start, rows) for batch in (self._batch, self._noisy))
        return usual, noisy[each_row(noisy, place.in_window)][:, None]

    def _contrast(self, usual: Tensor, rivals: Tensor) -> Tensor:
        return 2 * usual - rivals[:, 0]


class _AgainstEarlyLayer(_Contrasted):
    def _with_rivals(self, window: Tensor, start: int, rows: Tensor, place: Place) -> tuple[Tensor, Tensor]:
        layers = self._batch.layers
        half, early = max(1, len(layers) // 2), []

        def keep(module: nn.Module, inputs: object, output: Tensor | tuple[Tensor, ...]) -> None:
            hidden = output if isinstance(output, Tensor) else output[0]
            early.append(hidden[each_row(hidden, place.column)].to(window.device))

        with ExitStack() as hooks:
            for layer in layers[: half : -(-half // _MOST_EARLY_LAYERS)]:
                hooks.enter_context(layer.register_forward_hook(keep))
            usual = self._batch.states(window, start, rows)
        return usual, self._batch.as_states(torch.stack(early, dim=1)).to(usual)

    def _contrast(self, usual: Tensor, rivals: Tensor) -> Tensor:
        last, early, entropy = usual.exp()[:, None], rivals.exp(), torch.special.entr
        divergence = (entropy((last + early) / 2) - (entropy(last) + entropy(early)) / 2).sum(-1)
        return usual - rivals[torch.arange(len(usual)), divergence.argmax(1)]


class _ContrastedModel(LocalModel):
    """A masked model, whose weights and batches it shares."""

    def __init__(self, plain: DenoisingModel, position: int) -> None:
        super().__init__(plain.name, plain.options)
        self._plain, self._position = plain, position
        self.family, self.usual_batch_size = plain.family, plain.usual_batch_size
        self.sees_later_blocks = plain.sees_later_blocks
        self.records = plain.records - {"attention"}

    @property
    def fingerprint(self) -> str | None:
        plain = self._plain.fingerprint
        return plain and hash_values(plain, type(self).__name__, self._position)

    def token_text(self, token_id: int) -> str:
        return self._plain.token_text(token_id)

    def token_ids(self, text: str) -> Sequence[int]:
        return self._plain.token_ids(text)

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        return self._plain.resolve(decoding, task)

    def count_tokens(self, image: Image.Image, request: Request) -> int:
        return self._plain.count_tokens(image, request)

    def token_budget(self, decoding: ResolvedDecoding, longest: int) -> float:
        return self._plain.token_budget(decoding, longest)

    def modules(self) -> Iterable[nn.Module]:
        return self._plain.modules()

    def encode_image(self, image: Image.Image) -> Any:
        return self._plain.encode_image(image)

    def _load(self) -> None:
        self._plain.load()


class Vcd(_ContrastedModel):
    """Visual contrastive decoding: the image against a noisy copy of it."""

    def encode_image(self, image: Image.Image) -> Any:
        return self._plain.encode_image(image), self._plain.encode_image(with_noise(image, _VCD_SIGNAL))

    def _decode(self, batch: Batch) -> list[Trace]:
        clean, noisy = (
            self._plain.denoiser([row._replace(image=row.image[which]) for row in batch.rows], batch.decoding)
            for which in (0, 1)
        )
        return self._plain.denoise(_AgainstNoise(clean, noisy, self._position), batch)


class Dola(_ContrastedModel):
    """The last layer against the one in the first half that differs most from it."""

    def _decode(self, batch: Batch) -> list[Trace]:
        plain = self._plain.denoiser(batch.rows, batch.decoding)
        return self._plain.denoise(_AgainstEarlyLayer(plain, self._position), batch)
