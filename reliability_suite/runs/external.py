"""Evidence from replies that another harness made."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

from reliability_suite.common.hashing import hash_files
from reliability_suite.config import Settings
from reliability_suite.dimensions.chair.captions import external_captions, read_caption_texts
from reliability_suite.dimensions.pope.external import external_answers
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.probes.base import Analysis, ExternalReplies, Measurement, Scorer, dimensions_at_chance
from reliability_suite.probes.items import Item, Reply, Section, dimension_of
from reliability_suite.results import Evidence, read_results


def score_pope(
    settings: Settings,
    path: Path,
    questions: Path | None,
    split: str | None,
    *,
    partial: bool,
    column: str | None = None,
) -> Evidence:
    answered = external_answers(
        settings.table("pope"), settings.data, path, questions, split, column, partial=partial
    )
    return _score_replies(settings, path, answered)


def score_chair(settings: Settings, path: Path, *, partial: bool, column: str | None = None) -> Evidence:
    answered = external_captions(settings.table("chair"), settings.data, path, column, partial=partial)
    return _score_replies(settings, path, [answered])


def _score_replies(settings: Settings, path: Path, answered: Iterable[ExternalReplies]) -> Evidence:
    """Score what was read from `path`, as a run scores a model's replies."""
    evidence, items = Evidence(subject=str(path), settings=settings.model_dump(mode="json")), {}
    for probe, cases, replies in answered:
        if not replies:
            raise DataError(f"data.exclude_images leaves nothing of {path}")
        found, section = probe.answered(cases, map(Reply, replies))
        _add(evidence, probe, found, section)
        evidence.settings[dimension_of(probe.name)] |= cases.settings
        items[probe] = found.items
    evidence.at_chance = dimensions_at_chance(items)
    return evidence


def score_language(settings: Settings, path: Path, column: str | None = None) -> Evidence:
    """Check a file of captions, or a run's, for language errors. That needs no annotations."""
    evidence = Evidence(subject=str(path), settings=settings.model_dump(mode="json"))
    if path.is_dir() or path.name == "results.json":
        if column is not None:
            raise SettingsError(f"--reply-column is for a file of captions, and {path} is a run")
        run = read_results(path)
        if "chair" not in run.sections:
            raise DataError(f"the run in {path} has no captions")
        captions, evidence.demo, evidence.model = run.sections["chair"], run.demo, run.model
    else:
        items = [
            Item(id=str(number), image=image, prompt=None, reply=text, fault=None)
            for number, (image, text) in enumerate(read_caption_texts(path, column), start=1)
        ]
        captions = Section(title="", items=items, full_size=len(items), data_hashes=hash_files([path]))

    language = cast(Analysis, settings.new_scorers()["language"])
    language.prepare(settings.active_gates, [])
    found = language.derive([captions])
    facts = captions.model_dump(include={"full_size", "data_hashes", "data_size"})
    section = language.section(found, smoke_size=language.sources[0].sizes["smoke"], **facts)
    _add(evidence, language, found, section)
    return evidence


def _add(evidence: Evidence, scorer: Scorer, found: Measurement, section: Section) -> None:
    evidence.selected += scorer.metrics
    evidence.metrics |= found.metrics
    evidence.counts.items += len(found.items)
    evidence.sections[scorer.name] = section
