"""The gates of a run: every metric that has a limit, from the defaults or from the config."""

import math
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import BaseModel

from reliability_suite.errors import SettingsError
from reliability_suite.gates.changes import DEFAULT_TOLERANCE, Change
from reliability_suite.gates.limits import Entry, Limit
from reliability_suite.gates.metrics import Metric, MetricSpec
from reliability_suite.validation import suggestion

Status = Literal["pass", "fail", "off", "skipped", "deselected", "unmeasured"]


class Gate(BaseModel):
    limit: Limit | None  # None when the config turns the gate off
    source: Literal["default", "config"]
    status: Status
    close: bool = False  # the interval contains the limit
    tolerance: float = DEFAULT_TOLERANCE
    missed: bool = False  # the value is outside the limit, or void
    known_failure: bool = False  # the baseline misses this default limit too, so only a regression fails
    regressed: bool = False

    def judged(self, metric: Metric, change: Change | None = None) -> "Gate":
        assert self.limit is not None
        if metric.skip:
            return self.model_copy(update={"status": "skipped"})
        sound = metric.value is not None and metric.void is None
        passed = sound and metric.value is not None and self.limit.admits(metric.value)
        low, high = metric.low, metric.high
        close = sound and any(
            low is None or high is None or low <= bound <= high for bound in self.limit.bounds
        )
        regressed = change is not None and change.verdict == "regressed"
        known = sound and not passed and change is not None and self.excuses(metric, change.before)
        status = "pass" if (passed or known) and not regressed else "fail"
        outcome = {"close": close, "missed": not passed, "known_failure": known, "regressed": regressed}
        return self.model_copy(update={"status": status, **outcome})

    def excuses(self, metric: Metric, baseline: float | None) -> bool:
        """Whether a baseline with this value makes a miss a known failure."""
        missed_before = baseline is not None and self.limit is not None and not self.limit.admits(baseline)
        return missed_before and self.source == "default" and metric.excusable


def checklist(specs: Mapping[str, MetricSpec], table: Mapping[str, Entry | None]) -> dict[str, Gate]:
    """A metric takes the entry with its exact name, else the last pattern that matches, else its default.

    Its limit and its tolerance are looked up apart, so an entry may give just one.
    """
    for pattern in table:
        if not any(fnmatchcase(name, pattern) for name in specs):
            raise SettingsError(f"gates: {pattern!r} matches no metric; {suggestion(pattern, specs)}")
    limits = {pattern: entry for pattern, entry in table.items() if entry is None or entry.bounds}
    tolerances = {
        key: entry.tolerance for key, entry in table.items() if entry and entry.tolerance is not None
    }
    gates = {}
    for name, spec in specs.items():
        if (key := _pattern_for(name, limits)) is None:
            if spec.default:
                gates[name] = Gate(limit=spec.default, source="default", status="unmeasured")
        elif entry := limits[key]:
            _check_scale(key, entry.bounds, spec)
            gates[name] = Gate(
                limit=Limit(min=entry.min, max=entry.max), source="config", status="unmeasured"
            )
        elif spec.default:
            gates[name] = Gate(limit=None, source="config", status="off")
        if name in gates and (key := _pattern_for(name, tolerances)):
            _check_scale(key, [tolerances[key]], spec, most=math.nextafter(1, 0))
            gates[name].tolerance = tolerances[key]
    for pattern in tolerances:
        if not any(fnmatchcase(name, pattern) for name in gates):
            raise SettingsError(
                f"gates: {pattern!r} has a tolerance and no limit; add min or max, to say what is worse"
            )
    return gates


def _pattern_for(name: str, patterns: Collection[str]) -> str | None:
    matching = [pattern for pattern in patterns if fnmatchcase(name, pattern)]
    return name if name in patterns else matching[-1] if matching else None


def _check_scale(pattern: str, numbers: Iterable[float], spec: MetricSpec, most: float = 1) -> None:
    for number in numbers:
        if spec.unit in ("rate", "difference") and abs(number) > most:
            raise SettingsError(
                f'gates: {pattern!r} is a rate, so write {number:g} as "{number:g}%" or {number / 100:g}'
            )
