"""The embedded demo."""

from pathlib import Path

from reliability_suite.shipped import DEMO

CONFIG = DEMO / "reliability.toml"
CHECKPOINT = DEMO / "checkpoint"
NOTICE = "This is the embedded demo: a toy model on drawn scenes. It says nothing about your model."


def is_demo(source: str | None) -> bool:
    return source is not None and Path(source).resolve() == CHECKPOINT
