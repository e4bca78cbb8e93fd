"""Merging a LoRA adapter, as PEFT saves it, into the weights that it adapts."""

import math
import re
from collections import defaultdict
from typing import Literal

from pydantic import BaseModel
from torch import Tensor

from reliability_suite.errors import ModelError

# The adapted module, and which piece this is. A live model also has the adapter's name in its keys.
_KEY = re.compile(r"(.+)\.lora_(?:embedding_)?(A|B|magnitude_vector)(?:\.[^.]+)??(?:\.weight)?")


class LoraConfig(BaseModel):
    """Named as in adapter_config.json. A value that `merged` would not honour is refused."""

    peft_type: Literal["LORA"]
    lora_alpha: float
    alpha_pattern: dict[str, float] | None = None
    use_rslora: bool = False
    fan_in_fan_out: Literal[False] = False
    lora_bias: Literal[False] = False
    use_qalora: Literal[False] = False
    layer_replication: None = None
    alora_invocation_tokens: None = None
    # The other ways to start, such as PiSSA, also change the base weights.
    init_lora_weights: Literal[True, False, "gaussian", "eva", "orthogonal"] = True

    def scale(self, module: str, rank: int) -> float:
        patterns = (self.alpha_pattern or {}).items()
        matches = (alpha for pattern, alpha in patterns if re.fullmatch(rf"(.*\.)?({pattern})", module))
        return next(matches, self.lora_alpha) / (math.sqrt(rank) if self.use_rslora else rank)


class Lora:
    def __init__(self, config: LoraConfig, origin: str) -> None:
        self.origin = origin
        self._config = config
        self._pieces: dict[str, dict[str, Tensor]] = defaultdict(dict)
        self._embeddings: set[str] = set()

    @property
    def targets(self) -> list[str]:
        return list(self._pieces)

    def take(self, key: str, tensor: Tensor) -> bool:
        """Keep the tensor, if it is part of the adapter."""
        if match := _KEY.fullmatch(key):
            target = f"{match[1]}.weight"
            self._pieces[target][match[2]] = tensor.clone()
            if ".lora_embedding_" in key:
                self._embeddings.add(target)
        return bool(match)

    def merged(self, key: str, weight: Tensor) -> Tensor:
        if key not in self._pieces:
            return weight
        pieces = {name: piece.to(weight.device).float() for name, piece in self._pieces[key].items()}
        if not {"A", "B"} <= pieces.keys():
            raise ModelError(f"{self.origin} holds only half of the adapter for {key}")
        down, up = pieces["A"].flatten(1), pieces["B"].flatten(1)
        is_embedding = key in self._embeddings
        result = (weight.T if is_embedding else weight).flatten(1)
        if result.shape != (len(up), down.shape[1]) or up.shape[1] != len(down):
            raise ModelError(
                f"{self.origin} does not fit {key}, which is {list(weight.shape)}; is the base right?"
            )

        scale = self._config.scale(key.removesuffix(".weight"), rank=len(down))
        result = result.float().addmm(up, down, alpha=scale)
        if "magnitude_vector" in pieces:  # DoRA
            result *= pieces["magnitude_vector"].reshape(-1, 1) / result.norm(dim=1, keepdim=True)
        return (result.T if is_embedding else result).reshape(weight.shape).contiguous()
