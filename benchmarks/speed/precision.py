"""What another batch size does to the demo's replies in half precision."""

from collections.abc import Iterator
from contextlib import chdir, redirect_stdout
from io import StringIO
from tempfile import TemporaryDirectory

from reliability_suite import load_model
from reliability_suite.common import demo
from reliability_suite.evaluation import evaluate
from reliability_suite.results import Results

from .findings import Finding

_SIZES = (64, 5)


def gated(batch_size: int, **options: object) -> Results:
    """A model in memory reuses no trace, so it is decoded afresh."""
    model = load_model(demo.CHECKPOINT, dtype="bfloat16", batch_size=batch_size)
    with redirect_stdout(StringIO()):
        return evaluate(model, suite_config=demo.CONFIG, out=f"batch-{batch_size}", **options)


def findings() -> Iterator[Finding]:
    with TemporaryDirectory() as folder, chdir(folder):
        first, second = gated(_SIZES[0]), gated(_SIZES[1], baseline=f"batch-{_SIZES[0]}")
    pairs = [
        (item.reply, other.reply)
        for name, section in first.sections.items()
        if section.decoding
        for item, other in zip(section.items, second.sections[name].items, strict=True)
    ]
    changed = sum(reply != other for reply, other in pairs)
    detail = f"{changed} of {len(pairs)} replies changed ({changed / len(pairs):.1%}); {second.reason}"
    work, against = (f"The demo in bfloat16, batches of {size}" for size in _SIZES[::-1])
    yield Finding(work, against.rpartition(", ")[2], second.verdict, "pass", second.verdict == "pass", detail)
