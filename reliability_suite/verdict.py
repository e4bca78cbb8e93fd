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
) -> Results:
    gates = {name: _outcome(name, gate, evidence) for name, gate in checklist.items()}
    sizes = {name: (len(section.items), section.full_size) for name, section in evidence.sections.items()}
    skips = {
        name: str(evidence.metrics[name].skip) for name, gate in gates.items() if gate.status == "skipped"
    }
    left_out = omissions(checklist, evidence.selected, sizes)
    if evidence.stopped:
        left_out = ["the run stopped at its first settled failure"]
    elif evidence.baseline:
        left_out += uncompared(
            {name: (count, sizes[name][0]) for name, count in evidence.baseline.shared.items()}
        )
    statuses = [gate.status for gate in gates.values()]
    measured, failed = statuses.count("pass") + statuses.count("fail"), statuses.count("fail")

    error = evidence.error
    stopped = bool(evidence.stopped and failed)  # stopping early never yields a pass
    if not error and not stopped and ("unmeasured" in statuses or evidence.stopped):
        error = UNFINISHED
    if not error and not measured:
        error = nothing_measured(skips)
    if not error and require_complete and not stopped and (left_out or skips):
        error = incomplete(left_out, skips)

    verdict: Verdict
    if error:
        verdict, reason = "error", error
    elif stopped:
        verdict, reason = "fail", f"stopped early, as {', '.join(evidence.stopped)} failed beyond doubt"
    elif failed:
        verdict, reason = "fail", f"{failed} of {measured} gates failed"
    elif evidence.other_failures:
        verdict, reason = "fail", f"the gates passed, but {evidence.other_failures} of the other tests failed"
    else:
        verdict, reason = "pass", f"{measured} of {measured} gates passed"
        if known := sum(gate.known_failure for gate in gates.values()):
            reason += f", {known} of them only as known failures that did not regress"
    return Results(
        **{name: getattr(evidence, name) for name in Evidence.model_fields} | {"error": error},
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


def uncompared(sizes: Mapping[str, tuple[int, int]]) -> list[str]:
    """`sizes` has each probe's number of shared items, and the run's. Few would excuse nearly anything."""
    return [
        f"the baseline has {f'{shared} of the {size} items' if shared else 'no item'} of {name}"
        for name, (shared, size) in sizes.items()
        if shared < size
    ]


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
    return judged(name, gate, evidence)


def judged(name: str, gate: Gate, evidence: Evidence) -> Gate:
    if name not in evidence.metrics or (evidence.stopped and name not in evidence.stopped):
        return gate
    return gate.judged(
        evidence.metrics[name], evidence.baseline.changes.get(name) if evidence.baseline else None
    )
