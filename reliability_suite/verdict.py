"""From evidence to a verdict. Green means measured and within limits."""

from collections.abc import Collection, Mapping

from reliability_suite.gates import Gate
from reliability_suite.results import Evidence, Results, Verdict

UNFINISHED = "the run did not finish"


def conclude(
    evidence: Evidence,
    checklist: Mapping[str, Gate],
    *,
    require_complete: bool = False,
    other_failures: int = 0,
) -> Results:
    """`other_failures` counts failed tests that are not gates, such as a team's own."""
    gates = {name: _outcome(name, gate, evidence) for name, gate in checklist.items()}
    sizes = {name: (len(section.items), section.full_size) for name, section in evidence.sections.items()}
    skips = {
        name: str(evidence.metrics[name].skip) for name, gate in gates.items() if gate.status == "skipped"
    }
    left_out = omissions(checklist, evidence.selected, sizes)
    statuses = [gate.status for gate in gates.values()]
    measured, failed = statuses.count("pass") + statuses.count("fail"), statuses.count("fail")

    error = evidence.error
    if not error and "unmeasured" in statuses:
        error = UNFINISHED
    if not error and not measured:
        error = nothing_measured(skips)
    if not error and require_complete and (left_out or skips):
        error = incomplete(left_out, skips)

    verdict: Verdict
    if error:
        verdict, reason = "error", error
    elif failed:
        verdict, reason = "fail", f"{failed} of {measured} gates failed"
    elif other_failures:
        verdict, reason = "fail", f"the gates passed, but {other_failures} of the other tests failed"
    else:
        verdict, reason = "pass", f"{measured} of {measured} gates passed"
    return Results(
        **dict(evidence) | {"error": error},
        verdict=verdict,
        reason=reason,
        complete=not (error or left_out),
        omissions=left_out,
        gates=gates,
    )


def omissions(
    checklist: Mapping[str, Gate], selected: Collection[str], sizes: Mapping[str, tuple[int, int]]
) -> list[str]:
    """What makes a run less than complete. `sizes` has each probe's number of items, and the full number."""
    found = [f"{name} has {size} of its {full} items" for name, (size, full) in sizes.items() if size < full]
    active = [name for name, gate in checklist.items() if gate.limit]
    if deselected := [name for name in active if name not in selected]:
        found.append(f"{len(deselected)} of {len(active)} gates are deselected")
    return found


def nothing_measured(skips: Mapping[str, str]) -> str:
    return f"nothing was measured: {'; '.join(_skipped(skips)) or 'every gate is off or deselected'}"


def incomplete(left_out: Collection[str], skips: Mapping[str, str]) -> str:
    advice = '; to accept a skip, set its gate to "off"' if skips else ""
    return f"--require-complete is set, but {'; '.join([*left_out, *_skipped(skips)])}{advice}"


def _skipped(skips: Mapping[str, str]) -> list[str]:
    return [f"{name} is skipped, as {reason}" for name, reason in skips.items()]


def _outcome(name: str, gate: Gate, evidence: Evidence) -> Gate:
    if gate.limit is None:
        return gate
    if name not in evidence.selected:
        return gate.model_copy(update={"status": "deselected"})
    return gate.judged(evidence.metrics[name]) if name in evidence.metrics else gate
