"""Another harness's POPE answers, joined to their questions."""

import re
from pathlib import Path

from reliability_suite.common.hashing import hash_files
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions.pope import answers
from reliability_suite.dimensions.pope.probe import Pope, PopeCase, PopeSettings, content_hash
from reliability_suite.dimensions.pope.questions import SPLITS, read_split, read_split_file
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.probes.base import Cases, ExternalReplies


def external_answers(
    settings: PopeSettings,
    data: DataSettings,
    path: Path,
    questions: Path | None,
    split: str | None,
    column: str | None,
    *,
    partial: bool,
) -> list[ExternalReplies]:
    """`questions` is one split's file, or a folder of them."""
    rows, taken = answers.read_answers(path, column)
    by_split = answers.by_split(rows)
    questions = questions or data.folder("pope")
    if not questions.is_dir():
        split = split or _split_in_name(questions)
    elif None in by_split:
        split = split or _split_in_name(path)
    if split and not by_split.keys() & {None, split}:
        raise DataError(
            f"by its ids, {path} answers the {' and '.join(map(str, by_split))} split, not {split}"
        )

    found, joined = [], []
    for name in [split] if split else [name for name in SPLITS if name in by_split]:
        source = (read_split if questions.is_dir() else read_split_file)(questions, name)
        probe = Pope(name, settings, data)
        pairs = answers.join(
            by_split.get(name) or by_split[None], source.questions, source.files[0], partial=partial
        )
        joined += pairs
        kept = [(question, answer) for question, answer in pairs if probe.admits(question)]
        drawn = [
            PopeCase(
                id=str(row.question_id), image=row.image, prompt=answer.prompt or row.text, label=row.label
            )
            for row, answer in kept
        ]
        full_size = sum(map(probe.admits, source.questions))
        cases = Cases(drawn, full_size, content_hash(source), hash_files([*source.files, path]))
        found.append(ExternalReplies(probe, cases, [answer.reply for _, answer in kept]))
    answers.check_replies(taken, joined)
    return found


def _split_in_name(path: Path) -> str:
    named = set(re.findall("|".join(SPLITS), path.name.lower()))
    if len(named) != 1:
        raise SettingsError(f"the name {path.name} does not tell which POPE split it is; pass --split")
    return named.pop()
