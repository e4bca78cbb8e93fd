"""The commitment-aware protocol: a reply's answer, and apart from it the tendencies that came before."""

from functools import lru_cache

from reliability_suite.dimensions.dynahall.tendencies import Tendency, Trajectory, tendency
from reliability_suite.probes.blocks import BlockSteps, block_steps
from reliability_suite.probes.items import Case, Item, Reply
from reliability_suite.propositions import Task, Tier
from reliability_suite.sampling import Trace
from reliability_suite.sampling.trace import Span
from reliability_suite.scoring.answer_formats import AnswerFormat
from reliability_suite.scoring.cached import read_reply
from reliability_suite.scoring.implied import YesNo


class PropositionCase(Case):
    task: Task
    tier: Tier | None
    attribute: str | None
    label: YesNo


class PropositionItem(PropositionCase, Item):
    reading: YesNo | None
    locus: int | None  # the response position of the answer word
    tendencies: list[Tendency]  # one for each of `margins` but the last
    block: BlockSteps | None = None  # that of the locus, for a block-diffusion model

    @property
    def at_once(self) -> bool:
        """Whether it was written at its block's first step, which the prompt's length alone can force."""
        return bool(self.block and self.margins and not self.tendencies)

    @property
    def trajectory(self) -> Trajectory | None:
        if self.reading is None or not self.margins:
            return None
        return Trajectory(self.label, self.tendencies, self.reading)


def observe(case: PropositionCase, reply: Reply, form: AnswerFormat) -> PropositionItem:
    trace, reading = reply.trace, read_reply(form, reply.text, case.prompt)
    locus = _locus(form, reply.text, tuple(trace.spans)) if trace else None
    if isinstance(case, PropositionItem):  # a stored item has the margins of its own answer position alone
        margins, tendencies = (case.margins, case.tendencies) if locus == case.locus else ([], [])
    else:
        seen = _at_locus(trace, locus, form) if trace else []
        margins = [(step, no - yes) for step, yes, no in seen]
        tendencies = [tendency(yes, no) for _, yes, no in seen[:-1]]
    item = PropositionItem.of(
        case, reply, fault=None, reading=reading, locus=locus, margins=margins, tendencies=tendencies
    )
    if trace and locus is not None and reply.block_length:
        item.block = block_steps(trace, locus, reply.block_length)
    if reading != case.label:
        item.fault = f"read as {reading or 'neither yes nor no'}; the label is {case.label}{_history(item)}"
        if trace and locus is not None and (span := trace.spans[locus]):
            item.marks = [span]
    return item


@lru_cache(maxsize=4096)  # most replies are the same few words
def _locus(form: AnswerFormat, text: str, spans: tuple[Span | None, ...]) -> int | None:
    return form.locus(text, spans)


def _at_locus(trace: Trace, locus: int | None, form: AnswerFormat) -> list[tuple[int, float, float]]:
    """Each step, with the log-probabilities of yes and of no."""
    for logprobs in trace.leanings:
        if logprobs.position == locus and logprobs.log_probs.keys() >= set(form.words):
            return list(zip(logprobs.steps, *(logprobs.log_probs[word] for word in form.words), strict=True))
    return []


def _history(item: PropositionItem) -> str:
    path = item.trajectory
    if path is None or not path.has_window:
        return ""
    return "; it drifted from a right tendency" if path.drift else "; its first tendency was already wrong"
