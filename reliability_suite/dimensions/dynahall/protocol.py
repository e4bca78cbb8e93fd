"""The commitment-aware protocol: a reply's answer, and apart from it the tendencies that came before."""

from functools import lru_cache

from reliability_suite.dimensions.dynahall.tendencies import Tendency, Trajectory, tendency
from reliability_suite.probes.items import Item
from reliability_suite.propositions import Proposition, Task, Tier
from reliability_suite.sampling import Trace
from reliability_suite.sampling.trace import Span
from reliability_suite.scoring.answer_formats import AnswerFormat
from reliability_suite.scoring.cached import read_reply
from reliability_suite.scoring.implied import YesNo


class PropositionItem(Item):
    task: Task
    tier: Tier | None
    attribute: str | None
    label: YesNo
    reading: YesNo | None
    locus: int | None  # the response position of the answer word
    tendencies: list[Tendency]  # one for each of `margins` but the last

    @property
    def trajectory(self) -> Trajectory | None:
        if self.reading is None or not self.margins:
            return None
        return Trajectory(self.label, self.tendencies, self.reading)


def observe(proposition: Proposition, prompt: str, trace: Trace, form: AnswerFormat) -> PropositionItem:
    reading, locus = read_reply(form, trace.text, prompt), _locus(form, trace.text, tuple(trace.spans))
    seen = _at_locus(trace, locus, form)
    item = PropositionItem(
        **proposition.model_dump(include={"id", "image", "task", "tier", "attribute", "label"}),
        prompt=prompt,
        reply=trace.text,
        fault=None,
        reading=reading,
        locus=locus,
        margins=[(step, no - yes) for step, yes, no in seen],
        tendencies=[tendency(yes, no) for _, yes, no in seen[:-1]],
    )
    return _faulted(item, trace)


@lru_cache(maxsize=4096)  # most replies are the same few words
def _locus(form: AnswerFormat, text: str, spans: tuple[Span | None, ...]) -> int | None:
    return form.locus(text, spans)


def read_again(item: PropositionItem, form: AnswerFormat) -> PropositionItem:
    """Only the old locus has its margins, so a reading that rests on another token has no window."""
    locus = form.locus(item.reply, item.trace.spans) if item.trace else None
    lost: dict[str, list[object]] = {} if locus == item.locus else {"margins": [], "tendencies": []}
    return _faulted(
        item.model_copy(
            update={"reading": read_reply(form, item.reply, item.prompt), "locus": locus, **lost}
        ),
        item.trace,
    )


def _faulted(item: PropositionItem, trace: Trace | None) -> PropositionItem:
    item.fault, item.marks = None, []
    if item.reading != item.label:
        item.fault = (
            f"read as {item.reading or 'neither yes nor no'}; the label is {item.label}{_history(item)}"
        )
        if trace and item.locus is not None and (span := trace.spans[item.locus]):
            item.marks = [span]
    return item


def _at_locus(trace: Trace, locus: int | None, form: AnswerFormat) -> list[tuple[int, float, float]]:
    """Each step, with the log-probabilities of yes and of no."""
    for leaning in trace.leanings:
        if leaning.position == locus and leaning.log_probs.keys() >= set(form.words):
            return list(zip(leaning.steps, *(leaning.log_probs[word] for word in form.words), strict=True))
    return []


def _history(item: PropositionItem) -> str:
    path = item.trajectory
    if path is None or not path.has_window:
        return ""
    return "; it drifted from a right tendency" if path.drift else "; its first tendency was already wrong"
