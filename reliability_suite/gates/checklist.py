"""The gates of a run: every metric that has a limit, from the defaults or from the config."""

import math
from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Literal

from pydantic import BaseModel

from reliability_suite.common.validation import suggestion
from reliability_suite.errors import SettingsError
from reliability_suite.gates.limits import Entry, Limit
from reliability_suite.gates.metrics import DEFAULT_TOLERANCE, ROUNDING, Change, Metric, MetricSpec

SMOKE_FACTOR = 4  # of the default rule_out

Status = Literal["pass", "fail", "off", "skipped", "deselected", "unmeasured"]


class Gate(BaseModel):
    limit: Limit | None  # None when the config turns the gate off
    source: Literal["default", "config"]
    status: Status
    close: bool = False  # the interval contains the limit
    tolerance: float = DEFAULT_TOLERANCE
    rule_out: float = DEFAULT_TOLERANCE  # a known failure must be shown to have worsened by less
    missed: bool = False  # the value is outside the limit, or void
    known_failure: bool = False  # the baseline excuses the miss
    regressed: bool = False
    remark: str | None = None  # why it fails, where its value and limit do not say

    def judged(self, metric: Metric, change: Change | None = None, at_chance: str | None = None) -> "Gate":
        """`at_chance` is of the gate's dimension."""
        assert self.limit is not None
        regressed = change is not None and change.verdict == "regressed"
        lapsed = self.source == "default" and metric.no_default
        if metric.skip or (lapsed and not regressed):
            return self.model_copy(update={"status": "skipped"})
        sound = metric.value is not None and metric.void is None
        passed = sound and metric.value is not None and self.limit.admits(metric.value)
        low, high = metric.low, metric.high
        close = sound and any(
            low is None or high is None or low <= bound <= high for bound in self.limit.bounds
        )
        known, remark = False, None
        if sound and change and not (passed or regressed):
            remark = self.refusal(metric, change.own, at_chance or change.no_excuse) or self._doubt(change)
            known = remark is None
        status = "pass" if (passed or known) and not regressed else "fail"
        outcome = {"close": close, "missed": not passed, "known_failure": known, "regressed": regressed}
        remark = (
            f"the regression alone counts, as {lapsed}" if lapsed else remark and f"not excused, as {remark}"
        )
        return self.model_copy(update={"status": status, "remark": remark, **outcome})

    def refusal(self, metric: Metric, baseline: float | None, obstacle: str | None = None) -> str | None:
        """Why a baseline with this value on all its items does not make the miss a known failure."""
        assert self.limit is not None and metric.value is not None
        if self.source != "default":
            return "a limit set in [gates] always applies"
        if not metric.excusable:
            return "this limit guards against a broken model, and only [gates] can change it"
        if obstacle:
            return obstacle
        if baseline is None:
            return "the baseline's value on all its items is not recorded"
        if (side := self.limit.side(baseline)) != self.limit.side(metric.value):
            standing = "misses the other end of" if side else "meets"
            return f"the baseline {standing} the limit, with {baseline:.3f} on all its items"
        return None

    def _doubt(self, change: Change) -> str | None:
        """What keeps a worsening of `rule_out` from being ruled out."""
        assert self.limit and change.own is not None and change.before is not None
        assert change.after is not None
        side = self.limit.side(change.own)
        shown = side * (change.after - change.before)
        possible = max(side * end for end in change.bounds) if change.bounds else shown
        if shown >= self.rule_out - ROUNDING:
            return f"this run is {shown:.3f} worse, and rule_out is {self.rule_out:g}"
        if possible >= self.rule_out - ROUNDING:
            return (
                f"this sample cannot rule out a worsening of {self.rule_out:g}: "
                f"its 95% bound is {possible:.3f}; run a larger one"
            )
        return None


def checklist(
    specs: Mapping[str, MetricSpec], table: Mapping[str, Entry | None], *, smoke: bool = False
) -> dict[str, Gate]:
    """A metric takes the entry with its exact name, else the last pattern that matches, else its default.

    Its limit, its tolerance and its rule_out are looked up apart, so an entry may give just one.
    """
    for pattern in table:
        if not any(fnmatchcase(name, pattern) for name in specs):
            raise SettingsError(f"gates: {pattern!r} matches no metric; {suggestion(pattern, specs)}")
    limits = {pattern: entry for pattern, entry in table.items() if entry is None or entry.bounds}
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
        if name in gates:
            gates[name].rule_out = spec.rule_out * (SMOKE_FACTOR if smoke else 1)
    for field in ("tolerance", "rule_out"):
        given = {
            key: size for key, entry in table.items() if (size := getattr(entry, field, None)) is not None
        }
        for pattern in given:
            if not any(fnmatchcase(name, pattern) for name in gates):
                raise SettingsError(
                    f"gates: {pattern!r} has a {field} and no limit; add min or max, to say what is worse"
                )
        for name, gate in gates.items():
            if key := _pattern_for(name, given):
                _check_scale(key, [given[key]], specs[name], most=math.nextafter(1, 0))
                setattr(gate, field, given[key])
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
