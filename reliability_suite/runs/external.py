"""Evidence from replies that another harness made."""

import re
from collections import Counter
from collections.abc import Sized
from pathlib import Path
from typing import Any, cast

from reliability_suite.common.hashing import hash_file
from reliability_suite.config import Settings
from reliability_suite.dimensions.chair.captions import read_caption_texts, read_captions
from reliability_suite.dimensions.chair.probe import Chair
from reliability_suite.dimensions.language.analysis import Language
from reliability_suite.dimensions.pope import answers as pope_answers
from reliability_suite.dimensions.pope.probe import Pope, PopeItem, data_hashes
from reliability_suite.dimensions.pope.questions import SPLITS, read_split, read_split_file
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.probes.base import Dimension, Measurement, Probe, Sample, families_at_chance
from reliability_suite.probes.items import Item, Section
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
    """`questions` is one split's file, or a folder of them."""
    evidence = _evidence_of(path, settings)
    rows, taken = pope_answers.read_answers(path, column)
    answers = pope_answers.by_split(rows)
    questions = questions or settings.data.folder("pope")
    if not questions.is_dir():
        split = split or _split_in_name(questions)
    elif None in answers:
        split = split or _split_in_name(path)
    if split and not answers.keys() & {None, split}:
        raise DataError(
            f"by its ids, {path} answers the {' and '.join(map(str, answers))} split, not {split}"
        )

    answered = []
    scored: dict[Probe, list[PopeItem]] = {}
    for name in [split] if split else [name for name in SPLITS if name in answers]:
        source = (read_split if questions.is_dir() else read_split_file)(questions, name)
        probe = Pope(name, settings.pope, settings.data)
        asked = source.questions
        pairs = pope_answers.join(answers.get(name) or answers[None], asked, source.files[0], partial=partial)
        answered += pairs
        items = [
            probe.observe(one, answer.reply, answer.prompt) for one, answer in pairs if probe.admits(one)
        ]
        _check_some_left(items, path)
        scored[probe] = items
        hashes = data_hashes(source) | {path.name: hash_file(path)}
        _add(
            evidence, probe, probe.measure(items), full_size=sum(map(probe.admits, asked)), data_hashes=hashes
        )
    pope_answers.check_replies(taken, answered)
    evidence.at_chance = families_at_chance(scored)
    return evidence


def score_chair(settings: Settings, path: Path, *, partial: bool, column: str | None = None) -> Evidence:
    evidence = _evidence_of(path, settings)
    probe = Chair(settings.chair, settings.data)
    coco, hashes = probe.annotations(Sample(settings.seed))
    evidence.settings["chair"]["objects"] = probe.own_objects
    captions, rows = read_captions(path, coco, column, partial=partial)
    seen: Counter[int] = Counter()
    items = []
    for image, caption in captions:
        if image.id in settings.data.exclude_images:
            rows -= 1
            continue
        seen[image.id] += 1
        item_id = str(image.id) if seen[image.id] == 1 else f"{image.id}-{seen[image.id]}"
        items.append(probe.observe(item_id, image, caption, prompt=None))
    _check_some_left(items, path)
    hashes |= {path.name: hash_file(path)}
    _add(evidence, probe, probe.measure(items), full_size=rows, data_hashes=hashes, data_size=coco.size)
    evidence.at_chance = families_at_chance({probe: items})
    return evidence


def score_language(settings: Settings, path: Path, column: str | None = None) -> Evidence:
    evidence = _evidence_of(path, settings)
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
        captions = Section(
            title="", items=items, full_size=len(items), data_hashes={path.name: hash_file(path)}
        )

    language = cast(Language, settings.dimensions["language"])
    gates = [
        name for name in language.metrics if name in settings.checklist and settings.checklist[name].limit
    ]
    language.prepare(gates, [])
    facts = captions.model_dump(include={"full_size", "data_hashes", "data_size"})
    _add(evidence, language, language.derive([captions]), smoke_size=Chair.sizes["smoke"], **facts)
    return evidence


def _evidence_of(path: Path, settings: Settings) -> Evidence:
    return Evidence(subject=str(path), settings=settings.model_dump(mode="json"))


def _check_some_left(items: Sized, path: Path) -> None:
    if not items:
        raise DataError(f"data.exclude_images leaves nothing of {path}")


def _split_in_name(path: Path) -> str:
    named = set(re.findall("|".join(SPLITS), path.name.lower()))
    if len(named) != 1:
        raise SettingsError(f"the name {path.name} does not tell which POPE split it is; pass --split")
    return named.pop()


def _add(evidence: Evidence, probe: Dimension, found: Measurement, **facts: Any) -> None:
    evidence.selected += probe.metrics
    evidence.metrics |= found.metrics
    evidence.counts.items += len(found.items)
    evidence.sections[probe.name] = probe.section(found, **facts)
