"""Telling a checkpoint's family from its config.json."""

from torch import nn

from reliability_suite.errors import ModelError
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.families.autoregressive import Autoregressive
from reliability_suite.models.families.diffusion_gemma import DiffusionGemma
from reliability_suite.models.families.dimple import Dimple
from reliability_suite.models.families.dream_vl import DreamVL
from reliability_suite.models.families.identity import check_identity, check_not_original_llava
from reliability_suite.models.families.lavida import LavidaDream, LavidaLlada
from reliability_suite.models.families.llada_v import LladaV
from reliability_suite.models.families.mmada import Mmada
from reliability_suite.models.stored import NEEDS_AN_ADAPTER, StoredModel

_DIFFUSION: tuple[type[StoredModel], ...] = (
    DreamVL,
    Dimple,
    LladaV,
    LavidaLlada,
    LavidaDream,
    Mmada,
    DiffusionGemma,
)
_SIGNS_OF_SIGHT = ("vision", "visual", "image", "mm_", "codebook")


def family_of(checkpoint: Checkpoint, live: nn.Module | None = None) -> type[StoredModel]:
    config = checkpoint.config
    check_not_original_llava(checkpoint)
    families: list[type[StoredModel]] = [*_DIFFUSION, Autoregressive]
    for family in families:
        if family.recognises(config):
            check_identity(family, checkpoint, live)
            return family
    names = f"model_type {config.get('model_type')!r}, architectures {config.get('architectures')}"
    if "vocab_size" in config and not any(sign in key for key in config for sign in _SIGNS_OF_SIGHT):
        raise ModelError(f"{checkpoint.config_file} describes a text-only model ({names}): it takes no image")
    raise ModelError(
        f"{checkpoint.config_file}: unknown architecture ({names}); supported are "
        f"{', '.join(family.family for family in _DIFFUSION)} and the autoregressive image-text models built "
        f"into transformers; any other {NEEDS_AN_ADAPTER}"
    )
