"""The pinned baseline: small, readable in a diff, without local paths, and still scored again."""

import base64
import difflib
import json
import lzma
from pathlib import Path

import pytest

from benchmarks.baseline_size import SHAPES, Release
from reliability_suite import Evaluator
from reliability_suite.common import demo
from reliability_suite.config import stored_settings
from reliability_suite.errors import DataError
from reliability_suite.results import read_results
from reliability_suite.tracking.pinning import baseline_text
from reliability_suite.tracking.rescoring import RescoredRun
from tests.support import REPOSITORY
from tests.tracking.answering import configure, eager, gate, write_data

FILE = Path("baseline.json")


def pinned(results):
    FILE.write_text(baseline_text(results, "the run"))
    return FILE.read_text()


def unpacked(text):
    return lzma.decompress(base64.b64decode(json.loads(text)["packed"])).decode()


def rescored(results):
    run = RescoredRun("a run", results, stored_settings(results.settings, "a run").scorers)
    return {
        name: metric and metric.model_dump(exclude={"worst"})
        for name in results.metrics
        for metric in [run.own(name)]
    }


@pytest.mark.parametrize("profile", ["smoke", pytest.param("release", marks=pytest.mark.slow)])
def test_the_demos_is_small_has_no_local_path_and_gives_the_same_metrics(profile, tmp_path):
    results = Evaluator(suite_config=demo.CONFIG, profile=profile, store=tmp_path / "traces").run(
        demo.CHECKPOINT
    )
    text = pinned(results)
    assert len(text) < 300_000
    assert not [path for path in (REPOSITORY, tmp_path) if str(path) in text + unpacked(text)]
    assert rescored(read_results(FILE)) == rescored(results)
    assert pinned(read_results(FILE)) == text


def test_pinning_again_changes_a_line_for_each_metric_that_moved():
    write_data()
    old, new = (pinned(gate(eager(images))).splitlines() for images in (0, 6))
    added = [line for line in difflib.unified_diff(old, new, n=0) if line.startswith("+ ")]
    assert len(added) <= 9
    assert any(line.startswith('+    "pope.random.accuracy": {"value": 0.98, "low": ') for line in added)
    assert added[-1].startswith('+  "packed": ')


def test_its_replies_are_read_by_todays_rules(monkeypatch):
    write_data()
    pinned(gate(eager(0)))
    monkeypatch.setattr("reliability_suite.dimensions.pope.probe.parse_yes_no", lambda *_: "yes")
    assert rescored(read_results(FILE))["pope.random.yes_rate"]["value"] == 1


def test_a_prompt_that_starts_with_a_slash_is_no_path():
    write_data()
    configure('pope.prompt = "/brief/ {question}"')
    pinned(gate(eager(0), "base"))
    assert read_results(FILE).settings["pope"]["prompt"] == "/brief/ {question}"
    assert gate(eager(0), baseline=FILE).baseline.shared == {"pope.random": 300}


def test_no_name_of_a_probe_lets_a_path_through(tmp_path):
    write_data()
    results = gate(eager(0))
    results.settings["own"] = {
        name: {"questions": str(tmp_path / "q.jsonl")} for name in ("prompts", "prompt")
    }
    assert str(tmp_path) not in unpacked(pinned(results))


def test_it_survives_windows_line_ends_and_a_formatter():
    write_data()
    content = json.loads(pinned(results := gate(eager(0))))
    FILE.write_bytes(json.dumps(content, indent=4, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_results(FILE).metrics == results.metrics


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file["metrics"]["pope.random.f1"].update(value=0.5), "was edited or merged"),
        (lambda file: file.update(packed=file["packed"][:-400]), "is cut short"),
        (lambda file: file.update(packed=file["packed"][:400] + "AAAA" + file["packed"][404:]), "is damaged"),
        (lambda file: file.pop("packed"), "is damaged"),
        (lambda file: file.update(packed=base64.b64encode(lzma.compress(b"[]")).decode()), "is damaged"),
    ],
)
def test_damage_is_refused(change, message):
    write_data()
    change(content := json.loads(pinned(gate(eager(0)))))
    FILE.write_text(json.dumps(content))
    with pytest.raises(DataError, match=message):
        read_results(FILE)


@pytest.mark.slow
def test_a_release_of_the_bulkiest_family_fits_in_2_mb(real_data):
    results = Release(real_data, SHAPES["DiffusionGemma"]).results()
    assert len(results.sections["dynahall"].items[0].margins) == 48
    assert len(pinned(results)) <= 2_000_000
