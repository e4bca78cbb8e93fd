"""A model's weights by key, gathered from its shards, with LoRA adapters (as PEFT saves them) merged in."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple, Self

import torch
from pydantic import BaseModel
from torch import Tensor

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import ADAPTER_CONFIG, parse
from reliability_suite.models.checkpoints.folder import Folder
from reliability_suite.models.checkpoints.tensors import read_tensors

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


class Part(NamedTuple):
    origin: str
    read: Callable[[], Mapping[str, Tensor]]
    lora: Lora | None = None  # collects the adapter's tensors among these
    replaces: bool = False  # whether its keys may repeat those of earlier parts


class StoredTensor(NamedTuple):
    shape: torch.Size
    part: Part


class Weights:
    def __init__(self, name: str, parts: Sequence[Part]) -> None:
        self.name = name
        self.entries: dict[str, StoredTensor] = {}
        self._parts = parts
        self._adapters: dict[str, list[Lora]] = {}
        for part in parts:
            self._index(part)

    @classmethod
    def of(cls, folders: Sequence[Folder]) -> Self:
        """Gather the folders' weights. Each folder's override those of the ones before it."""
        parts = []
        for folder in folders:
            config = folder.find(ADAPTER_CONFIG)
            lora = Lora(parse(config, LoraConfig), f"the adapter in {folder.path}") if config else None
            # The adapter comes last, since it also adapts the weights saved beside it.
            for path in (*folder.shards, *reversed(folder.adapter_files)):
                parts.append(Part(str(path), partial(read_tensors, path), lora, replaces=not folder.shards))
        weights = cls(str(folders[-1].path), parts)
        for part in parts:
            if part.lora and not part.lora.targets:
                raise ModelError(f"{part.lora.origin} is empty: it holds no LoRA weights")
        return weights

    @property
    def adapted(self) -> dict[str, str]:
        """The keys that an adapter changes, and which adapter."""
        return {key: adapters[-1].origin for key, adapters in self._adapters.items() if adapters}

    def shape(self, key: str) -> torch.Size:
        if key not in self.entries:
            raise ModelError(f"{self.name} lacks the weight {key}")
        return self.entries[key].shape

    def count(self, pattern: str) -> int:
        """How many keys there are for 0, 1, 2 and so on in the braces of `pattern`."""
        return next(n for n in range(len(self.entries) + 1) if pattern.format(n) not in self.entries)

    def tensors(self, keys: Iterable[str]) -> Iterator[tuple[str, Tensor]]:
        """These weights, before their adapters. Only one file is open at a time."""
        wanted = set(keys)
        for part in self._parts:
            if own := [key for key in wanted if self.entries[key].part is part]:
                state = part.read()
                yield from ((key, state[key]) for key in sorted(own))
                del state

    def merged(self, key: str, tensor: Tensor) -> Tensor:
        for adapter in self._adapters.get(key, []):
            tensor = adapter.merged(key, tensor)
        return tensor

    def _index(self, part: Part) -> None:
        for key, tensor in part.read().items():
            if not tensor.numel():
                raise ModelError(
                    f"{part.origin}: {key} is empty, as when DeepSpeed ZeRO-3 or FSDP has not gathered the "
                    "weights; merge its shards with zero_to_fp32.py or `accelerate merge-weights`"
                )
            if part.lora and part.lora.take(key, tensor):
                continue
            if key in self.entries and not part.replaces:
                raise ModelError(f"{part.origin} holds {key}, and so does {self.entries[key].part.origin}")
            self.entries[key] = StoredTensor(tensor.shape, part)
            self._adapters[key] = [lora for lora in self._adapters.get(key, []) if lora is part.lora]
        for key in part.lora.targets if part.lora else []:
            if part.lora and part.lora not in self._adapters.setdefault(key, []):
                self._adapters[key].append(part.lora)
