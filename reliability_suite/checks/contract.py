"""What every model must do for its measurements to mean anything."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image, ImageDraw

from reliability_suite.checks.rounding import IN_FLOAT32, IN_HALF, distance
from reliability_suite.checks.served import reply_checks
from reliability_suite.errors import ModelError
from reliability_suite.models import Model, load_model
from reliability_suite.models.served import ServedModel
from reliability_suite.sampling import Decoding, ResolvedDecoding, Trace

if TYPE_CHECKING:
    from reliability_suite.models.local import LocalModel

_PROMPTS = (
    "Describe the image.",
    "Is there a red circle or any other round object in the image?",
    "What is it?",
)
_BLOCKS = 3  # the third is the first to read a cache that has grown twice
_SIGHT = "the image matters"
_WHEN = {
    "repeatability": "when a request is decoded again",
    "batch independence": "beside other requests",
    "the KV cache": "without it",
    _SIGHT: "with another image",
}


class Finding(NamedTuple):
    name: str
    passed: bool
    detail: str
    caveat: str = ""  # what a pass does not show


def check_adapter(adapter: object, decoding: Decoding | None = None) -> None:
    """Raise unless an adapter is repeatable, independent of its batch, and affected by the image."""
    if failed := [found for found in contract_findings(load_model(adapter), decoding) if not found.passed]:
        raise ModelError("; ".join(f"{found.name} fails: {found.detail}" for found in failed))


def contract_findings(model: Model, decoding: Decoding | None = None) -> list[Finding]:
    """What fails in the model's own precision is tried again in float32, where rounding cannot explain it."""
    if isinstance(model, ServedModel):
        checks = reply_checks(model, decoding or Decoding(), _test_images(), _PROMPTS)
        return [Finding(*check) for check in checks]
    from reliability_suite.checks.float32 import NeedsHalfPrecisionError, in_float32
    from reliability_suite.models.local import LocalModel

    if not isinstance(model, LocalModel):
        raise ModelError(f"{model.name} cannot be checked: that takes a model that runs in this process")
    measure = partial(movements, model, model.resolve(decoding or Decoding(), "short_answer"))
    own = measure()
    findings = _findings(own, IN_FLOAT32)
    if all(finding.passed for finding in findings):
        return findings
    try:
        return _findings(in_float32(measure), IN_FLOAT32, own)
    except NeedsHalfPrecisionError as error:
        if (dtype := str(model.options.dtype)) not in IN_HALF:
            return findings
        loose = f"it runs only in {dtype}, so a smaller fault would be missed ({error})"
        return [
            found._replace(caveat=loose) if found.passed and not strict.passed else found
            for found, strict in zip(_findings(own, IN_HALF[dtype]), findings, strict=True)
        ]


def movements(model: "LocalModel", decoding: ResolvedDecoding) -> dict[str, float]:
    """How far the scores move under each check."""
    from reliability_suite.models.adapted import AdaptedMasked

    images = _test_images()
    asked = list(zip(images, _PROMPTS, strict=True))
    # Scores show a fault that is too small to change a token, and are not fooled by a near tie.
    (scout,) = model.decode_batch(asked[:1], decoding)
    written = zip(scout.token_ids, scout.final_step, strict=True)
    if not (watch := sorted({token for token, step in written if step is not None})):
        raise ModelError(f"{model.name} writes no token")

    def alone(image: Image.Image, prompt: str) -> Trace:
        return model.decode_batch([(image, prompt)], decoding, watch)[0]

    singly = [alone(*request) for request in asked]
    moved = {
        "repeatability": distance(singly[0], alone(*asked[0])),
        "batch independence": max(map(distance, singly, model.decode_batch(asked, decoding, watch))),
    }
    if isinstance(model, AdaptedMasked) and model.caches:
        size, steps = decoding.block_length, decoding.steps_per_block
        blocks = decoding.model_copy(update={"length": _BLOCKS * size, "steps": _BLOCKS * steps})
        cached, plain = (twin.decode_batch(asked, blocks, watch) for twin in model.with_and_without_cache())
        moved["the KV cache"] = max(map(distance, cached, plain))
    # Of one size and under one seed, so that neither the number of tokens nor the noise can pass for sight.
    others = [image.resize(images[0].size) for image in images[1:]]
    return moved | {_SIGHT: max(distance(singly[0], alone(image, _PROMPTS[0])) for image in others)}


def _findings(moved: dict[str, float], limit: float, own: dict[str, float] | None = None) -> list[Finding]:
    findings = []
    for name, size in moved.items():
        detail = f"scores move by {size:.2g} {_WHEN[name]}"
        if own and abs(own[name] - size) > IN_FLOAT32 and name != _SIGHT:
            detail += f" (in float32; by {own[name]:.2g} in its own precision)"
        if name == _SIGHT:
            floor = max(moved["repeatability"], IN_FLOAT32)
            findings.append(Finding(name, size > floor, f"{detail}; over {floor:.2g} is needed"))
        else:
            findings.append(Finding(name, size <= limit, f"{detail}; rounding allows {limit:g}"))
    return findings


def _test_images() -> list[Image.Image]:
    disc, stripes = Image.new("RGB", (224, 224), "white"), Image.new("RGB", (320, 200), "navy")
    ImageDraw.Draw(disc).ellipse((40, 40, 184, 184), "red")
    for left in range(0, 320, 40):
        ImageDraw.Draw(stripes).rectangle((left, 0, left + 15, 200), "yellow")
    return [disc, stripes, Image.radial_gradient("L").resize((180, 260)).convert("RGB")]
