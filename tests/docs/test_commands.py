"""Every command in the manual is run, page by page and in order, or is listed here with the reason."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fixtures.training.over_affirming import fine_tune
from reliability_suite.common import demo
from tests.docs.manual import blocks, pages_with
from tests.support import CONFORMANCE, REPOSITORY, read_rows, write_rows

NOT_RUN = {
    r"(\S+/)?(pip|uv) |python3? -m (venv|build)": "it installs; `make check-wheel` does the like",
    r"make faults|python -m fixtures\.faults": "it takes 15 minutes; tests/faults runs its parts",
    r".*python -m benchmarks\.speed": "it takes 30 minutes",
    r"python -m tests\.report\.release_size": "it is a benchmark; tests/report runs its parts",
    r"accelerate launch|srun ": "it needs GPUs; tests/sharing launches two processes on CPUs",
}
GATING = {"run", "score", "report"}  # these, and pytest, exit with 1 for a failed gate
# The shell expands the words. Our own programs then run in this process, which has torch loaded.
CATCH = """
pytest() { printf '%s\\0' pytest "$@" > "$CAUGHT"; }
reliability-suite() { printf '%s\\0' reliability-suite "$@" > "$CAUGHT"; }
"""


def lines_of(page):
    text = "".join(blocks(page, "sh")).replace("\\\n", " ")
    return [line for line in text.splitlines() if line.strip()]


def is_run(line):
    return not any(re.match(pattern, line) for pattern in NOT_RUN)


def answer_files(request):
    questions = read_rows(Path("path/to/data/pope/coco_pope_random.json"))
    write_rows(
        Path("answers.jsonl"), [{"question_id": row["question_id"], "text": "Yes"} for row in questions]
    )
    write_rows(Path("captions.jsonl"), [{"image_id": 1, "caption": "A red star."}])


def parity_records(request):
    shutil.rmtree("path/to/ckpt")
    shutil.copytree(request.getfixturevalue("tiny")("dream-vl"), "path/to/ckpt")
    shutil.copytree(CONFORMANCE / "dream-vl", ".", dirs_exist_ok=True)
    Path("cases.json").rename("records.jsonl")


def finished_run(request):
    request.getfixturevalue("command")("run", "--out=path/to/run", "--capture=sys")
    Path("stricter.toml").write_text('[gates]\n"chair.recall" = { min = 0.99 }')


def training_run(request):
    for step in (1000, 2000):
        shutil.copytree(demo.CHECKPOINT, f"out/checkpoint-{step}")


def over_affirming_model(request):
    Path("fixtures").symlink_to(REPOSITORY / "fixtures")
    shutil.rmtree("path/to/ckpt")
    fine_tune(Path("path/to/ckpt"))
    config = Path("reliability.toml")
    # With the usual store, the page's second study reuses the traces of its first.
    config.write_text(re.sub("^store.*", "", config.read_text()).replace("size = 32", "size = 960"))


def complete_run(request):
    """No dimension may be smaller than in a smoke run."""
    config = Path("reliability.toml")
    off = "".join(f'\n"{name}.*" = "off"' for name in ("pope", "demographics", "length_bias", "dynahall"))
    lines = [line for line in config.read_text().splitlines() if not line.startswith('"pope.')]
    config.write_text("\n".join(lines).replace("images = 12", "images = 20") + off)


PREPARATIONS = {
    "docs/adapters.md": lambda request: request.getfixturevalue("block_adapter"),
    "docs/commands.md": answer_files,
    "docs/first-contact.md": parity_records,
    "docs/gating.md": complete_run,
    "docs/report.md": finished_run,
    "docs/scaling.md": complete_run,
    "docs/steering.md": over_affirming_model,
    "docs/tracking.md": training_run,
}


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in pages_with("sh") if any(map(is_run, lines_of(page)))])
def test_a_pages_commands_work(page, repository, command, run_pytest, request, tmp_path, monkeypatch):
    if page in PREPARATIONS:
        PREPARATIONS[page](request)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    caught, variables = tmp_path / "caught", ""
    environment = os.environ | {
        "CAUGHT": str(caught),
        "GITHUB_STEP_SUMMARY": "summary",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    for line in filter(is_run, lines_of(page)):
        caught.unlink(missing_ok=True)
        shell = subprocess.run(
            ["bash", "-ec", CATCH + variables + line], env=environment, capture_output=True
        )
        assert shell.returncode == 0, (line, shell.stderr)
        if caught.exists():
            program, *words = caught.read_text().split("\0")[:-1]
            capture = ["--capture=sys"] * (words[0] == "run")
            done = run_pytest(*words) if program == "pytest" else command(*words, *capture)
            allowed = (0, 1) if program == "pytest" or words[0] in GATING else (0,)
            assert done.code in allowed, f"{line}\n{done.output}"
        elif re.match(r"\w+=", line):
            variables += f"{line}\n"


@pytest.mark.parametrize("pattern", NOT_RUN)
def test_every_excuse_is_still_needed(pattern):
    assert any(re.match(pattern, line) for page in pages_with("sh") for line in lines_of(page))
