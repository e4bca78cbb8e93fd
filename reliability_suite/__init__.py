"""The release gate for diffusion vision-language models."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reliability_suite.evaluation import evaluate
    from reliability_suite.models import Model, load_model
    from reliability_suite.runs.evaluator import Evaluator
    from reliability_suite.sampling import Decoding, Trace

__all__ = ["Decoding", "Evaluator", "Model", "Trace", "evaluate", "load_model"]

_HOMES = {
    "Decoding": "sampling",
    "Trace": "sampling",
    "Model": "models",
    "load_model": "models",
    "Evaluator": "runs.evaluator",
    "evaluate": "evaluation",
}


def __getattr__(name: str) -> object:
    """Imported on first use, so that the command's help need not wait for them."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
