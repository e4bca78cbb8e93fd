"""A run's comparison with its baseline, in words, and the table and notes that show it."""

from reliability_suite.gates import Change
from reliability_suite.gates.metrics import Unit
from reliability_suite.probes.items import Item
from reliability_suite.report import wording
from reliability_suite.results import Comparison, Evidence, Results

LEGEND = (
    "Baseline and change are on the items that both runs share. "
    "Detectable is the smallest change that this sample finds four times in five."
)


def change_of(evidence: Evidence, metric: str) -> Change | None:
    return evidence.baseline.changes.get(metric) if evidence.baseline else None


def broken(evidence: Evidence, metric: str) -> list[Item]:
    """The items that the baseline had right and this run has not, the worst first."""
    change = change_of(evidence, metric)
    by_id = {item.id: item for item in evidence.sections[evidence.section_of(metric)].items}
    return [by_id[item_id] for item_id in (change.broken if change else []) if item_id in by_id]


def earlier_reply(evidence: Evidence, section: str, item: Item) -> str | None:
    return evidence.baseline.replies.get(section, {}).get(item.id) if evidence.baseline else None


def shift(change: Change, unit: Unit) -> str:
    if change.before is None or change.after is None:
        return "none"
    size = wording.number(abs(change.after - change.before), unit).lstrip("+")
    return ("-" if change.after < change.before else "+") + size


def detectable(change: Change, unit: Unit) -> str:
    return wording.number(change.detectable, unit).lstrip("+")


def movement(change: Change, unit: Unit) -> str:
    return f"from {wording.number(change.before, unit)} to {wording.number(change.after, unit)}"


def cause(results: Results, name: str) -> str:
    """Why a gate failed, or is a known failure."""
    gate, metric, change = results.gates[name], results.metrics[name], change_of(results, name)
    if metric.void:
        return f"measured nothing: {metric.void}"
    limit = f"the limit is {wording.limit(gate.limit)}"
    if change and gate.regressed:
        within = "still within its limit" if not gate.missed else limit
        return f"regressed {movement(change, metric.unit)}; {within}"
    before = f", baseline {wording.number(change.before, metric.unit)}" if change else ""
    return "; ".join(filter(None, [f"{wording.value(metric)}{before}", limit, gate.remark]))


def gate_table(results: Results) -> list[list[str]]:
    """The headings and the measured gates, with more columns if there is a baseline."""
    table = [["Result", "Gate", "Value", "95% interval", "Limit", "n", "Baseline", "Change", "Detectable"]]
    for name, gate in results.gates.items():
        if gate.status in ("pass", "fail"):
            metric, compared = results.metrics[name], ["none"] * 3
            if change := change_of(results, name):
                unit = metric.unit
                compared = [
                    wording.number(change.before, unit),
                    shift(change, unit),
                    detectable(change, unit),
                ]
            figures = (
                wording.value(metric),
                wording.interval(metric),
                wording.limit(gate.limit),
                str(metric.n),
            )
            table.append([wording.result(gate, metric), name, *figures, *compared])
    return table if results.baseline else [row[:-3] for row in table]


def notes(results: Results) -> dict[str, dict[str, list[str]]]:
    """What the table of gates cannot say: under each heading, names by reason."""
    gates, baseline = results.gates, results.baseline
    failed, known = wording.gates_toned(results, "fail"), wording.gates_toned(results, "known")
    return {
        "Known failures": wording.grouped((name, wording.KNOWN) for name in known),
        "Stopped early": wording.grouped((name, wording.STOPPED) for name in results.stopped),
        "Failed": wording.grouped((name, gate.remark) for name, gate in gates.items()),
        "Void": wording.grouped((name, results.metrics[name].void) for name in failed),
        "Not measured": wording.not_measured(results),
        "Not compared": not_compared(baseline) if baseline else {},
        "Decoding differs from the baseline's": decoding_differences(baseline) if baseline else {},
    }


def name(comparison: Comparison) -> str:
    step = "" if comparison.step is None else f" at step {comparison.step}"
    return f"{comparison.subject}{step}, read from {comparison.source}"


def not_compared(comparison: Comparison) -> dict[str, list[str]]:
    """Gate names by reason."""
    return wording.grouped(comparison.not_compared.items())


def decoding_differences(comparison: Comparison) -> dict[str, list[str]]:
    """The sections, by what differs in their decoding."""
    return wording.grouped(
        (section, ", ".join(f"{key} from {old} to {new}" for key, (old, new) in fields.items()))
        for section, fields in comparison.decoding.items()
    )
