"""A dimension that another package adds: examples/object_count."""

import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from reliability_suite import evaluate
from reliability_suite.config.settings import settings_schema
from reliability_suite.dimensions import ENTRY_POINTS, registry
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.results import read_results
from tests.dimensions.conftest import DIMENSIONS
from tests.dimensions.scripted import Scripted, write_image
from tests.support import REPOSITORY, write_rows

EXAMPLE = REPOSITORY / "examples" / "object_count"
BASELINE = "--baseline=reliability-baseline.json"


def right():
    return Scripted(lambda number, _: f"There are {number % 5}.")


def slipping():
    """It is wrong on 15%, which the limit allows."""
    return Scripted(lambda number, _: str(number % 5 + (number < 18)))


def mute():
    return Scripted(lambda *_: "Many.")


def forget():
    sys.modules.pop("object_count", None)
    registry.cache_clear()
    settings_schema.cache_clear()


@pytest.fixture
def install(monkeypatch):
    """Lay the example out as pip does, with changes to its source."""

    def installed(old="", new=""):
        source = (EXAMPLE / "object_count.py").read_text()
        assert old in source
        entries = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
        (info := Path("site/object_count-1.0.dist-info")).mkdir(parents=True)
        (info / "METADATA").write_text("Name: object_count\nVersion: 1.0\n")
        lines = (f"{name} = {place}" for name, place in entries[ENTRY_POINTS].items())
        (info / "entry_points.txt").write_text("\n".join([f"[{ENTRY_POINTS}]", *lines]))
        Path("site/object_count.py").write_text(source.replace(old, new))
        monkeypatch.syspath_prepend(Path("site").resolve())
        forget()

    for number in range(120):
        write_image(Path(f"{number}.png"), number)
    rows = [{"image": f"{n}.png", "prompt": "How many?", "count": n % 5} for n in range(120)]
    write_rows(Path("counts.jsonl"), rows)
    off = "".join(f'"{name}.*" = "off"\n' for name in DIMENSIONS)
    Path("reliability.toml").write_text(f'[object_count]\nquestions = "counts.jsonl"\n[gates]\n{off}')
    yield installed
    forget()


def test_it_is_gated_reported_pinned_and_compared(install, run_suites, command):
    install()
    assert len((EXAMPLE / "object_count.py").read_text().splitlines()) < 80
    good = run_suites("--require-complete", model=f"{__name__}:right")
    assert (good.code, good.gates("pass")) == (0, {"object_count.accuracy", "object_count.invalid_rate"})
    assert "Counts that are right" in Path("out/report.html").read_text()
    assert type(read_results(Path("out")).sections["object_count"].items[0]).__name__ == "CountItem"
    assert command("pin", "out").code == 0

    assert run_suites(model=f"{__name__}:slipping").code == 0
    worse = run_suites(BASELINE, model=f"{__name__}:slipping")
    assert (worse.code, worse.gates("fail")) == (1, {"object_count.accuracy"})
    assert "there are" in Path("out/report.html").read_text()
    assert "Of 2 gates, 1 regressed" in command("compare", "reliability-baseline.json", "out").output


def test_unreadable_replies_fail_even_against_themselves(install):
    install()
    evaluate(mute(), out="base")
    assert evaluate(mute(), out="out", baseline="base").gates["object_count.invalid_rate"].status == "fail"


def test_a_baseline_does_not_lose_its_gates_with_the_package(install):
    install()
    evaluate(right(), out="base")
    shutil.rmtree("site")
    forget()
    with pytest.raises(DataError, match="no installed package has the dimension of object_count"):
        read_results(Path("base"))
    with pytest.raises(SettingsError, match="unknown key 'object_count'"):
        evaluate(right())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "import re",
            "import absent",
            "loading the dimension object_count:DIMENSION raised ModuleNotFoundError",
        ),
        ("DIMENSION = probes.Dimension(", "DIMENSION = dict(", "is not a Dimension"),
        ('name="object_count"', 'name="pope"', "that no other dimension has"),
        ('name="object_count"', 'name="gates"', "cannot be named 'gates'"),
        (
            '= "object_count", "Object count"',
            '= "pope.mine", "Object count"',
            "name it object_count or object_count.NAME",
        ),
        ("id=str(number)", 'id="1"', "two cases of object_count have the same id"),
        ("[: sample.limit]", "[:0]", "object_count has no case to ask"),
    ],
)
def test_a_faulty_package_is_one_clear_error(install, old, new, message):
    install(old, new)
    with pytest.raises((SettingsError, DataError), match=re.escape(message)):
        evaluate(right())


def test_a_dimension_keeps_to_its_folder():
    sources = [
        path for folder in ("reliability_suite", "suites") for path in (REPOSITORY / folder).rglob("*")
    ]
    naming = {
        path.relative_to(REPOSITORY).as_posix()
        for path in sources
        if path.is_file() and not {"mme", "__pycache__"} & set(path.parts)
        if re.search(rb"(?i)(?<![a-z])mme(?![a-z])", path.read_bytes())
    }
    assert naming == {"reliability_suite/dimensions/__init__.py", "suites/test_mme.py"}
