"""The evaluator: it reads the data and the baseline once, and then gates any number of models."""

import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from reliability_suite.config import Options, Settings, load_settings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates import Gate
from reliability_suite.probes.base import (
    Analysis,
    AnyProbe,
    Cases,
    Probe,
    Profile,
    Sample,
    Scorer,
    sources_of,
)
from reliability_suite.probes.dimension import pointing_to_fetch
from reliability_suite.report import closing_lines, recording_errors, write_report
from reliability_suite.results import Results, check_spared
from reliability_suite.runs.run import THIS_RUN, Run
from reliability_suite.tracking.pairing import nothing_shared, shared_cases
from reliability_suite.tracking.rescoring import RescoredRun, read_finished
from reliability_suite.verdict import Size, incomplete, omissions, uncompared

PathLike = str | os.PathLike[str]


class Evaluator:
    """Plan once, and gate many models.

    The keywords are the command line's options. `gates` keeps to the gates that match any of its patterns,
    `overrides` maps dotted keys to values as `--set` does, and `quiet` turns off progress and the summary.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        suite_config: PathLike | None = None,
        data: PathLike | None = None,
        base: PathLike | None = None,
        store: PathLike | None = None,
        profile: Profile | None = None,
        overrides: Mapping[str, object] | None = None,
        limit: int | None = None,
        baseline: PathLike | None = None,
        gates: str | Iterable[str] | None = None,
        require_complete: bool = False,
        stop_early: bool = False,
        quiet: bool = False,
    ) -> None:
        given = {"suite_config": suite_config, "data": data, "base": base, "store": store, "profile": profile}
        options: dict[str, Any] = {
            name: os.fspath(value) for name, value in given.items() if value is not None
        }
        if settings and (options or overrides):
            raise SettingsError(
                f"the settings are already loaded, so {next(iter(options), 'overrides')} cannot apply"
            )
        if limit is not None and limit < 1:
            raise SettingsError(f"limit is {limit}; it must be at least 1")
        self.settings = settings or load_settings(Options(**options), or_demo=False, overrides=overrides)[0]
        self.limit, self.require_complete = limit, require_complete
        self.stop_early, self.quiet = stop_early, quiet
        self.scorers = self.settings.new_scorers()
        self.baseline = None
        if baseline is not None:
            self.baseline = RescoredRun(os.fspath(baseline), read_finished(Path(baseline)), self.scorers)
        self.select(self.settings.active_gates if gates is None else _matching(self.settings, gates))

    def select(self, metrics: Collection[str]) -> None:
        """Choose by their full names what to measure, and forget any plan."""
        self.selected = list(metrics)
        vars(self).pop("cases", None)

    @property
    def gates(self) -> dict[str, Gate]:
        return {name: gate for name, gate in self.settings.checklist.items() if name in self.selected}

    @property
    def needed(self) -> list[Scorer]:
        """The scorers of the selected gates, and the probes that they read."""
        wanted = [scorer for scorer in self.scorers.values() if scorer.wanted(self.selected)]
        sources = [source for scorer in wanted for source in sources_of(scorer)]
        return [scorer for scorer in self.scorers.values() if scorer in wanted or scorer in sources]

    def samples(self) -> dict[AnyProbe, Sample]:
        """What each probe is to draw."""
        sample, profile = Sample(self.settings.seed, gates=self.selected), self.settings.profile
        return {
            probe: replace(
                sample, limit=min(filter(None, (self.limit, probe.sizes.get(profile))), default=None)
            )
            for probe in self.needed
            if isinstance(probe, Probe)
        }

    @cached_property
    def cases(self) -> dict[AnyProbe, Cases[Any]]:
        """Each probe's, checked against the baseline and `require_complete`."""
        drawn = {}
        for probe, sample in self.samples().items():
            with pointing_to_fetch(probe, self.settings.data):
                drawn[probe] = probe.cases(sample)
            _check_ids(probe, drawn[probe])
        sizes = {
            probe.name: Size(len(cases.drawn), cases.full_size, probe.sizes.get("smoke", 0))
            for probe, cases in drawn.items()
        }
        self._require(omissions(self.settings.checklist, self.selected, sizes))
        if self.baseline and drawn:
            asked = {
                probe.name: (cases.data_hashes, cases.drawn)
                for probe, cases in drawn.items()
                if probe.rescorable
            }
            shared = shared_cases(self.baseline, THIS_RUN, self.settings.model.model_dump(), asked)
            if not any(shared.values()):
                raise DataError(nothing_shared(THIS_RUN, self.baseline.name))
            self._require(uncompared({name: (len(ids), sizes[name].items) for name, ids in shared.items()}))
        return drawn

    def plan(self, *, analyses: bool = True) -> None:
        """Read and check the data, once. For `analyses`, test the judge, as every `run` does again."""
        cases = self.cases
        for scorer in self.needed if analyses else ():
            if isinstance(scorer, Analysis):
                scorer.prepare(self.selected, [cases[source] for source in scorer.sources], quiet=self.quiet)

    def run(self, model: object, *, out: PathLike | None = None, step: int | None = None) -> Results:
        """Gate a checkpoint, a live module, an adapter or a loaded model, which is left as it was found.

        It writes the report into `out`. A failed gate is in the results; failing to measure raises.
        """
        folder = None if out is None else Path(out)
        if self.baseline:
            check_spared(Path(self.baseline.name), folder)
        with recording_errors(folder):
            run = Run(self, os.fspath(model) if isinstance(model, str | os.PathLike) else None, step)
            run.plan()
            run.measure(run.adopt(model))
            results = run.results()
            page = write_report(results, folder)
        for line, _ in () if self.quiet else closing_lines(results, page):
            print(line)
        return results

    def _require(self, left_out: Collection[str]) -> None:
        if self.require_complete and left_out:
            raise SettingsError(incomplete(left_out, {}))


def _matching(settings: Settings, patterns: str | Iterable[str]) -> list[str]:
    patterns, active = [patterns] if isinstance(patterns, str) else list(patterns), settings.active_gates
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in active):
            raise SettingsError(f"{pattern!r} matches no gate that is on, so there is nothing to decode")
    return [name for name in active if any(fnmatchcase(name, pattern) for pattern in patterns)]


def _check_ids(probe: AnyProbe, cases: Cases[Any]) -> None:
    """Runs are paired by id, so a repeated one would drop out of every comparison unseen."""
    if not cases.drawn:
        raise DataError(f"{probe.name} has no case to ask")
    if len({case.id for case in cases.drawn}) < len(cases.drawn):
        raise DataError(f"two cases of {probe.name} have the same id")
