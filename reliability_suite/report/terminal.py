"""The first lines of a run, its closing table, and the failure messages."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from reliability_suite import demo
from reliability_suite.gates import Gate
from reliability_suite.report import wording
from reliability_suite.report.wording import excerpt, printable
from reliability_suite.results import Evidence, FirstContact, Results

Colour = Literal["green", "red", "yellow"] | None

_EXAMPLES_SHOWN = 3


def setup_lines(contact: FirstContact) -> Iterator[str]:
    for label, fact in wording.setup(contact):
        yield f"{label + ':':<14}{printable(fact)}"


def reply_lines(contact: FirstContact) -> Iterator[str]:
    yield "First replies:"
    for image, prompt, reply in ((one.image, one.prompt, one.reply) for one in contact.replies):
        yield printable(f'  {image}  {excerpt(prompt, width=50)}  ->  "{excerpt(reply, width=100)}"')
    yield from (f"WARNING: {warning}" for warning in contact.warnings)


def failure_message(name: str, gate: Gate, evidence: Evidence) -> str:
    metric = evidence.metrics[name]
    lines = [
        f"{name} is {wording.value(metric)}; the limit is {wording.limit(gate.limit)} ({gate.source})",
        f"95% interval {wording.interval(metric)}, n = {metric.n}. {metric.meaning}.",
    ]
    if metric.void:
        lines[0] = f"{name} measured nothing: {metric.void}; the limit is {wording.limit(gate.limit)}"
    if gate.close:
        lines.append("Close: the interval contains the limit.")
    if worst := evidence.worst_items(name)[:_EXAMPLES_SHOWN]:
        lines.append("Worst examples:")
    for item in worst:
        lines += [
            f"  {printable(Path(item.image).name)} (item {item.id}): {printable(item.fault or 'no object')}",
            *([f"    asked:   {printable(excerpt(item.prompt))}"] if item.prompt else []),
            f'    replied: "{printable(excerpt(item.reply, item.marks[0][0] if item.marks else 0))}"',
        ]
    return "\n".join(lines)


def closing_lines(results: Results, report: Path | None) -> Iterator[tuple[str, Colour]]:
    if rows := wording.gate_rows(results):
        rows.insert(0, wording.HEADINGS)
        yield from zip(aligned(rows), (_colour(results.gates.get(row.name)) for row in rows), strict=True)
        for reason, names in wording.voids(results).items():
            yield f"Void, as {reason}: {', '.join(names)}", "red"
        for reason, names in wording.not_measured(results).items():
            yield f"Not measured ({reason}): {', '.join(names)}", "yellow"
        if results.omissions:
            yield f"Incomplete: {'; '.join(results.omissions)}", "yellow"
        yield "", None
    for warning in results.first_contact.warnings if results.first_contact else []:
        yield f"WARNING: {warning}", "yellow"
    for line in wording.steering(results.steering) if results.steering else []:
        yield line, "yellow"
    if work := wording.work(results.counts):
        yield work, None
    if results.demo:
        yield demo.NOTICE, "yellow"
    yield f"{wording.headline(results)}: {printable(results.reason)}", "red" if results.exit_code else "green"
    if report:
        yield f"Report: {report}", None


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _colour(gate: Gate | None) -> Colour:
    if gate is None:
        return None
    return "red" if gate.status == "fail" else "yellow" if gate.close else "green"
