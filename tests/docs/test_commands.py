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
    r"make gpu-check": "it needs a GPU; CI rehearses it",
    r"pytest .*object_count": "it needs the example installed; tests/dimensions/test_registry.py runs it",
    r"python examples/block_diffusion/|.* --model=converted/": (
        "it trains for 25 minutes, or needs the result; tests/examples runs it on a tiny model"
    ),
    r"make test": "it runs these tests",
    r"make faults|python -m fixtures\.faults": "it takes 15 minutes; tests/faults runs its parts",
    r".*python -m benchmarks\.speed": "it takes 30 minutes",
    r"python -m tests\.report\.release_size": "it is a benchmark; tests/report runs its parts",
    r".*--model=http": "it needs a server; tests/serving runs these commands against its own",
    r"accelerate launch|srun ": "it needs GPUs; tests/sharing launches two processes on CPUs",
}
# These commands must exit with 1, and name this gate as failed. Every other command must exit with 0.
FAILING = {
    r"report .*stricter\.toml": "chair.recall",
    r"score pope answers\.jsonl": "pope.random.yes_bias",  # every answer is yes
    r"score chair captions\.jsonl": "chair.object_rate",  # the caption names an absent object
}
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
    assert request.getfixturevalue("command")("run", "--out=path/to/run", "--capture=sys").code == 0
    Path("stricter.toml").write_text('[gates]\n"chair.recall" = { min = 0.99 }')


def trainer_checkpoints(request):
    for step in (1000, 2000):
        shutil.copytree(demo.CHECKPOINT, f"checkpoints/checkpoint-{step}")


def over_affirming_model(request):
    shutil.rmtree("path/to/ckpt")
    fine_tune(Path("path/to/ckpt"))
    config = Path("reliability.toml")
    config.write_text(config.read_text().replace("size = 32", "size = 960"))


def checkout(request):
    Path("fixtures").symlink_to(REPOSITORY / "fixtures")
    # The demo's settings use the default store. Linked to the shared one, two pages' studies decode once.
    store = request.getfixturevalue("small_data").parent / "traces"
    store.mkdir(exist_ok=True)
    Path("reports/.traces").symlink_to(store)


def complete_run(request):
    """No dimension may be smaller than in a smoke run."""
    config = Path("reliability.toml")
    off = "".join(f'\n"{name}.*" = "off"' for name in ("pope", "demographics", "length_bias", "dynahall"))
    lines = [line for line in config.read_text().splitlines() if not line.startswith('"pope.')]
    config.write_text("\n".join(lines).replace("images = 12", "images = 20") + off)


# Each is called before the first command of a page that matches its pattern.
PREPARATIONS = {
    r"=block_adapter": lambda request: request.getfixturevalue("block_adapter"),
    r"answers\.jsonl": answer_files,
    r"records\.jsonl": parity_records,
    r"--require-complete": complete_run,
    r"path/to/run": finished_run,
    r"steer --model=path/to/ckpt": over_affirming_model,
    r"fixtures\.training": checkout,
    r"checkpoint-1000": trainer_checkpoints,
}


def check_exit_code(line, outcome):
    gate = next((gate for pattern, gate in FAILING.items() if re.search(pattern, line)), None)
    assert outcome.code == (1 if gate else 0), f"{line}\n{outcome.output}"
    if gate:
        assert re.search(rf"(?m)^FAIL\b.* {re.escape(gate)} ", outcome.output), f"{line}\n{outcome.output}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in pages_with("sh") if any(map(is_run, lines_of(page)))])
def test_a_pages_commands_work(page, repository, command, run_pytest, request, tmp_path, monkeypatch):
    pending = dict(PREPARATIONS)
    monkeypatch.setattr(sys, "stdin", io.StringIO())
    caught, variables = tmp_path / "caught", ""
    environment = os.environ | {
        "CAUGHT": str(caught),
        "GITHUB_STEP_SUMMARY": "summary",
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
    }
    for line in filter(is_run, lines_of(page)):
        for pattern in [pattern for pattern in pending if re.search(pattern, line)]:
            pending.pop(pattern)(request)
        caught.unlink(missing_ok=True)
        shell = subprocess.run(
            ["bash", "-ec", CATCH + variables + line], env=environment, capture_output=True
        )
        assert shell.returncode == 0, (line, shell.stderr)
        if caught.exists():
            program, *words = caught.read_text().split("\0")[:-1]
            capture = ["--capture=sys"] * (words[0] == "run")
            check_exit_code(line, run_pytest(*words) if program == "pytest" else command(*words, *capture))
        elif re.match(r"\w+=", line):
            variables += f"{line}\n"


@pytest.mark.parametrize("pattern", [*NOT_RUN, *FAILING, *PREPARATIONS])
def test_every_pattern_is_still_needed(pattern):
    assert any(re.search(pattern, line) for page in pages_with("sh") for line in lines_of(page))
