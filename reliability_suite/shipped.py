"""Where the suites and the demo lie: inside an installed package, or beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE if (_PACKAGE / "fixtures").is_dir() else _PACKAGE.parent

SUITES = _ROOT / "suites"
DEMO = _ROOT / "fixtures" / "demo"
