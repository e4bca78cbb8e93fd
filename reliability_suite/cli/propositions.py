"""`reliability-suite propositions`: save the set that DynaHall would ask, to read it or to share it."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from reliability_suite.cli import show
from reliability_suite.cli.options import SETTINGS, takes
from reliability_suite.common.options import Options
from reliability_suite.config import load_settings
from reliability_suite.errors import SettingsError
from reliability_suite.propositions import TASKS, Proposition, load_propositions, write_propositions


@takes(*SETTINGS, "data")
def propositions(
    options: Options,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to save the set, as JSON Lines.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Build DynaHall's yes/no propositions from annotations, and save them. It needs no model or images."""
    if out.is_dir():
        raise SettingsError(f"--out names the folder {out}; name a file, such as {out / 'set.jsonl'}")
    if out.exists() and not overwrite:
        raise SettingsError(f"{out} exists; pass --overwrite to replace it")
    settings, _ = load_settings(options)
    loaded = load_propositions(settings.table("dynahall"), settings.data, settings.seed)
    images = set(map(loaded.image_path, loaded.propositions))
    write_propositions(loaded.propositions, out, overwrite=overwrite)

    lines = _table(loaded.propositions)
    lines.append(f"Saved {len(loaded.propositions)} propositions about {len(images)} images: {out}")
    if missing := sorted(image for image in images if not image.is_file()):
        lines.append(f"A run needs {len(missing)} images that are not on disk, such as {missing[0]}")
    show(*lines)


def _table(rows: list[Proposition]) -> list[str]:
    """Count the labels by task. `mirrored` is the share of rows whose question also has the other label."""
    asked = {(row.question, row.label) for row in rows}
    groups: dict[str, list[Proposition]] = {}
    for row in sorted(rows, key=lambda row: (TASKS.index(row.task), row.tier or row.attribute or "")):
        groups.setdefault(row.task, []).append(row)
        if part := row.tier or row.attribute:
            groups.setdefault(f"  {part}", []).append(row)
    lines = [f"{'':<16}{'yes':>7}{'no':>7}{'mirrored':>10}"]
    for name, group in groups.items():
        labels = Counter(row.label for row in group)
        mirrored = sum({(row.question, "yes"), (row.question, "no")} <= asked for row in group) / len(group)
        lines.append(f"{name:<16}{labels['yes']:>7}{labels['no']:>7}{mirrored:>10.0%}")
    return lines
