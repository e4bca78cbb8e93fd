"""Faults through the real suite, on a few of its gates."""

from pathlib import Path

import pytest

from fixtures.faults import matrix
from fixtures.faults.catalogue import FAULTS
from fixtures.faults.commands import CommandError, Commands, fault_settings
from reliability_suite.results import read_results


@pytest.mark.slow
def test_a_trained_yes_bias_is_caught(capsys):
    assert matrix.main(["yes-bias", "-k", "pope and yes_bias", "--out=out"]) == 0, capsys.readouterr().out
    sound, eager = (read_results(Path("out", name, "alone")) for name in ("sound", "yes-bias"))
    assert sound.model.checkpoint_hash != eager.model.checkpoint_hash
    assert (sound.verdict, eager.gates["pope.popular.yes_bias"].status) == ("pass", "fail")


@pytest.mark.slow
def test_a_run_that_errors_is_not_a_catch_and_leaves_no_earlier_results(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "stale.json").touch()
    with pytest.raises(CommandError, match=r"exit code 4; see .*run\.log"):
        Commands(tmp_path / "store", "pope").suite("", tmp_path / "run")
    assert "--model" in (tmp_path / "run.log").read_text()
    assert not (tmp_path / "run" / "stale.json").exists()


def test_every_fault_is_meant_for_a_gate_of_the_demo():
    gates = fault_settings().active_gates
    assert [name for name, fault in FAULTS.items() if not any(map(fault.is_meant_for, gates))] == []


def test_an_unknown_fault_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        matrix.main(["yes_bias"])
    assert "choose from yes-bias, no-bias" in capsys.readouterr().err
