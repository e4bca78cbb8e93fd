"""Dimple: Dream-VL with Qwen2.5-VL's windowed tower, a prefix cache, and a second way to decode."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch.nn import functional

from reliability_suite.models.checkpoints.weights import Weights
from reliability_suite.models.families.dream_vl import (
    DREAM_SAMPLER,
    DreamVL,
    DreamVLNetwork,
    QwenVisionConfig,
)
from reliability_suite.models.vision.qwen_tower import WindowedTowerConfig
from reliability_suite.sampling import Decoding, Defaults, ResolvedDecoding, Task

# The authors add top_p = 0.01, under which every score ties at 1 and the order is up to the device.
_BENCHMARKS = Decoding(pipeline="dream", prefix_cache=True).over(DREAM_SAMPLER)


class DimpleConfig(QwenVisionConfig):
    vision_config: WindowedTowerConfig = WindowedTowerConfig()
    mrope_section: tuple[int, int, int] = (16, 24, 24)


class Dimple(DreamVL):
    family = "Dimple"
    model_types = ("dimple",)
    classes = ("DimpleModel",)
    prefix_cache = "beside_masks"
    own_fields = frozenset({"pipeline"})
    defaults = Defaults.of(_BENCHMARKS, short_length=8)
    config_class = DimpleConfig

    @classmethod
    def recognises(cls, config: Mapping[str, Any]) -> bool:
        return config.get("model_type") == "dimple" or config.get("architectures") == ["DimpleModel"]

    @staticmethod
    def stored_key(key: str) -> str:
        return f"img_{key}" if key.startswith("projector.") else key

    def resolve(self, decoding: Decoding, task: Task = "caption") -> ResolvedDecoding:
        if decoding.threshold is not None:
            decoding = decoding.over(Decoding(pipeline="dim"))
        return super().resolve(decoding, task)

    def _unhonoured(self, decoding: Decoding, resolved: ResolvedDecoding) -> Iterable[str]:
        yield from super()._unhonoured(decoding, resolved)
        # Only `dim` has a threshold, and no entropy score is above 0.
        if resolved.threshold is not None and (resolved.pipeline != "dim" or resolved.order == "entropy"):
            yield "threshold"

    def _build(self, weights: Weights) -> DreamVLNetwork:
        return DreamVLNetwork(self.config, functional.silu)
