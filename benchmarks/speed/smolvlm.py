"""POPE with SmolVLM-256M on real photographs: us against lmms-eval, start-up excluded."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.findings import Finding, OutputsDifferError
from benchmarks.speed.smolvlm_job import OUTCOME, QUESTIONS, Outcome
from reliability_suite.dimensions.pope.questions import SPLITS, question_file, read_questions

TARGET = 8
PEER_BATCH_SIZE = 4  # the fastest of those tried; see docs/validation.md
_ROOT = Path(__file__).parents[2]


def findings(data: Path | None, lmms_eval_python: Path | None) -> Iterator[Finding]:
    finding = partial(Finding, "POPE, SmolVLM-256M, three splits", target=f"{TARGET}x")
    if data is None or lmms_eval_python is None:
        reason = "not measured: it needs real photographs and lmms-eval's Python (docs/validation.md)"
        yield finding("lmms-eval", reason, met=None)
        return

    questions = pope_questions(data)
    theirs = run(lmms_eval_python, "smolvlm_peer", questions, str(PEER_BATCH_SIZE))
    ours = run(Path(sys.executable), "smolvlm_ours", questions)
    check_agreement(ours, theirs)
    # The lower one, so that other work on the machine during their turn cannot flatter us.
    ratio = min(theirs.seconds / ours.seconds, theirs.cpu_seconds / ours.cpu_seconds)
    distinct = len({(row["image"], row["question"]) for row in questions})
    detail = (
        f"{len(questions)} questions, {distinct} distinct, same replies, threads: {torch.get_num_threads()}; "
        f"ours {_cost(ours)}; lmms-eval {_cost(theirs)}"
    )
    yield finding(f"lmms-eval {theirs.version}", f"{ratio:.1f}x", met=ratio >= TARGET, detail=detail)


def pope_questions(data: Path) -> list[dict[str, Any]]:
    return [
        {
            "question_id": question.question_id,
            "image": str((data / "coco" / "val2014" / question.image).resolve(strict=True)),
            "question": question.text,
            "answer": question.label,
        }
        for split in SPLITS
        for question in read_questions(question_file(data / "pope" / "with_images", split))
    ]


def run(python: Path, side: str, questions: list[dict[str, Any]], *arguments: str) -> Outcome:
    with tempfile.TemporaryDirectory() as scratch:
        folder, threads = Path(scratch), str(torch.get_num_threads())
        (folder / QUESTIONS).write_text(json.dumps(questions))
        settings = {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads, "HF_DATASETS_CACHE": scratch}
        # Not resolve(): a virtual environment's Python is a link to one that lacks its packages.
        command = [python.absolute(), "-m", f"benchmarks.speed.{side}", scratch, *arguments]
        done = subprocess.run(command, cwd=_ROOT, env=os.environ | settings, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{side} failed under {python}:\n{done.stderr[-3000:]}")
        return Outcome(**json.loads((folder / OUTCOME).read_text()))


def check_agreement(ours: Outcome, theirs: Outcome) -> None:
    if ours.prompts != theirs.prompts:
        raise OutputsDifferError("lmms-eval did not ask the same questions in the same words")
    for prompt, our_reply, their_reply in zip(ours.prompts, ours.replies, theirs.replies, strict=True):
        if our_reply != their_reply.strip():  # a trace's text has no space at its ends
            raise OutputsDifferError(f"to {prompt!r} we reply {our_reply!r}, and lmms-eval {their_reply!r}")


def _cost(outcome: Outcome) -> str:
    peak = f"{outcome.peak_bytes / 1e9:.2f} GB" if outcome.peak_bytes else "not measured"
    return (
        f"{outcome.seconds:.1f} s ({outcome.cpu_seconds:.1f} of CPU), "
        f"peak memory {peak}, {outcome.encodings} image encodings"
    )
