"""The registry of dimensions: ours, a folder each, and those that other packages add by an entry point."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from reliability_suite.common.user_code import wrap_errors
from reliability_suite.errors import SettingsError
from reliability_suite.probes import Dataset, Dimension

ENTRY_POINTS = "reliability_suite.dimensions"
# In the report's order, with each analysis after the probes that it reads.
_OURS = (
    "pope",
    "chair",
    "language",
    "commit_step",
    "attention",
    "demographics",
    "length_bias",
    "dynahall",
    "mme",
    "own",
)


@cache
def registry() -> dict[str, Dimension]:
    ours = [EntryPoint(name, f"{__name__}.{name}:DIMENSION", ENTRY_POINTS) for name in _OURS]
    found: dict[str, Dimension] = {}
    for entry in (*ours, *sorted(entry_points(group=ENTRY_POINTS), key=lambda entry: entry.name)):
        with wrap_errors(f"loading the dimension {entry.value}", SettingsError):
            dimension = entry.load()
        if not isinstance(dimension, Dimension):
            raise SettingsError(f"the entry point {entry.value} is not a Dimension")
        if dimension.name in found or not dimension.name.isidentifier():
            raise SettingsError(
                f"{entry.value} needs a name of one word that no other dimension has, not {dimension.name!r}"
            )
        found[dimension.name] = dimension
    return found


def datasets() -> dict[str, Dataset]:
    return {dataset.name: dataset for dimension in registry().values() for dataset in dimension.datasets}
