import subprocess
import sys

import pytest

from fixtures.training.recipe import train
from reliability_suite import Decoding, load_model
from tests.support import REPOSITORY


def run_training(*arguments):
    command = [sys.executable, "-m", "fixtures.training", *map(str, arguments)]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def short_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    result = run_training("--out", folder, "--steps", 2)
    assert result.returncode == 0, result.stderr
    return folder, result.stdout


@pytest.mark.slow
def test_a_short_run_writes_a_demo_that_loads(short_run):
    folder, printed = short_run
    image = min((folder / "data/coco/val2014").iterdir())
    model = load_model(folder / "checkpoint", device="cpu")
    (trace,) = model.generate([(image, "Describe the image.")], Decoding(length=4))
    assert len(trace.token_ids) == 4
    assert "commit_step_auc" in printed


@pytest.mark.slow
def test_the_shipped_settings_and_tokenizer_are_what_the_code_writes(short_run, demo_folder):
    def settings(folder):
        files = (folder / "checkpoint").iterdir()
        return {file.name: file.read_bytes() for file in files if file.suffix != ".safetensors"}

    assert settings(short_run[0]) == settings(demo_folder)


def test_training_is_seeded(tmp_path):
    for name in ("first", "second"):
        train(tmp_path / name, steps=2)
    first, second = (file.read_bytes() for file in tmp_path.glob("*/model.safetensors"))
    assert first == second
