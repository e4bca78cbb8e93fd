"""How far rounding and real mistakes move scores in half precision, and what `check` and `parity` make of it.

python -m benchmarks.half_precision CHECKPOINT... [--photographs=DIR] [--dtype=float16]
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.checks.contract import movements
from reliability_suite.checks.float32 import in_float32
from reliability_suite.checks.parity import first_step_gap, reference_trace, score_findings
from reliability_suite.checks.parity_records import ParityRecord
from reliability_suite.models.hf.model import HFModel
from tests.models import faults
from tests.support import SCENES

PROMPTS = ("Describe the image.", "Is there a person in the image?", "What colour is the largest thing?")
LENGTH, TOP = 8, 5


def checks(model: Any) -> Iterator[str]:
    """The largest movement beside other requests, in the model's dtype and in float32 arithmetic."""
    states: dict[str, Callable[[Any], AbstractContextManager[Any]]] = {
        "sound": nullcontext,
        "padding leaks": faults.leaking_padding,
        "positions count padding": faults.positions_that_count_padding,
    }
    measure = partial(movements, model, model.resolve(Decoding(), "short_answer"))
    for name, state in states.items():
        with state(model):
            own, exact = (found["batch independence"] for found in (measure(), in_float32(measure)))
        yield f"check, {name}: {own:.2g}, and {exact:.2g} in float32"


def records(model: Any, image: Path, prompt: str, decoding: Decoding) -> dict[str, ParityRecord]:
    size = len(model.processor.tokenizer) if isinstance(model, HFModel) else model.special_tokens.vocab_size
    # Every token is watched, so it takes as few steps as it can.
    scouting = (
        Decoding(length=LENGTH, steps_per_block=1) if "commit_step" in model.records else Decoding(length=2)
    )
    (trace,) = model.generate([(image, prompt)], scouting, watch=range(size))
    first = [scores for at in range(LENGTH) if (scores := trace.first_scores(at))]
    scored = len(trace.scores[0].positions) if "commit_step" in model.records else 1
    top = [sorted(scores, key=scores.__getitem__, reverse=True)[:TOP] for scores in first[:scored]]
    record = partial(faults.record_of, model, image, decoding=decoding, top_ids=top)
    with faults.other_kernels():
        found = {
            "sound": record(prompt),
            "template": record(f"{prompt}\nAnswer:").model_copy(update={"prompt": prompt}),
        }
        with faults.skipped_position(model, after=late_position(model, image, prompt)):
            found["position"] = record(prompt)
    if len(first) > 1:
        later = [sorted(scores.items(), key=lambda pair: -pair[1])[:TOP] for scores in first[1 : scored + 1]]
        ids, scores = ([[pair[part] for pair in top] for top in later] for part in (0, 1))
        found["shift"] = found["sound"].model_copy(
            update={"first_step_top_ids": ids, "first_step_top_logprobs": scores}
        )
    return found


def late_position(model: Any, image: Path, prompt: str) -> int:
    """One of the prompt's last few."""
    seen = []
    with faults.changing_inputs(model, lambda *given: seen.append(int(given[0].max())) or given):
        model.generate([(image, prompt)], Decoding(length=1))
    block = getattr(getattr(model, "description", None), "block_length", 1)
    return max(seen) - block - 2


def parities(model: Any, images: list[Path]) -> Iterator[str]:
    decoding, found = Decoding(length=LENGTH), defaultdict(list)
    for image in images:
        pixels = Image.open(image).convert("RGB")
        for prompt in PROMPTS:
            for name, record in records(model, image, prompt, decoding).items():
                trace, tolerance = reference_trace(model, record, pixels, decoding, None)
                findings = list(score_findings(model, record, trace, decoding, tolerance))
                passed, tie = all(each.passed for each in findings), any(each.caveat for each in findings)
                found[name].append((first_step_gap(record, trace), tolerance, passed, passed and tie))
    for name, rows in found.items():
        gaps, tolerances, passed, ties = zip(*rows, strict=True)
        shares = [gap / tolerance for gap, tolerance in zip(gaps, tolerances, strict=True)]
        yield (
            f"parity, {name}: gap {min(gaps):.2g} to {max(gaps):.2g}; "
            f"tolerance {min(tolerances):.2g} to {max(tolerances):.2g}; "
            f"gap over tolerance {min(shares):.2f} to {max(shares):.2f}; "
            f"{sum(passed)} of {len(rows)} pass, {sum(ties)} with another reply"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="+")
    parser.add_argument("--photographs", type=Path, help="Default: the demo's scenes.")
    parser.add_argument("--images", type=int, default=3)
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--one-tile", action="store_true", help="Turn off SmolVLM's image splitting.")
    arguments = parser.parse_args()
    images = sorted(arguments.photographs.glob("*.jpg")) if arguments.photographs else SCENES
    for checkpoint in arguments.checkpoints:
        processor = {"do_image_splitting": False} if arguments.one_tile else {}
        model = load_model(checkpoint, dtype=arguments.dtype, processor=processor)
        print(f"{checkpoint} in {arguments.dtype}")
        for part in (checks(model), parities(model, images[: arguments.images])):
            for line in part:
                print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
