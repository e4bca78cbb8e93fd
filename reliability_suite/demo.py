"""Where the embedded demo lies: inside an installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_FOLDER = (_PACKAGE if (_PACKAGE / "fixtures").is_dir() else _PACKAGE.parent) / "fixtures" / "demo"

CONFIG = _FOLDER / "reliability.toml"
CHECKPOINT = _FOLDER / "checkpoint"
NOTICE = "This is the embedded demo: a toy model on drawn scenes. It says nothing about your model."


def is_demo(source: str | None) -> bool:
    return source is not None and Path(source).resolve() == CHECKPOINT
