"""A transformers checkpoint's processor, with or without torchvision."""

import inspect
from collections.abc import Sequence
from typing import Any

from reliability_suite.errors import ModelError
from reliability_suite.models.chat import TOKENIZER_FILES, processor_template
from reliability_suite.models.checkpoints.checkpoint import Checkpoint
from reliability_suite.models.checkpoints.hub import EXTRA_TOKENIZERS
from reliability_suite.models.hf.remote_code import PROCESSOR_FILES, auto_maps
from reliability_suite.models.stored import NEEDS_AN_ADAPTER


def load_processor(checkpoint: Checkpoint, config: Any, *, trust_remote_code: bool = False) -> Any:
    """A fine-tune's own tokenizer and template go before its base's."""
    from transformers import PROCESSOR_MAPPING, AutoProcessor

    path = checkpoint.locate(*PROCESSOR_FILES)
    known = (PROCESSOR_MAPPING[kind] for kind in type(config).__mro__ if kind in PROCESSOR_MAPPING)
    brings_its_own = trust_remote_code and any("AutoProcessor" in table for _, table in auto_maps(checkpoint))
    processor_class = None if brings_its_own else next(known, None)
    video = inspect.signature(processor_class).parameters.get("video_processor") if processor_class else None
    loader = without_video(processor_class) if video and video.default is None else AutoProcessor
    processor = loader.from_pretrained(path.parent, trust_remote_code=trust_remote_code)
    if checkpoint.locate(*TOKENIZER_FILES).parent != path.parent:
        processor.tokenizer = load_tokenizer(checkpoint, trust_remote_code=trust_remote_code)
    for part in processor.get_attributes():
        if "tokenizer" in part and part != "tokenizer":
            setattr(processor, part, _extra_tokenizer(checkpoint, part))
    processor.chat_template = processor_template(checkpoint) or processor.chat_template
    return processor


def load_tokenizer(
    checkpoint: Checkpoint, files: Sequence[str] = TOKENIZER_FILES, *, trust_remote_code: bool = False
) -> Any:
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(
        checkpoint.locate(*files).parent, trust_remote_code=trust_remote_code
    )


def _extra_tokenizer(checkpoint: Checkpoint, part: str) -> Any:
    """Where its sub-folder is missing or damaged, transformers puts the main tokenizer in its place."""
    if part not in EXTRA_TOKENIZERS:
        raise ModelError(
            f"the processor of {checkpoint.name} has a {part}, which we would not hash; it {NEEDS_AN_ADAPTER}"
        )
    return load_tokenizer(checkpoint, [f"{part}/{name}" for name in (*TOKENIZER_FILES, "vocab.txt")])


def without_video(processor_class: Any) -> Any:
    """The processor class, less the video half. That half alone needs torchvision, and we never use it."""
    parts = [part for part in processor_class.get_attributes() if part != "video_processor"]
    members = {"get_attributes": classmethod(lambda _: parts), "video_processor": None}
    return type(processor_class.__name__, (processor_class,), members)
