"""A transformers checkpoint's processor, with or without torchvision."""

from pathlib import Path
from typing import Any


def load_processor(folder: Path) -> Any:
    from transformers import PROCESSOR_MAPPING, AutoConfig, AutoProcessor

    stock = PROCESSOR_MAPPING.get(type(AutoConfig.from_pretrained(folder, trust_remote_code=False)), None)
    loader = without_video(stock) if stock and "video_processor" in stock.get_attributes() else AutoProcessor
    return loader.from_pretrained(folder, trust_remote_code=False)


def without_video(stock: Any) -> Any:
    """The processor class, less the video half. That half alone needs torchvision, and we never use it."""
    parts = [part for part in stock.get_attributes() if part != "video_processor"]
    return type(
        stock.__name__, (stock,), {"get_attributes": classmethod(lambda _: parts), "video_processor": None}
    )
