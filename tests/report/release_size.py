"""A run blown up to release size. To measure: python -m tests.report.release_size RUN PHOTOGRAPHS OUT"""

import sys
import time
from itertools import cycle, islice, pairwise
from pathlib import Path

from reliability_suite.data.images import ImageFile
from reliability_suite.report import write_report
from reliability_suite.results import read_results

_TOKENS = 128
_ITEMS = {"pope": 3000, "demographics": 3976, "length_bias": 3200, "dynahall": 8000}
_CAPTIONS = 500


def enlarge(run, photographs, share=1.0):
    """Four length-bias sets, captions of 128 tokens, and every example that a page can hold."""
    images = cycle([ImageFile.checked(path) for path in photographs])
    for name in [
        name for name, section in run.sections.items() if name.startswith("length_bias") and section.items
    ]:
        run.sections[f"{name}_again"] = run.sections[name].model_copy()
        for key in [key for key in run.metrics if key.startswith(f"{name}.")]:
            run.metrics[key.replace(name, f"{name}_again")] = run.metrics[key].model_copy()
    for name, section in run.sections.items():
        size = int(share * _ITEMS.get(name.partition(".")[0], _CAPTIONS))
        section.show_images, section.full_size = True, size
        section.items = [
            item.model_copy(update={"id": str(number), "image": str(image.path), "image_hash": image.digest})
            for number, (item, image) in enumerate(
                zip(islice(cycle(section.items), size), images, strict=False)
            )
        ]
        if name == "chair" or section.source == "chair":
            for item in section.items:
                _lengthen(item)
    for name, metric in run.metrics.items():
        metric.worst = [item.id for item in run.sections[run.section_of(name)].items[:6]]


def _lengthen(item):
    words = [f"{word} " for word in islice(cycle(item.reply.split()), _TOKENS)]
    item.reply = "".join(words)
    if item.trace:
        ends = [len("".join(words[:count])) for count in range(_TOKENS + 1)]
        longer = {
            "text": item.reply,
            "steps": _TOKENS,
            "spans": list(pairwise(ends)),
            "commit_step": [37 * position % _TOKENS + 1 for position in range(_TOKENS)],
            **{
                key: list(islice(cycle(getattr(item.trace, key)), _TOKENS))
                for key in ("token_ids", "confidence")
            },
        }
        item.trace = item.trace.model_copy(update=longer)


if __name__ == "__main__":
    source, folder, out = map(Path, sys.argv[1:])
    results = read_results(source)
    enlarge(results, sorted(folder.glob("*.jpg")))
    start = time.perf_counter()
    write_report(results, out)
    seconds = time.perf_counter() - start
    print(f"{sum(len(section.items) for section in results.sections.values())} items in {seconds:.1f} s")
    for file in sorted(out.iterdir()):
        print(f"{file.name}: {file.stat().st_size:,} bytes")
