"""The embedded demo and the shipped suites: inside an installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_ROOT = _PACKAGE if (_PACKAGE / "fixtures").is_dir() else _PACKAGE.parent

SUITES = _ROOT / "suites"
CONFIG = _ROOT / "fixtures" / "demo" / "reliability.toml"
CHECKPOINT = CONFIG.with_name("checkpoint")
NOTICE = "This is the embedded demo: a toy model on drawn scenes. It says nothing about your model."


def is_demo(source: str | None) -> bool:
    return source is not None and Path(source).resolve() == CHECKPOINT
