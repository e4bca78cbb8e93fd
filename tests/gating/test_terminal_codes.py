"""A path or a name that holds a terminal code is shown as text, wherever it is printed."""

import shutil
from pathlib import Path

import pytest

from reliability_suite.common import demo

CODE = "x\x1b[2J"
RUN = ("run", "--capture=sys", "-kchair", "--limit=2")
MODEL = f"--model={demo.CHECKPOINT}"


def assert_shown_as_text(outcome):
    assert "\x1b[2J" not in outcome.output
    assert "x\\x1b[2J" in outcome.output


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            (*RUN, MODEL, f"--{name}={CODE}")
            for name in ("baseline", "suite-config", "data", "base", "steering")
        ),
        (*RUN, f"--model={CODE}", "-rE"),
        (*RUN, MODEL, f"--{CODE}"),
        (*RUN, MODEL, f"--out=objects.txt/{CODE}"),
        ("score", "chair", CODE),
        ("store", "list", f"--store={CODE}"),
        ("pin", "out", f"--{CODE}"),
        ("pin", "out", CODE),
        (CODE,),
    ],
)
def test_in_an_error(project, command, arguments):
    outcome = command(*arguments)
    assert outcome.code >= 2
    assert_shown_as_text(outcome)


def test_in_the_lines_of_a_run_and_of_the_commands_that_read_it(project, command):
    shutil.copytree(demo.CHECKPOINT, f"{CODE}-model")
    Path("reliability.toml").rename(f"{CODE}.toml")
    named = (f"--model={CODE}-model", f"--suite-config={CODE}.toml", f"--store={CODE}-store")
    for arguments in (
        (*RUN, *named, f"--out={CODE}"),
        (*RUN, *named, f"--baseline={CODE}", "--out=next"),
        (*RUN, *named, f"--out={CODE}"),
        ("generate", *named, "--limit=2"),
        ("compare", CODE, "next", f"--out={CODE}-page"),
        ("history", CODE, "next", f"--out={CODE}-page"),
        ("pin", CODE),
        ("store", "list", named[2]),
    ):
        outcome = command(*arguments)
        assert outcome.code in (0, 1), outcome.output
        assert_shown_as_text(outcome)
    assert not any("\x1b" in path.read_text() for path in Path(f"{CODE}-page").glob("*.csv"))
