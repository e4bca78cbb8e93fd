"""What every model must do for its measurements to mean anything."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from reliability_suite.errors import ModelError
from reliability_suite.models import Model, load_model
from reliability_suite.sampling import Decoding, Trace

_PROMPTS = (
    "Describe the image.",
    "Is there a red circle or any other round object in the image?",
    "What is it?",
)


class Finding(NamedTuple):
    name: str
    passed: bool
    detail: str


def rounding_of(model: Model) -> float:
    """How far rounding alone may move a log-probability."""
    return 0.25 if model.options.dtype in ("bfloat16", "float16") else 0.01


def check_adapter(adapter: object, decoding: Decoding | None = None) -> None:
    """Raise unless an adapter is repeatable, independent of its batch, and affected by the image."""
    if failed := [found for found in contract_findings(load_model(adapter), decoding) if not found.passed]:
        raise ModelError("; ".join(f"{name} fails: {detail}" for name, _, detail in failed))


def contract_findings(model: Model, decoding: Decoding | None = None) -> Iterator[Finding]:
    from reliability_suite.models.local import LocalModel

    if not isinstance(model, LocalModel):
        raise ModelError(f"{model.name} cannot be checked: that takes a model that runs in this process")
    resolved = model.resolve(decoding or Decoding(), "short_answer")
    images, rounding = _test_images(), rounding_of(model)
    asked = list(zip(images, _PROMPTS, strict=True))
    # Scores show a fault that is too small to change a token, and are not fooled by a near tie.
    (scout,) = model.decode_batch(asked[:1], resolved)
    written = zip(scout.token_ids, scout.final_step, strict=True)
    if not (watch := sorted({token for token, step in written if step is not None})):
        raise ModelError(f"{model.name} writes no token")

    def alone(image: Image.Image, prompt: str) -> Trace:
        return model.decode_batch([(image, prompt)], resolved, watch)[0]

    singly = [alone(*request) for request in asked]
    repeated = _distance(singly[0], alone(*asked[0]))
    yield _at_most("repeatability", repeated, rounding, "when a request is decoded again")
    mixed = max(map(_distance, singly, model.decode_batch(asked, resolved, watch)))
    yield _at_most("batch independence", mixed, rounding, "beside other requests")

    # Of one size and under one seed, so that neither the number of tokens nor the noise can pass for sight.
    others = [image.resize(images[0].size) for image in images[1:]]
    seen = max(_distance(singly[0], alone(image, _PROMPTS[0])) for image in others)
    floor = max(repeated, rounding)
    detail = f"scores move by {seen:.2g} with another image; over {floor:.2g} is needed"
    yield Finding("the image matters", seen > floor, detail)


def _at_most(name: str, distance: float, limit: float, when: str) -> Finding:
    detail = f"scores move by {distance:.2g} {when}; rounding allows {limit:g}"
    return Finding(name, distance <= limit, detail)


def _distance(first: Trace, second: Trace) -> float:
    """The largest difference in a watched score, over the steps before the two replies part ways."""
    largest = 0.0
    for left, right in zip(first.scores, second.scores, strict=False):
        if left.positions != right.positions or _written(first, left.step) != _written(second, right.step):
            break
        largest = max(largest, float(np.abs(np.subtract(left.log_probs, right.log_probs)).max(initial=0)))
        if first.revisions is not None:  # its later steps rest on samples that the trace does not hold
            break
    return largest


def _written(trace: Trace, step: int) -> dict[int, int]:
    commits = zip(trace.token_ids, trace.commit_step, strict=True)
    return {place: token for place, (token, when) in enumerate(commits) if when is not None and when < step}


def _test_images() -> list[Image.Image]:
    disc, stripes = Image.new("RGB", (224, 224), "white"), Image.new("RGB", (320, 200), "navy")
    ImageDraw.Draw(disc).ellipse((40, 40, 184, 184), "red")
    for left in range(0, 320, 40):
        ImageDraw.Draw(stripes).rectangle((left, 0, left + 15, 200), "yellow")
    return [disc, stripes, Image.radial_gradient("L").resize((180, 260)).convert("RGB")]
