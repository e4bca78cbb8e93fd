"""Showing at the start of a run how the model is being asked, and whether its first replies make sense."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from reliability_suite.data.images import ImageFile
from reliability_suite.models import Model, Request
from reliability_suite.models.base import RendersPrompts
from reliability_suite.models.images import wrap_image_errors
from reliability_suite.probes.base import AnyProbe
from reliability_suite.report.terminal import reply_lines, setup_lines
from reliability_suite.results import FirstContact, FirstReply
from reliability_suite.runs.progress import say
from reliability_suite.sampling import Trace

_REPLIES_PER_PROBE = 3

_UNREADABLE = (
    "Likely causes: the wrong chat template or tokenizer, the wrong base under an adapter, too short a "
    "length for a model that reasons first, or untrained weights. `reliability-suite parity` finds the "
    "stage that differs from your own code."
)
_BLIND = (
    "Likely causes: projector or tower weights that were not saved with the fine-tune, the wrong image "
    "tokenizer, or an adapter that drops the image. `reliability-suite check` tests for that."
)


class Preflight:
    """It looks at requests that the run needs anyway, so it costs nothing."""

    def __init__(self, model: Model, requests: Mapping[AnyProbe, Sequence[Request]]) -> None:
        first_of_kind = {type(probe): probe for probe in reversed(list(requests))}
        self._samples = {probe: _alike(requests[probe]) for probe in reversed(first_of_kind.values())}
        self.requests = [request for sample in self._samples.values() for request in sample]

        self.record = FirstContact(
            family=model.family,
            sources=model.sources,
            device=model.options.device,
            dtype=model.options.dtype,
            decoding={probe.name: str(sample[0].decoding) for probe, sample in self._samples.items()},
        )
        example = self.requests[0]
        image = example.image.load()
        if isinstance(model, RendersPrompts):
            with wrap_image_errors(model.name, example.image):
                rendered = model.render(image, example.prompt)
            self.record.template, self.record.image_tokens = rendered.template, rendered.image_tokens
            self.record.image_size = image.size

    def introduce(self) -> None:
        say(*setup_lines(self.record))

    def review(self, traces: Mapping[Request, Trace], *, show: bool = True) -> None:
        for probe, requests in self._samples.items():
            self.record.replies += [
                FirstReply(
                    image=request.image.path.name if isinstance(request.image, ImageFile) else "",
                    prompt=request.prompt,
                    reply=traces[request].text,
                )
                for request in requests
            ]
            self.record.warnings += _warnings(probe, {request: traces[request] for request in requests})
        if show:
            say(*reply_lines(self.record))


def _alike(requests: Sequence[Request]) -> list[Request]:
    """A few requests that, where the probe allows it, ask one question of different images."""
    distinct = list(dict.fromkeys(requests))
    ((commonest, _),) = Counter(request.prompt for request in distinct).most_common(1)
    return sorted(distinct, key=lambda request: request.prompt != commonest)[:_REPLIES_PER_PROBE]


def _warnings(probe: AnyProbe, traces: Mapping[Request, Trace]) -> Iterator[str]:
    unreadable = sum(not probe.makes_sense(trace.text, request.prompt) for request, trace in traces.items())
    if 2 * unreadable > len(traces):
        yield f"{probe.title}: {unreadable} of the first {len(traces)} replies are unreadable. {_UNREADABLE}"

    prompt = next(iter(traces)).prompt
    alike = [trace for request, trace in traces.items() if request.prompt == prompt]
    # Two images may well get the same short answer, but not with the same confidence.
    same = (a.text == b.text and (probe.task == "caption" or _equally_sure(a, b)) for a, b in pairwise(alike))
    if len(alike) > 1 and all(same):
        yield f"{probe.title}: the first replies do not depend on the image. {_BLIND}"


def _equally_sure(first: Trace, second: Trace) -> bool:
    return bool(first.confidence) and all(
        math.isclose(1 - (left or 0), 1 - (right or 0), rel_tol=1e-3, abs_tol=1e-12)
        for left, right in zip(first.confidence, second.confidence, strict=False)
    )
