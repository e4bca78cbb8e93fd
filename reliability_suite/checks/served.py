"""The checks of a served model, which has only its text to show."""

from collections.abc import Iterator, Sequence
from operator import ne

from PIL import Image

from reliability_suite.models import Model
from reliability_suite.sampling import Decoding

_ONE_IN = 3  # replies may change, as a server's rounding depends on its batch and can flip a near tie


def reply_checks(
    model: Model, decoding: Decoding, images: Sequence[Image.Image], prompts: Sequence[str]
) -> Iterator[tuple[str, bool, str]]:
    """Each check's name, whether it passed, and its figures."""
    length = model.resolve(decoding, "short_answer").length
    greedy = Decoding(length=length, temperature=0)  # so that sampling noise cannot pass for sight
    asked = [(image.resize(images[0].size), prompt) for image in images for prompt in prompts]

    def one_by_one() -> list[str]:
        return [model.generate([request], greedy)[0].text for request in asked]

    first, again = one_by_one(), one_by_one()
    together = [trace.text for trace in model.generate(asked, greedy)]
    other_image = first[len(prompts) :] + first[: len(prompts)]
    repeated, mixed, seen = (sum(map(ne, first, replies)) for replies in (again, together, other_image))
    allowed, change = len(asked) // _ONE_IN, f"of {len(asked)} replies change"
    yield "repeatability", repeated <= allowed, f"{repeated} {change} when asked again; {allowed} may"
    yield "batch independence", mixed <= allowed, f"{mixed} {change} beside other requests; {allowed} may"
    # One reply that flips by chance differs from both of its neighbours.
    floor = min(2 * repeated, len(asked) - 1)
    yield "the image matters", seen > floor, f"{seen} {change} with another image; over {floor} must"
