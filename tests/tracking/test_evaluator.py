"""One evaluator, planned once and run on many models."""

from pathlib import Path

import pytest

from reliability_suite import Evaluator, evaluate
from reliability_suite.common import demo
from reliability_suite.config import parse_settings
from reliability_suite.dimensions.pope.probe import Pope
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.results import read_results
from tests.tracking.answering import eager, mute, write_data


def test_it_reads_the_data_once_and_no_run_leaks_into_another(monkeypatch):
    write_data()
    alone = [
        evaluate(eager(images), out=f"alone-{images}", baseline=(images and "alone-0") or None)
        for images in (0, 60)
    ]
    reads, cases = [], Pope.cases
    monkeypatch.setattr(Pope, "cases", lambda *arguments: reads.append(1) or cases(*arguments))
    evaluator = Evaluator(baseline="alone-0")
    runs = [evaluator.run(model, step=step) for step, model in enumerate([eager(60), mute(), eager(0)])]
    assert len(reads) == 1
    assert [(run.step, run.verdict) for run in runs] == [(0, "fail"), (1, "fail"), (2, "pass")]
    assert (runs[0].metrics, runs[0].gates) == (alone[1].metrics, alone[1].gates)
    assert runs[2].metrics == alone[0].metrics


def test_it_can_be_quiet_choose_gates_and_take_a_store(capfd):
    evaluator = Evaluator(suite_config=demo.CONFIG, gates="pope.random.*", store="kept", limit=12, quiet=True)
    first, second = (evaluator.run(demo.CHECKPOINT, out=out) for out in ("first", "second"))
    assert capfd.readouterr() == ("", "")
    assert (list(first.sections), first.complete) == (["pope.random"], False)
    assert (first.counts.generated, second.counts.generated) == (first.counts.requests, 0)
    assert any(Path("kept").rglob("*.jsonl"))


def test_each_checkpoint_is_recorded_with_its_own_path_and_step(checkpoint):
    write_data()
    evaluator = Evaluator(limit=4, overrides={"pope.decoding.length": 2})
    for step in (100, 200):
        checkpoint = checkpoint.rename(f"checkpoint-{step}")
        results = evaluator.run(checkpoint, out="out")
        assert (results.step, results.settings["model"]["path"]) == (step, f"checkpoint-{step}")
        assert results.sections["pope.random"].decoding.length == 2


def test_nothing_chosen_is_never_a_pass():
    write_data()
    with pytest.raises(SettingsError, match="matches no gate that is on"):
        Evaluator(gates=["pope.random.*", "chair.*"])
    assert Evaluator(gates=[]).run(eager(0)).verdict == "error"


def test_an_error_leaves_no_earlier_pass_and_spares_the_baseline():
    write_data()
    assert evaluate(eager(0), out="out").verdict == "pass"
    with pytest.raises(SettingsError, match="would overwrite"):
        Evaluator(baseline="out").run(eager(0), out="out")
    with pytest.raises(SettingsError, match="step is -1"):
        Evaluator().run(eager(0), out="out", step=-1)
    assert read_results(Path("out")).verdict == "error"


def test_an_option_is_never_ignored():
    with pytest.raises(SettingsError, match="data cannot apply"):
        Evaluator(parse_settings({}), data="data")


def test_the_settings_model_never_stands_in_for_a_missing_one():
    with pytest.raises(ModelError, match="NoneType"):
        Evaluator(suite_config=demo.CONFIG, gates="pope.random.*", limit=4).run(None)
