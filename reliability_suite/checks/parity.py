"""Our decoding of a request against the user's own, stage by stage."""

from collections.abc import Container, Iterator, Sequence
from itertools import groupby, takewhile
from operator import eq

from PIL import Image

from reliability_suite.checks.contract import Finding
from reliability_suite.checks.parity_records import ParityRecord
from reliability_suite.data.images import ImageFile
from reliability_suite.models import Model
from reliability_suite.models.base import IMAGE, Rendered, RendersPrompts, TokenizesImages
from reliability_suite.models.images import wrap_image_errors
from reliability_suite.sampling import Decoding, Trace

_CODES_THAT_MAY_FLIP = 0.02  # a cell whose sign is near zero can round either way


def parity_findings(
    model: Model, record: ParityRecord, decoding: Decoding, tolerance: float
) -> Iterator[Finding]:
    """The stages that the record allows, each feeding the next. Stop at the first failure."""
    file = ImageFile.checked(record.image)
    image = file.load()
    if isinstance(model, RendersPrompts):
        with wrap_image_errors(model.name, file):
            yield from _prompt_stages(model, record, model.render(image, record.prompt), image)

    top_ids = record.first_step_top_ids or []
    if top_ids or record.final_ids or record.reply is not None:
        watch = sorted({token for top in top_ids for token in top})
        (trace,) = model.generate([(image, record.prompt)], decoding, watch=watch)
        if top_ids:
            yield _first_step(record, trace, tolerance)
        if record.final_ids or record.reply is not None:
            yield _reply(model, record, trace)


def _prompt_stages(
    model: Model, record: ParityRecord, ours: Rendered, image: Image.Image
) -> Iterator[Finding]:
    theirs = record.prompt_ids or []
    in_image = [token for token in theirs if token in ours.image_ids]
    # A lone placeholder does not tell how many tokens replace it.
    if count := record.image_tokens or (len(in_image) if len(in_image) > 1 else None):
        detail = f"yours {count}, ours {ours.image_tokens}; compare the resolution, tiling and pixel limits"
        yield Finding("image-token count", count == ours.image_tokens, detail)
    if theirs:
        mine, theirs = (_around_the_image(ids, ours.image_ids) for ids in (ours.ids, theirs))
        detail = f"{_first_difference(model, theirs, mine)}; compare the template and the tokenizer"
        yield Finding("prompt ids", mine == theirs, detail)
    if len(in_image) > 1 and isinstance(model, TokenizesImages):
        codes = model.image_codes(image)
        flipped = sum(code != other for code, other in zip(codes, in_image, strict=False))
        detail = f"{flipped} of {len(codes)} differ; compare the image tokenizer, its dtype and the fit"
        yield Finding("image codes", flipped <= _CODES_THAT_MAY_FLIP * len(codes), detail)


def _around_the_image(ids: Sequence[int], image_ids: Container[int]) -> list[int]:
    runs = groupby(ids, lambda token: token == IMAGE or token in image_ids)
    return [token for is_image, run in runs for token in ([IMAGE] if is_image else run)]


def _first_difference(model: Model, theirs: Sequence[int], ours: Sequence[int]) -> str:
    place = len(list(takewhile(bool, map(eq, theirs, ours))))

    def spelt(ids: Sequence[int]) -> str:
        shown = ids[place : place + 6]
        text = "".join("{image}" if token < 0 else model.token_text(token) for token in shown)
        return f"{text!r} {list(shown)}"

    return f"from token {place}, yours {spelt(theirs)}, ours {spelt(ours)}"


def _first_step(record: ParityRecord, trace: Trace, tolerance: float) -> Finding:
    recorded = list(zip(record.first_step_top_ids or [], record.first_step_scores or [], strict=True))

    def gap(offset: int) -> float:
        """Between each of their positions and the one of ours that lies `offset` further on."""
        gaps = []
        for position, (ids, scores) in enumerate(recorded):
            if ours := trace.first_scores(position + offset):
                differences = [ours[token] - score for token, score in zip(ids, scores, strict=True)]
                constant = 0 if record.first_step_top_logprobs else differences[0]  # logits have no level
                gaps += [abs(difference - constant) for difference in differences]
        return max(gaps, default=float("inf"))

    detail = f"they differ by up to {gap(0):.2g}, and the tolerance is {tolerance:g}; "
    if offset := next((offset for offset in (1, -1) if gap(offset) <= tolerance), None):
        side = "later" if offset > 0 else "earlier"
        detail += f"yours match ours one position {side}, so only one side has a logit shift"
    else:
        detail += "compare the weights, the image's pixels, the length, the prefix cache and the precision"
    return Finding("first-step logits", gap(0) <= tolerance, detail)


def _reply(model: Model, record: ParityRecord, trace: Trace) -> Finding:
    advice = "compare the order, schedule, top_k and stop rule; in half precision a near tie may also flip"
    if record.final_ids and record.final_ids != trace.token_ids:
        same, detail = False, _first_difference(model, record.final_ids, trace.token_ids)
    elif record.commit_step and record.commit_step != trace.commit_step:
        same, detail = False, f"commit steps: yours {record.commit_step}, ours {trace.commit_step}"
    else:  # some harnesses drop a final full stop
        same = record.reply is None or record.reply.strip().removesuffix(".") == trace.text.removesuffix(".")
        detail = f"yours {record.reply!r}, ours {trace.text!r}"
    return Finding("reply", same, f"{detail}; {advice}")
