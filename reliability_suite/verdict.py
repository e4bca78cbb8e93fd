"""From evidence to a verdict. Green means measured and within limits."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from reliability_suite.gates import Gate
from reliability_suite.probes.items import dimension_of
from reliability_suite.results import Evidence, Results, Verdict

UNFINISHED = "the run did not finish"


class Size(NamedTuple):
    """Of a probe's sample, in items."""

    items: int
    full: int
    smoke: int


def conclude(
    evidence: Evidence,
    checklist: Mapping[str, Gate],
    *,
    require_complete: bool = False,
) -> Results:
    gates = outcomes(evidence, checklist)
    sizes = {
        name: Size(len(section.items), section.full_size, section.smoke_size)
        for name, section in evidence.sections.items()
    }
    skips = {
        name: str(evidence.metrics[name].why_skipped)
        for name, gate in gates.items()
        if gate.status == "skipped"
    }
    left_out = omissions(checklist, evidence.selected, sizes)
    if evidence.stopped:
        left_out = ["the run stopped at its first settled failure"]
    elif evidence.baseline:
        left_out += uncompared(
            {name: (count, sizes[name].items) for name, count in evidence.baseline.shared.items()}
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
            reason += f", {known} of them only as known failures"
    if skips and not evidence.stopped:
        left_out.append(f"skipped, and not turned off: {', '.join(skips)}")
    return Results(
        **{name: getattr(evidence, name) for name in Evidence.model_fields} | {"error": error},
        verdict=verdict,
        reason=reason,
        complete=not (error or left_out),
        omissions=left_out,
        gates=gates,
    )


def omissions(
    checklist: Mapping[str, Gate], selected: Collection[str], sizes: Mapping[str, Size]
) -> list[str]:
    """What makes a run less than complete, as far as that is known before decoding."""
    found = []
    for name, (size, full, smoke) in sizes.items():
        if size < full:
            found.append(f"{name} has {size} of its {full} items")
        elif size < smoke:
            found.append(f"{name} has only {size} items, fewer than the {smoke} of a smoke run")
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


def outcomes(evidence: Evidence, checklist: Mapping[str, Gate]) -> dict[str, Gate]:
    gates = {name: _outcome(name, gate, evidence) for name, gate in checklist.items()}
    for broken, figures in evidence.at_chance.items():
        own = {name: gate for name, gate in gates.items() if dimension_of(name) == broken}
        sections = [section for name, section in evidence.sections.items() if dimension_of(name) == broken]
        # On fewer items than a smoke run has, a sound model cannot always be told from chance either.
        telling = all(len(section.items) >= section.smoke_size for section in sections)
        if telling and not any(gate.status == "fail" for gate in own.values()):
            for name, gate in own.items():
                if gate.status == "pass":
                    gates[name] = gate.model_copy(update={"status": "fail", "remark": figures})
    return gates


def _outcome(name: str, gate: Gate, evidence: Evidence) -> Gate:
    if gate.limit is None:
        return gate
    if name not in evidence.selected:
        return gate.model_copy(update={"status": "deselected"})
    if name not in evidence.metrics or (evidence.stopped and name not in evidence.stopped):
        return gate
    change = evidence.baseline.changes.get(name) if evidence.baseline else None
    return gate.judged(evidence.metrics[name], change, evidence.at_chance.get(dimension_of(name)))
