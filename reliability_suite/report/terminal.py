"""The first lines of a run, its closing table, and the failure messages."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Literal

from reliability_suite.common import demo
from reliability_suite.gates import Gate
from reliability_suite.report import against_baseline, wording
from reliability_suite.report.wording import excerpt, printable
from reliability_suite.results import Evidence, FirstContact, Results

Colour = Literal["green", "red", "yellow"] | None

_EXAMPLES_SHOWN = 3


def setup_lines(contact: FirstContact) -> Iterator[str]:
    for label, fact in wording.setup(contact):
        yield f"{label + ':':<14}{printable(fact)}"


def reply_lines(contact: FirstContact) -> Iterator[str]:
    yield "First replies:"
    for row in contact.replies:
        prompt, reply = excerpt(row.prompt, width=50), excerpt(row.reply, width=100)
        yield printable(f'  {row.image}  {prompt}  ->  "{reply}"')
    yield from (f"WARNING: {printable(warning)}" for warning in contact.warnings)


def failure_message(name: str, gate: Gate, evidence: Evidence) -> str:
    return "\n".join(map(printable, _failure_lines(name, gate, evidence)))


def _failure_lines(name: str, gate: Gate, evidence: Evidence) -> Iterator[str]:
    metric, change = evidence.metrics[name], against_baseline.change_of(evidence, name)
    limit = f"the limit is {wording.limit(gate.limit)}"
    if metric.void:
        yield f"{name} measured nothing: {metric.void}; {limit}"
    elif change and gate.regressed:
        standing = f"{'outside' if gate.missed else 'within'} its limit of {wording.limit(gate.limit)}"
        yield f"{name} regressed {against_baseline.movement(change, metric.unit)} against the baseline"
        yield f"It is {wording.value(metric)}, {standing} ({gate.source})."
    else:
        yield f"{name} is {wording.value(metric)}; {limit} ({gate.source})"
    yield f"95% interval {wording.interval(metric)}, n = {metric.n}. {metric.meaning}."
    if gate.remark:
        yield f"Failed: {gate.remark}."
    if gate.close:
        yield "Close: the interval contains the limit."
    if name in evidence.stopped:
        yield "The run stopped here, since the rest of the sample was unlikely to change this."
    if change:
        power = f"detects a change of {against_baseline.detectable(change, metric.unit)}"
        if change.detectable is None:
            power = "is too small to detect any change"
        yield (
            f"The baseline has {wording.number(change.before, metric.unit)} (shared n = {change.n}). "
            f"The tolerance is {change.tolerance:g}; this sample {power}."
        )
    broken = against_baseline.broken(evidence, name) if gate.regressed else []
    if items := (broken or evidence.worst_items(name))[:_EXAMPLES_SHOWN]:
        yield "Right in the baseline, and wrong now:" if broken else "Worst examples:"
    for item in items:
        yield f"  {Path(item.image).name} (item {item.id}): {item.fault or 'no object'}"
        if item.prompt:
            yield f"    asked:   {excerpt(item.prompt)}"
        yield f'    replied: "{excerpt(item.reply, item.marks[0][0] if item.marks else 0)}"'
        if (before := against_baseline.earlier_reply(evidence, evidence.section_of(name), item)) is not None:
            yield f'    baseline: "{excerpt(before)}"'


def closing_lines(results: Results, report: Path | None) -> Iterator[tuple[str, Colour]]:
    for line, colour in chain(_gate_lines(results), _verdict_lines(results, report)):
        yield printable(line), colour


def _gate_lines(results: Results) -> Iterator[tuple[str, Colour]]:
    table = against_baseline.gate_table(results)
    if len(table) == 1:
        return
    yield from zip(aligned(table), (_colour(results.gates.get(row[1])) for row in table), strict=True)
    if results.baseline:
        yield against_baseline.LEGEND, None
        yield f"Baseline: {against_baseline.name(results.baseline)}", None
    for heading, groups in against_baseline.notes(results).items():
        colour: Colour = "red" if heading in ("Stopped early", "Failed", "Void") else "yellow"
        yield from ((f"{heading} ({reason}): {', '.join(names)}", colour) for reason, names in groups.items())
    if results.omissions:
        yield f"Incomplete: {'; '.join(results.omissions)}", "yellow"
    yield "", None


def _verdict_lines(results: Results, report: Path | None) -> Iterator[tuple[str, Colour]]:
    for warning in results.first_contact.warnings if results.first_contact else []:
        yield f"WARNING: {warning}", "yellow"
    for line in wording.steering(results.steering) if results.steering else []:
        yield line, "yellow"
    if work := "; ".join(filter(None, [wording.work(results.counts), wording.circumstances(results)])):
        yield work, None
    if results.demo:
        yield demo.NOTICE, "yellow"
    passed: Colour = "yellow" if wording.gates_toned(results, "known") else "green"
    yield f"{wording.headline(results)}: {results.reason}", "red" if results.exit_code else passed
    if report:
        yield f"Report: {report}", None


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _colour(gate: Gate | None) -> Colour:
    if gate is None:
        return None
    return "red" if gate.status == "fail" else "yellow" if gate.close or gate.known_failure else "green"
