"""What any model gets from the `Model` interface."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from reliability_suite import Decoding, load_model
from reliability_suite.checks import check_adapter
from reliability_suite.common import demo
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models import ModelOptions, Request, open_model
from reliability_suite.results import Counts
from reliability_suite.runs.generation import get_traces
from reliability_suite.sampling import ResolvedDecoding
from tests.gating.adapters import Demo, OwnLoop, Revising
from tests.models.served import AlwaysYes, always_yes
from tests.support import DEMO_DATA, FAMILIES, REPOSITORY, SCENES


@pytest.mark.slow
def test_a_model_of_a_few_lines_is_gated_without_torch():
    shutil.copytree(DEMO_DATA, "data")
    shutil.copy(demo.CONFIG, "reliability.toml")
    program = f"""
import sys
sys.path.insert(0, {str(REPOSITORY)!r})
from reliability_suite.evaluation import evaluate
from tests.models.served import always_yes
evaluate(always_yes(), suite_config="reliability.toml", out="out", limit=24)
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(Path("out/results.json").read_text())
    assert (results["verdict"], results["model"]["family"]) == ("fail", "served")
    assert results["metrics"]["pope.random.yes_rate"]["value"] == 1
    assert results["metrics"]["commit_step.auc"]["skip"] == "the server sends text alone"
    skipped = {name.partition(".")[0] for name, metric in results["metrics"].items() if metric.get("skip")}
    assert skipped >= {"commit_step", "dynahall", "length_bias"}
    assert not any(warning.startswith("POPE") for warning in results["first_contact"]["warnings"])


def test_a_model_refuses_what_it_does_not_declare():
    model = always_yes()
    assert model.generate([(SCENES[0], "?")], Decoding(length=4))[0].text == "Yes"
    with pytest.raises(SettingsError, match=r"cannot honour temperature = 0\.0"):
        model.resolve(Decoding(temperature=0))
    with pytest.raises(SettingsError, match="needs a masked family"):
        model.generate([(SCENES[0], "?")], attention=[0])
    with pytest.raises(ModelError, match="cannot be checked"):
        check_adapter(model)


@pytest.mark.parametrize("kind", [*FAMILIES, "llava", Demo, OwnLoop, always_yes])
def test_a_decoding_field_that_a_later_version_adds_is_refused(tiny, llava, kind):
    class Later(Decoding):
        guidance: float | None = None

    source = kind() if callable(kind) else llava if kind == "llava" else tiny(kind)
    model = open_model(source, ModelOptions())
    assert model.resolve(Later(length=8)).length == 8
    with pytest.raises(SettingsError, match=r"cannot honour guidance = 0\.0"):
        model.resolve(Later(guidance=0))


def test_every_decoding_field_reaches_the_model():
    derived = {"steps_per_block"}  # from `steps`
    assert Decoding.model_fields.keys() == ResolvedDecoding.model_fields.keys() | derived
    assert ResolvedDecoding.of(Decoding(length=8, block_length=4, steps_per_block=3), Decoding()).steps == 6


def test_a_setting_at_the_value_that_the_model_uses_anyway_is_accepted(llava):
    off = Decoding(length=6, steps=6, prefix_cache=False, stop=(), eos_penalty=0, order="left_to_right")
    for source in (llava, demo.CHECKPOINT, Demo()):
        assert open_model(source, ModelOptions()).resolve(off).steps == 6


@pytest.mark.parametrize("bases", [(Revising, torch.nn.Module), (torch.nn.Module, Revising)])
def test_an_adapter_may_also_be_a_module(bases):
    adapter = type("Both", bases, {})()
    adapter.layer = torch.nn.Linear(1, 1)
    (trace,) = load_model(adapter).generate([(SCENES[0], "?")])
    assert (trace.token_ids, adapter.training) == ([1, 2, 1], True)


def test_a_model_that_drops_a_request_is_an_error_and_no_endless_wait():
    class Forgetful(AlwaysYes):
        def stream(self, requests):
            return super().stream(requests[1:])

    model = Forgetful("forgetful")
    requests = [Request(ImageFile.checked(scene), "?", model.resolve(Decoding())) for scene in SCENES[:3]]
    with pytest.raises(ModelError, match="gave no trace for 1 of 3 requests"):
        get_traces(model, requests, Path("store"), Counts())
