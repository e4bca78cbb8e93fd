"""Compares our object finder with the two reference CHAIR scorers.

    python benchmarks/chair_agreement.py DATA_DIR

DATA_DIR/chair/oracle/*.jsonl holds captions, each with the `gt` and `mentioned` lists of both scorers.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reliability_suite.scoring import find_objects

Row = dict[str, Any]


def read_rows(path: Path) -> list[Row]:
    rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    for row in rows:
        mentioned = [mention.category for mention in find_objects(row["caption"])]
        # The files carry no reference captions, so our ground truth cannot be rebuilt from them.
        row["ours"] = {"mentioned": mentioned, "gt": row["original"]["gt"]}
    return rows


def percent(part: int, whole: int) -> str:
    return f"{100 * part / whole:.1f}" if whole else "n/a"


def agreement(rows: list[Row]) -> list[object]:
    """Our match with the references, on captions where they match each other by the same measure."""
    cells: list[object] = []
    for view in (set, list):
        readings = [
            [view(row[name]["mentioned"]) for name in ("original", "wordnet", "ours")] for row in rows
        ]
        matches = [ours == original for original, wordnet, ours in readings if original == wordnet]
        cells.append(f"{sum(matches)}/{len(matches)} = {percent(sum(matches), len(matches))}%")
    return cells


def totals(rows: list[Row], scorer: str) -> list[object]:
    readings = [(row[scorer]["mentioned"], set(row[scorer]["gt"])) for row in rows]
    false = [[category for category in mentioned if category not in truth] for mentioned, truth in readings]
    mentions, hallucinated = sum(len(mentioned) for mentioned, _ in readings), sum(map(len, false))
    distinct = sum(len(set(mentioned)) for mentioned, _ in readings)
    distinct_false = sum(len(set(categories)) for categories in false)
    return [
        mentions,
        hallucinated,
        percent(sum(map(bool, false)), len(rows)),
        percent(hallucinated, mentions),
        percent(distinct_false, distinct),
        percent(distinct - distinct_false, sum(len(truth) for _, truth in readings)),
    ]


def print_table(header: list[str], lines: list[list[object]]) -> None:
    table: list[Sequence[object]] = [header, ["---"] * len(header), *lines]
    for cells in table:
        print("| " + " | ".join(map(str, cells)) + " |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data_dir", type=Path)
    folder = parser.parse_args().data_dir / "chair" / "oracle"
    files = {path.stem: read_rows(path) for path in sorted(folder.glob("*.jsonl"))}
    if not files:
        parser.error(f"{folder} has no .jsonl files")

    pooled = [row for rows in files.values() for row in rows]
    print_table(
        ["File", "Same set of categories", "Same list of mentions"],
        [[name, *agreement(rows)] for name, rows in (files | {"pooled": pooled}).items()],
    )
    print("\nEach reference uses its own ground truth; ours uses that of `original`. Rates are in percent.\n")
    print_table(
        ["File", "Scorer", "Mentions", "Hallucinated", "CHAIRs", "CHAIRi", "Once per caption", "Recall"],
        [
            [name, scorer, *totals(rows, scorer)]
            for name, rows in files.items()
            for scorer in ("ours", "original", "wordnet")
        ],
    )


if __name__ == "__main__":
    main()
