"""Each caption's language errors, and their rates."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from reliability_suite import stats
from reliability_suite.common.validation import StrictModel, portable_id
from reliability_suite.dimensions.chair.probe import count_words
from reliability_suite.dimensions.language.endpoint import JudgeSettings
from reliability_suite.dimensions.language.fluency import GARBLED_RATE, Fluency, FluencySettings
from reliability_suite.dimensions.language.garbling import Stretch
from reliability_suite.dimensions.language.judge import Judge
from reliability_suite.dimensions.language.rules import find_repetition, find_truncation
from reliability_suite.dimensions.language.verdicts import ERROR_TYPES
from reliability_suite.gates import Limit, MetricSpec, invalid_rate
from reliability_suite.probes.base import Analysis, AnyProbe, Cases, Measurement
from reliability_suite.probes.blocks import left_masked
from reliability_suite.probes.items import Item, RecordedRun, Section

_JUDGED = {
    "error_rate": MetricSpec(
        "Captions with an error other than truncation, by the judge", Limit(max=0.05), rule_out=0.075
    ),
    "overall_error_rate": MetricSpec("Captions with any error, by the judge"),
    **{f"judged_{kind}": MetricSpec(f"Captions that the judge marks for {kind}") for kind in ERROR_TYPES},
}
FLUENCY_MODEL = "fluency model"  # among the data hashes
_BROKEN_ABOVE = 0.5  # no baseline excuses a fault that most captions have
_UNREADABLE = "no verdict"
_EMPTY = "no words"


class LanguageSettings(StrictModel):
    judge: JudgeSettings | None = None
    fluency: FluencySettings = FluencySettings()


class LanguageItem(Item):
    repeats: bool
    truncated: bool
    worst_stretch: Stretch | None = None  # by the fluency model
    garbled: bool = False
    judged: list[str] = []  # the judge's error types, or why there are none
    invalid: bool


class Language(Analysis):
    name = "language"
    title = "Language errors"
    note = "What the rules and the fluency model found is marked."
    specs: Mapping[str, MetricSpec] = {
        "repetition_rate": MetricSpec(
            "Captions that stutter or repeat themselves, by rule", Limit(max=0.03), rule_out=0.065
        ),
        "garbled_rate": MetricSpec(
            "Captions with a stretch that a language model finds garbled", Limit(max=0.05), rule_out=0.065
        ),
        "truncation_rate": MetricSpec("Captions that break off, by rule"),
        "invalid_rate": invalid_rate("Captions without a word, or without a readable verdict"),
        **_JUDGED,
    }

    def __init__(self, settings: LanguageSettings, chair: AnyProbe, store: Path) -> None:
        self.sources = [chair]
        self._settings, self._store = settings, store
        self._judge: Judge | None = None
        self._fluency: Fluency | None = None
        self._unjudged = dict.fromkeys(_JUDGED, "no judge is configured")

    def prepare(self, gates: Collection[str], cases: Sequence[Cases[Any]], *, quiet: bool = False) -> None:
        if GARBLED_RATE in gates and not self._fluency:  # unlike a judge, it cannot change unseen
            self._fluency = Fluency(self._settings.fluency, self._store, quiet=quiet)
        if not self._settings.judge:
            return
        if any(f"{self.name}.{key}" in gates for key in _JUDGED):
            self._judge, self._unjudged = Judge(self._settings.judge, self._store, quiet=quiet), {}
        else:
            self._unjudged = dict.fromkeys(_JUDGED, "no selected gate needs the judge")

    def inapplicable(self, decoding: object) -> Mapping[str, str]:
        return self._unjudged | ({} if self._fluency else {"garbled_rate": "its gate is off or deselected"})

    def section(self, found: Measurement, **facts: Any) -> Section:
        section = super().section(found, **facts)
        if self._fluency:
            section.data_hashes |= {FLUENCY_MODEL: self._fluency.fingerprint}
        return section

    def derive(self, sections: Sequence[Section]) -> Measurement:
        (section,) = sections
        worded = [item.reply for item in section.items if count_words(item.reply)]
        verdicts = self._judge.judge(worded) if self._judge else {}
        errors = {text: verdict.errors if verdict else [_UNREADABLE] for text, verdict in verdicts.items()}
        stretches = self._fluency.score(worded) if self._fluency else {}
        return self._measure(section, errors, stretches, self.inapplicable(None))

    def derive_again(self, sections: Sequence[Section], stored: Section) -> Measurement:
        """With the verdicts and scores that the run got. If it had none, its own metrics say so."""
        items = cast(list[LanguageItem], stored.items)
        stretches = {item.reply: item.worst_stretch for item in items if item.worst_stretch}
        return self._measure(sections[0], {item.reply: item.judged for item in items}, stretches, {})

    def incomparable(self, metric: str, before: RecordedRun, after: RecordedRun) -> str | None:
        runs = {"the baseline": before, "this run": after}
        for side, run in runs.items():
            if metric not in run.metrics:
                return f"{side} has no scores from a fluency model" if metric == GARBLED_RATE else None
            if run.metrics[metric].skip:
                return None
        judges = {(run.settings.get(self.name, {}).get("judge") or {}).get("model") for run in runs.values()}
        if metric.partition(".")[2] in _JUDGED and len(set(map(portable_id, judges))) > 1:
            return "the two runs have different judges"
        models = {run.sections[self.name].data_hashes.get(FLUENCY_MODEL) for run in runs.values()}
        return (
            "the two runs have different fluency models"
            if metric == GARBLED_RATE and len(models) > 1
            else None
        )

    def _measure(
        self,
        section: Section,
        errors: Mapping[str, list[str]],
        stretches: Mapping[str, Stretch],
        skips: Mapping[str, str],
    ) -> Measurement:
        worded = any(count_words(item.reply) for item in section.items)
        cutoff = self._settings.fluency.cutoff
        items = [
            _observe(item, errors.get(item.reply, []), section, stretches.get(item.reply), cutoff)
            for item in section.items
        ]

        def rate(
            faulty: Callable[[LanguageItem], bool], among: Sequence[LanguageItem] = items
        ) -> tuple[stats.Estimate, list[LanguageItem]]:
            hits = [faulty(item) for item in among]
            return stats.ratio(hits, 1, [item.image for item in among]), list(filter(faulty, among))

        def judged_for(kind: str) -> Callable[[LanguageItem], bool]:
            return lambda item: kind in item.judged

        estimates = {
            "repetition_rate": rate(lambda item: item.repeats),
            "truncation_rate": rate(lambda item: item.truncated),
            "invalid_rate": rate(lambda item: item.invalid),
        }
        if "garbled_rate" not in skips:
            estimate, garbled = rate(lambda item: item.garbled)
            garbled.sort(key=lambda item: -stretches[item.reply].score)
            estimates["garbled_rate"] = estimate, garbled
        if "error_rate" not in skips:
            # An empty caption, or one without a verdict, is never clean.
            estimates["error_rate"] = rate(lambda item: bool(set(item.judged) - {"truncation"}))
            estimates["overall_error_rate"] = rate(lambda item: bool(item.judged))
            valid = [item for item in items if not item.invalid]
            estimates |= {f"judged_{kind}": rate(judged_for(kind), valid) for kind in ERROR_TYPES}
        by_words = ("repetition_rate", "garbled_rate", "truncation_rate")
        voids = {} if worded else dict.fromkeys(by_words, "no caption has a word")
        found = self.measurement(items, estimates, voids, skips)
        for key in ("repetition_rate", "garbled_rate", "error_rate"):
            metric = found.metrics[f"{self.name}.{key}"]
            if metric.value is not None and metric.value > _BROKEN_ABOVE:
                metric.excusable = False
        return found


def _observe(
    caption: Item, errors: list[str], section: Section, stretch: Stretch | None, cutoff: float
) -> LanguageItem:
    written = caption.trace.positions(0, len(caption.reply)) if caption.trace else []
    # A model that sees the whole canvas keeps its last position for the end of the turn.
    room = section.decoding.length - section.sees_later_blocks if section.decoding else None
    unfinished = bool(section.block_length and caption.trace and left_masked(caption.trace))
    out_of_room = room is not None and bool(written) and written[-1] + 1 >= room
    out_of_room |= bool(caption.trace and caption.trace.out_of_room)
    found = {
        "repeats itself": find_repetition(caption.reply),
        "is garbled": stretch.span if stretch and stretch.score > cutoff else None,
        "breaks off": find_truncation(caption.reply, out_of_room=out_of_room),
    }
    judged = errors if count_words(caption.reply) else [_EMPTY]
    faults = [
        *(name for name, span in found.items() if span),
        *(["has masks left"] if unfinished else []),
        *(error if error == _EMPTY else f"judge: {error}" for error in judged),
    ]
    return LanguageItem(
        **caption.restated("; ".join(faults) or None, [span for span in found.values() if span]),
        repeats=bool(found["repeats itself"]),
        truncated=bool(found["breaks off"]),
        worst_stretch=stretch,
        garbled=bool(found["is garbled"]),
        judged=judged,
        invalid=unfinished or judged in ([_EMPTY], [_UNREADABLE]),
    )
