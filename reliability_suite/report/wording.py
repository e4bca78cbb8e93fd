"""Numbers, limits and outcomes in words, the same in every output."""

from collections.abc import Iterable, Sequence

from reliability_suite.gates import Gate, Limit, Metric
from reliability_suite.gates.metrics import Unit
from reliability_suite.models.description import TABLE_TO_FILL_IN
from reliability_suite.results import Counts, Evidence, FirstContact, Results, SteeringRecord

_NOT_MEASURED = {
    "off": "turned off in the config",
    "deselected": "deselected",
    "unmeasured": "the run stopped",
}
KNOWN = (
    "the baseline misses these default limits too, and they are shown to be less than their rule_out worse"
)
STOPPED = "these failed on part of the sample, and no other gate was measured"
_FORMATS = {
    "rate": ".3f",
    "difference": "+.3f",
    "words": ".1f",
    "steps": ".1f",
    "points": ".1f",
    "amount": ".3g",
}


def number(value: float | None, unit: Unit) -> str:
    return "none" if value is None else format(value, _FORMATS[unit])


def value(metric: Metric) -> str:
    return number(metric.value, metric.unit)


def interval(metric: Metric) -> str:
    if metric.low is None:
        return "none"
    return f"{number(metric.low, metric.unit)} to {number(metric.high, metric.unit)}"


def limit(bounds: Limit | None) -> str:
    if bounds is None:
        return "off"
    if bounds.max is None:
        return f"at least {bounds.min:g}"
    return f"at most {bounds.max:g}" if bounds.min is None else f"{bounds.min:g} to {bounds.max:g}"


def result(gate: Gate, metric: Metric) -> str:
    if tone(gate) == "known":
        return "KNOWN FAILURE"
    remarks = {"void": metric.void, "regressed": gate.regressed, "at chance": gate.remark and not gate.missed}
    remark = next((word for word, holds in (remarks | {"close": gate.close}).items() if holds), "")
    return gate.status.upper() + (f" ({remark})" if remark else "")


def tone(gate: Gate) -> str:
    """A gate's status, except that a known failure never looks like a pass."""
    return "known" if gate.status == "pass" and gate.known_failure else gate.status


def gates_toned(results: Results, wanted: str) -> list[str]:
    return [name for name, gate in results.gates.items() if tone(gate) == wanted]


def grouped(reasons: Iterable[tuple[str, str | None]]) -> dict[str, list[str]]:
    """Names by reason, from names that each have one or none."""
    groups: dict[str, list[str]] = {}
    for name, reason in reasons:
        if reason:
            groups.setdefault(reason, []).append(name)
    return groups


def first_of(names: Sequence[str], most: int) -> str:
    rest = [f"and {len(names) - most} more"] if len(names) > most else []
    return ", ".join([*names[:most], *rest])


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def not_measured(results: Results) -> dict[str, list[str]]:
    """Gate names by reason. A group none of whose gates was measured stands as one pattern."""

    def pattern(name: str, status: str) -> str:
        for start in (name[: index + 1] for index, char in enumerate(name) if char == "."):
            if all(gate.status == status for key, gate in results.gates.items() if key.startswith(start)):
                return f"{start}*"
        return name

    reasons = []
    for name, gate in results.gates.items():
        reason = results.metrics[name].skip if gate.status == "skipped" else _NOT_MEASURED.get(gate.status)
        if reason:
            reasons.append((pattern(name, gate.status), reason))
        elif gate.status == "skipped":
            metric = results.metrics[name]
            reasons.append(
                (name, f"{metric.no_default}; its value is {value(metric)}, and [gates] can set a limit")
            )
    return grouped(dict.fromkeys(reasons))


def headline(results: Results) -> str:
    """The verdict, with what must always be read beside it."""
    known = gates_toned(results, "known")
    applies = {
        "demo": results.demo,
        "steered": results.steering,
        counted(len(known), "known failure"): known,
        "stopped early": results.stopped,
        "incomplete": not results.complete and results.verdict != "error",
    }
    caveats = ", ".join(caveat for caveat, holds in applies.items() if holds)
    return results.verdict.upper() + (f" ({caveats})" if caveats else "")


def circumstances(evidence: Evidence) -> str:
    """The training step and the profile, where the run has them."""
    facts = {"step": evidence.step, "profile": evidence.settings.get("profile")}
    return ", ".join(f"{label} {fact}" for label, fact in facts.items() if fact is not None)


def steering(record: SteeringRecord) -> list[str]:
    lines = [
        f"Steered: {len(record.heads)} heads at position {record.position}, strength {record.strength:g}."
    ]
    for name, reach in record.reach.items():
        share, where = (reach.steered, "") if reach.at_locus is None else (reach.at_locus, " at their locus")
        seen = reach.on_calibration_images
        leak = f"; {seen:.1%} are about images that it was calibrated on" if seen else ""
        lines.append(f"{name}: {share:.1%} of the replies were steered{where}{leak}.")
    return lines


def setup(contact: FirstContact) -> list[tuple[str, str]]:
    """How the model is asked, as labels and facts."""
    facts = [("Family", ", with ".join([contact.family, *filter(None, [", ".join(contact.sources)])]))]
    if contact.device:
        facts.append(("Device", f"{contact.device}, in {contact.dtype}"))
    if contact.template is not None:
        facts.append(("Template", printable(contact.template)))
    if contact.image_tokens and contact.image_size:
        width, height = contact.image_size
        facts.append(("Image tokens", f"{contact.image_tokens} for an image of {width} x {height}"))
    return facts + [("Decoding", f"{name}: {fields}") for name, fields in contact.decoding.items()]


def work(counts: Counts) -> str:
    if not counts.requests:
        return f"{counts.items} replies scored" if counts.items else ""
    return (
        f"{counts.requests} requests: {counts.generated} generated, {counts.reused} reused, "
        f"{counts.image_encodings} images encoded"
    )


def printable(text: str) -> str:
    """Text from a model or a file, on one line and unable to steer a terminal. Our table keeps its lines."""
    line = text.removesuffix(TABLE_TO_FILL_IN)
    escaped = (char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)
    return "".join(escaped) + text[len(line) :]


def excerpt(text: str, around: int = 0, width: int = 160) -> str:
    start = max(0, min(around - width // 3, len(text) - width))
    before, after = "..." if start else "", "..." if start + width < len(text) else ""
    return before + text[start : start + width] + after
