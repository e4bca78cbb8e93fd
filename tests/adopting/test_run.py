"""`reliability-suite run`, in repositories that have pytest settings of their own."""

import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

from reliability_suite import config
from reliability_suite.common import demo


@pytest.mark.slow
def test_the_repositorys_pytest_settings_play_no_part(project, python):
    Path("conftest.py").write_text("raise SystemExit('their conftest')")
    Path("their_plugin.py").write_text("raise SystemExit('their plugin')")
    Path("pytest.ini").write_text("[pytest]\naddopts = --their-option\n")
    theirs = os.environ | {"PYTEST_ADDOPTS": "--collect-only", "PYTEST_PLUGINS": "their_plugin"}
    options = "--model", demo.CHECKPOINT, "--out", "out", "-k", "pope and not adversarial", "-n", "2"
    run = python("reliability_suite", "run", *options, "--junitxml", "junit.xml", env=theirs)
    assert run.code == 0, run.output
    assert {name.split(".")[1] for name in run.gates("pass")} == {"random", "popular"}
    assert Path("junit.xml").read_text().count("<testcase ") == 6
    assert run.results["command"].startswith("reliability_suite run --model ")


def test_a_failed_gate_and_a_failure_to_measure_have_their_own_codes(project, command):
    project('"chair.recall" = { min = 1 }\n"chair.caption_length" = { min = 100 }')
    arguments = "run", "--model", demo.CHECKPOINT, "--out=out", "--capture=sys"
    failed = command(*arguments)
    assert failed.code == 1
    assert "chair.caption_length" in failed.gates("fail")
    assert command(*arguments, "--limit=4", "--require-complete").code == 2


@pytest.mark.parametrize("option", ["--model", "--data", "--baseline", "--out", "--suite-config"])
def test_an_empty_option_never_runs_the_demo(command, option):
    run = command("run", option, "")
    assert run.code == 4
    assert f"{option} is empty" in run.output


def test_a_path_without_its_option_is_not_imported(command):
    Path("ckpt").mkdir()
    Path("ckpt/test_planted.py").write_text("open('ran', 'w')")
    run = command("run", "ckpt")
    assert run.code == 4
    assert "--model=PATH" in run.output
    assert not Path("ran").exists()


def test_settings_above_the_installed_package_are_not_found(tmp_path, monkeypatch):
    suites = tmp_path / "other/.venv/site-packages/reliability_suite/suites"
    suites.mkdir(parents=True)
    (tmp_path / "other/reliability.toml").write_text("seed = 7")
    assert config.load_settings(config.Options(), [suites])[0].seed == 7
    monkeypatch.setattr("reliability_suite.config.loading.SUITES", suites)
    assert config.load_settings(config.Options(), [suites])[0].seed == 0


@pytest.mark.parametrize("words", [[], ["run"], ["init"], ["pin"], ["data"], ["store"]])
def test_the_help_imports_nothing_heavy(words):
    absent = "import sys; sys.modules.update(dict.fromkeys(['numpy', 'torch', 'pytest']))"
    program = f"{absent}; from reliability_suite.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, *words, "--help"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Usage" in done.stdout


def test_installing_adds_no_plugin_to_other_pytest_runs():
    assert distribution("reliability-suite").entry_points.groups == {"console_scripts"}
