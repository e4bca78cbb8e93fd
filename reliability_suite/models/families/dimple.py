"""Dimple: Dream-VL with Qwen2.5-VL's windowed tower, a prefix cache, and a second way to decode."""

import torch
from torch import Tensor, nn

from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.families.dream_vl import (
    DREAM_SAMPLER,
    DreamVL,
    DreamVLNetwork,
    QwenVisionConfig,
)
from reliability_suite.models.prompt_batch import PromptBatch
from reliability_suite.models.vision.qwen import WindowedTowerConfig
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Task
from reliability_suite.sampling.candidates import Candidates
from reliability_suite.sampling.loop import SpecialTokens
from reliability_suite.sampling.policy import CommitPolicy, times

# The authors add top_p = 0.01, under which every score ties at 1 and the order is up to the device.
_BENCHMARKS = Decoding(pipeline="dream", prefix_cache=True).over(DREAM_SAMPLER)


class DimpleConfig(QwenVisionConfig):
    vision_config: WindowedTowerConfig = WindowedTowerConfig()
    mrope_section: tuple[int, int, int] = (16, 24, 24)


class _CachedBesideMasks(PromptBatch):
    def prefill(self) -> None:
        """The cached prompt sees a response of masks. Its last token is left out, for the shift."""
        masks = self._positions.new_full((len(self.prompts), self.length), self.mask_id)
        whole = torch.cat([self._embeddings, self.decoder.embed_tokens(masks)], dim=1)
        self._cache(whole, kept=self._embeddings.shape[1] - 1)


class _ConfidentDecoding(CommitPolicy):
    """The `dim` pipeline."""

    raw_scores = True

    def quota(self, step: int, masks: Tensor, eligible: Tensor, draws: Tensor) -> Tensor:
        """It reads the time off the share of masks left, and jumps to the first later time that commits."""
        if self.decoding.schedule != "timestep":
            return super().quota(step, masks, eligible, draws)
        later = times(self.decoding.steps_per_block)[step + 1 : -1].to(eligible.device)
        left = eligible.sum(1, keepdim=True).float()
        counts = (left * (1 - later / (left / self.decoding.block_length))).floor()
        return torch.cat([torch.where(counts >= 1, counts, left), left], dim=1).amin(1).long()

    def choose(self, step: int, found: Candidates, eligible: Tensor, quota: Tensor, draws: Tensor) -> Tensor:
        """The threshold is on the order's score, and replaces the quota even when fewer pass."""
        best = self._best(found, eligible, quota, draws)
        if self.decoding.threshold is None or step == self.decoding.steps_per_block - 1:
            return best
        passed = eligible & (found.score > self.decoding.threshold)
        return torch.where(passed.any(1, keepdim=True), passed, best)


class Dimple(DreamVL):
    family = "Dimple"
    model_types = ("dimple",)
    classes = ("DimpleModel",)
    supported_fields = DreamVL.supported_fields | {"prefix_cache", "pipeline"}
    cached_batch = _CachedBesideMasks
    defaults = Defaults.of(_BENCHMARKS, short_length=8)
    config_class = DimpleConfig

    @staticmethod
    def stored_key(key: str) -> str:
        return f"img_{key}" if key.startswith("projector.") else key

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        if decoding.threshold is None:
            return super().resolve(decoding, task)
        resolved = super().resolve(decoding.over(Decoding(pipeline="dim")), task)
        # Only `dim` has a threshold, and no entropy score is above 0.
        if resolved.pipeline != "dim" or resolved.order == "entropy":
            raise self._unsupported("threshold", resolved.threshold)
        return resolved

    def _sampler(self, decoding: ResolvedDecoding) -> tuple[SpecialTokens, CommitPolicy]:
        policy = _ConfidentDecoding if decoding.pipeline == "dim" else CommitPolicy
        return self.special_tokens, policy(decoding)

    def _build(self, weights: Weights) -> DreamVLNetwork:
        return DreamVLNetwork(self.config, nn.SiLU)
