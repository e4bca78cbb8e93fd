"""A finished run in --out is moved aside, whatever writes there next."""

import errno
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.errors import SettingsError
from reliability_suite.evaluation import evaluate
from reliability_suite.results import read_results

FILES = ("report.html", "results.json", "summary.md")


def contents(folder):
    return [Path(folder, name).read_bytes() for name in FILES]


@pytest.fixture
def finished(project, run_suites):
    assert run_suites("-kchair", "--limit=4").code in (0, 1)
    return contents("out")


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "--suite-config=absent.toml", "--capture=sys"),
        ("run", f"--model={demo.CHECKPOINT}", "-kchair", "--limit=2", "--capture=sys"),
        ("score", "chair", "absent.jsonl"),
        ("report", "absent"),
    ],
)
def test_a_command_keeps_it_and_says_where(finished, command, arguments):
    outcome = command(*arguments, "--out=out")
    (kept,) = Path("out/earlier").iterdir()
    assert contents(kept) == finished != contents("out")
    assert f"is kept as {kept}/results.json" in outcome.output
    assert command("pin", kept).code == 0


def test_evaluate_keeps_it_and_errors_do_not_pile_up(finished):
    for _ in range(2):
        with pytest.raises(SettingsError):
            evaluate(demo.CHECKPOINT, out="out", suite_config="absent.toml")
    assert [contents(one) for one in Path("out/earlier").iterdir()] == [finished]
    assert read_results(Path("out")).verdict == "error"


@pytest.mark.parametrize("content", ['{"verdict": "pass", "sect', '{"format": 2}', "[1]"])
def test_a_file_that_is_damaged_or_not_ours_is_kept_too(command, content):
    for _ in range(2):
        Path("out").mkdir(exist_ok=True)
        Path("out/results.json").write_text(content)
        command("report", "absent", "--out=out")
    assert [path.read_text() for path in Path("out/earlier").glob("*/results.json")] == [content] * 2


def test_with_no_room_for_a_folder_it_is_renamed(finished, command, monkeypatch):
    mkdir = Path.mkdir

    def full(path, *arguments, **options):
        if not path.exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        mkdir(path, *arguments, **options)

    monkeypatch.setattr(Path, "mkdir", full)
    assert command("report", "absent", "--out=out").results["verdict"] == "error"
    assert [path.read_bytes() for path in sorted(Path("out").glob("earlier-*"))] == finished
