"""`reliability-suite init`, in a repository that has tests and a `--model` option of its own."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from tests.support import always_reply


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def repository(command):
    Path("pyproject.toml").write_text('[project]\nname = "theirs"\n')
    Path("conftest.py").write_text('SIZE = 3\ndef pytest_addoption(parser): parser.addoption("--model")\n')
    Path("tests").mkdir()
    Path("tests/test_language.py").write_text(  # the name of one of ours
        "from conftest import SIZE\n"
        "def test_theirs(pytestconfig): assert pytestconfig.getoption('--model') == 'theirs'\n"
    )
    assert command("init").code == 0


@pytest.mark.parametrize("paths", [[], ["."], ["tests"], ["--ignore", "suites"]])
def test_their_tests_still_pass(repository, python, paths):
    run = python("pytest", "-q", "--model=theirs", *paths)
    assert run.code == 0, run.output
    assert "1 passed in" in run.output


@pytest.mark.slow
def test_the_gate_runs_beside_them_and_catches_a_worse_checkpoint(
    repository, project, python, command, checkpoint
):
    project()
    first = python("pytest", "suites/", f"--model={checkpoint}", "--out=out", "-k", "pope")
    assert first.code == 0, first.output
    assert command("pin", "out").code == 0
    always_reply(checkpoint, "Yes")
    options = f"--model={checkpoint}", "--baseline=reliability-baseline.json", "--out=out", "-k", "pope"
    worse = python("pytest", "suites/", *options)
    assert worse.code == 1, worse.output
    assert "pope.random.yes_bias" in worse.gates("fail")


@pytest.mark.parametrize(
    "words", [["suites/", "--model", "tests"], ["tests", "suites/test_pope.py", "--model=theirs"]]
)
def test_naming_the_suites_without_their_ini_is_never_green(repository, python, words):
    run = python("pytest", *words)
    assert run.code == 4
    assert "--model=PATH" in run.output


@pytest.mark.slow
def test_a_setting_after_a_space_is_not_taken_for_a_path(repository, python):
    for words in (["suites/", "--set", "sed=tests"], ["--set", "sed=tests", "suites/"]):
        run = python("pytest", *words)
        assert (run.code, "--set: unknown key 'sed'" in run.output) == (4, True), run.output
    assert python("pytest", "--set", "seed=3").code == 4


def test_nor_is_listing_them_in_testpaths(repository, python):
    Path("pytest.ini").write_text("[pytest]\ntestpaths = tests suites\n")
    assert python("pytest", "--model=theirs").code == 4


def test_the_demo_never_stands_in_after_init(repository, python):
    run = python("pytest", "suites/")
    assert run.code == 4
    assert "pass --model" in run.output


def test_it_overwrites_nothing_and_adds_what_is_missing(repository, command):
    Path("suites/test_pope.py").write_text("# edited")
    Path("reliability.toml").write_text("seed = 1")
    Path("suites/test_mme.py").unlink()
    before = contents()
    assert command("init", "--github").code == 0
    after = contents()
    assert after.items() >= before.items()
    assert after.keys() - before.keys() == {
        Path("suites/test_mme.py"),
        Path(".github/workflows/reliability.yml"),
    }


def test_settings_in_pyproject_are_not_hidden_by_a_new_file(command):
    Path("pyproject.toml").write_text("[tool.reliability]\nseed = 5\n")
    assert "kept  pyproject.toml" in command("init").output
    assert load_settings(Options())[0].seed == 5
    assert "set data.root there" in command("init", "--data=elsewhere").output


def test_a_suites_folder_of_their_own_is_left_alone(command):
    Path("suites").mkdir()
    Path("suites/test_theirs.py").touch()
    before = contents()
    refused = command("init")
    assert (refused.code, contents()) == (2, before)
    assert "--suites=NAME" in refused.output
    assert command("init", "--suites=../outside").code == 2
    assert command("init", "--suites=gates", "--github").code == 0
    assert "pytest gates/" in Path(".github/workflows/reliability.yml").read_text()


def test_the_data_folder_is_found_from_the_settings(command, monkeypatch):
    data = Path(shutil.copytree(demo.CONFIG.parent / "data/pope", 'my "données"/pope')).resolve()
    Path("repository").mkdir()
    assert command("init", "repository", f"--data={data.parent.name}").code == 0
    monkeypatch.chdir("repository/suites")
    assert load_settings(Options())[0].data.pope.resolve() == data


def test_a_link_to_the_data_stays_a_link(command):
    Path("data").symlink_to(demo.CONFIG.parent / "data")
    command("init", "--data=data")
    assert tomllib.loads(Path("reliability.toml").read_text())["data"] == {"root": "data"}


def test_every_commented_setting_can_be_turned_on(command):
    command("init")
    config = Path("reliability.toml")
    heading, rest = config.read_text().split("\n\n", 1)
    config.write_text(re.sub(r"(?m)^# ", "", rest))
    settings, _ = load_settings(Options())
    assert settings.data.coco == Path("/datasets/coco")
    assert settings.data.gqa == Path("~/.cache/reliability-suite/data/gqa").expanduser()
    assert settings.checklist["own.signs.accuracy"].limit.min == 0.9
    assert not tomllib.loads(heading)
