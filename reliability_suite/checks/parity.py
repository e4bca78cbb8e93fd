"""Our decoding of a request against the user's own, stage by stage."""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import groupby, takewhile
from operator import eq

from PIL import Image

from reliability_suite.checks.contract import Finding
from reliability_suite.checks.parity_records import ParityRecord
from reliability_suite.checks.rounding import IN_FLOAT32, IN_HALF, distance, in_half_precision, parting
from reliability_suite.data.images import ImageFile
from reliability_suite.models import Model
from reliability_suite.models.base import IMAGE, Rendered, RendersPrompts, TokenizesImages
from reliability_suite.models.images import wrap_image_errors
from reliability_suite.sampling import Decoding, ResolvedDecoding, Trace

_CODES_THAT_MAY_FLIP = 0.02  # a cell whose sign is near zero can round either way
# Their rounding is not ours, but is of about its size.
_TIMES_OUR_ROUNDING = 3
_LARGEST_TOLERANCE = 3.0  # beyond it, even a shifted head could pass


def parity_findings(
    model: Model, record: ParityRecord, decoding: Decoding, tolerance: float | None = None
) -> Iterator[Finding]:
    """The stages that the record allows, each feeding the next. Stop at the first failure."""
    file = ImageFile.checked(record.image)
    image = file.load()
    if isinstance(model, RendersPrompts):
        with wrap_image_errors(model.name, file):
            yield from _prompt_stages(model, record, model.render(image, record.prompt), image)

    if record.first_step_top_ids or record.has_reply:
        trace, tolerance = reference_trace(model, record, image, decoding, tolerance)
        yield from score_findings(model, record, trace, decoding, tolerance)


def score_findings(
    model: Model, record: ParityRecord, trace: Trace, decoding: Decoding, tolerance: float
) -> Iterator[Finding]:
    if record.first_step_top_ids:
        yield _first_step(model, record, trace, tolerance)
    if record.has_reply:
        finding = _reply(model, record, trace)
        if not finding.passed and in_half_precision(model):
            finding = _allowing_for_ties(finding, record, trace, model.resolve(decoding), tolerance)
        yield finding


def reference_trace(
    model: Model, record: ParityRecord, image: Image.Image, decoding: Decoding, tolerance: float | None
) -> tuple[Trace, float]:
    """Our trace of the request, and how far rounding may have moved their scores from it."""
    watch = {token for top in record.first_step_top_ids or [] for token in top}
    if in_half_precision(model):
        watch |= {token for token in record.final_ids or [] if token >= 0}
    decode = partial(model.generate, [(image, record.prompt)], decoding, watch=sorted(watch))
    (own,) = decode()
    if tolerance is not None or not in_half_precision(model):
        return own, IN_FLOAT32 if tolerance is None else tolerance
    agrees = not record.first_step_top_ids or first_step_gap(record, own) <= IN_FLOAT32
    if agrees and _reply(model, record, own).passed:  # the same kernels round the same way
        return own, IN_FLOAT32

    from reliability_suite.checks.float32 import NeedsHalfPrecisionError, in_float32

    try:
        (exact,) = in_float32(decode)
    except NeedsHalfPrecisionError:
        return own, IN_HALF[str(model.options.dtype)]
    return exact, min(IN_FLOAT32 + _TIMES_OUR_ROUNDING * distance(own, exact), _LARGEST_TOLERANCE)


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


def first_step_gap(record: ParityRecord, trace: Trace, offset: int = 0) -> float:
    """Between each of their positions and the one of ours that lies `offset` further on."""
    gaps = []
    recorded = zip(record.first_step_top_ids or [], record.first_step_scores or [], strict=True)
    for position, (ids, scores) in enumerate(recorded):
        if ours := trace.first_scores(position + offset):
            differences = [ours[token] - score for token, score in zip(ids, scores, strict=True)]
            # Logits have no level.
            level = 0 if record.first_step_top_logprobs else differences[0]
            gaps += [abs(difference - level) for difference in differences]
    return max(gaps, default=float("inf"))


def _first_step(model: Model, record: ParityRecord, trace: Trace, tolerance: float) -> Finding:
    gap = partial(first_step_gap, record, trace)
    if gap(0) <= tolerance:
        within = f" (to {gap(0):.2g}, of {tolerance:.2g} allowed)" if gap(0) > IN_FLOAT32 else ""
        return Finding(f"first-step logits{within}", True, "")
    detail = f"they differ by up to {gap(0):.2g}, and the tolerance is {tolerance:.2g}; "
    if offset := next((offset for offset in (1, -1) if gap(offset) <= tolerance), None):
        side = "later" if offset > 0 else "earlier"
        detail += f"yours match ours one position {side}, so only one side has a logit shift"
    else:
        detail += "compare the weights, the image's pixels, the length and the prefix cache"
        detail += _precision_advice(model)
    return Finding("first-step logits", False, detail)


def _precision_advice(model: Model) -> str:
    return f"; if your code did not run in {model.options.dtype or 'float32'}, pass its --dtype"


def _reply(model: Model, record: ParityRecord, trace: Trace) -> Finding:
    if record.final_ids and record.final_ids != trace.token_ids:
        same, detail = False, _first_difference(model, record.final_ids, trace.token_ids)
    elif record.commit_step and record.commit_step != trace.commit_step:
        same, detail = False, f"commit steps: yours {record.commit_step}, ours {trace.commit_step}"
    else:  # some harnesses drop a final full stop
        same = record.reply is None or record.reply.strip().removesuffix(".") == trace.text.removesuffix(".")
        detail = f"yours {record.reply!r}, ours {trace.text!r}"
    return Finding("reply", same, f"{detail}; compare the order, schedule, top_k and stop rule")


def _allowing_for_ties(
    differing: Finding, record: ParityRecord, trace: Trace, decoding: ResolvedDecoding, tolerance: float
) -> Finding:
    """Once a near tie has fallen the other way, the rest of two sound replies may be wholly different."""
    ids, steps = record.final_ids or [], record.commit_step or []
    if not steps and decoding.order == "left_to_right" and decoding.steps >= decoding.length:
        ids = ids[: len(trace.commit_step)]
        steps = trace.commit_step[: len(ids)]
    if not ids or len(ids) != len(steps) or trace.revisions is not None:
        why = "only final_ids with commit_step can tell a near tie from a fault"
    else:
        step, tied = parting(trace, Trace(text="", token_ids=ids, commit_step=steps), decoding, tolerance)
        if tied:
            return differing._replace(passed=True, caveat=f"the replies part at step {step}, at a near tie")
        if tied is not None:
            return differing._replace(detail=f"{differing.detail}; no near tie explains step {step}")
        why = f"the trace cannot show whether step {step} was a near tie"
    if record.first_step_top_ids:
        return differing._replace(passed=True, caveat=f"the replies differ, and in half precision {why}")
    return differing._replace(
        detail=f"{differing.detail}; in half precision {why}, so record first_step_top_ids"
    )
