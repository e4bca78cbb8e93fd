"""Adapters, factories, fixture overrides and live models."""

import random
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from reliability_suite import Decoding, load_model
from reliability_suite.adapters import MaskedAdapter
from reliability_suite.checks import check_adapter
from reliability_suite.common import demo
from reliability_suite.errors import DataError, ModelError, SettingsError
from reliability_suite.evaluation import evaluate
from tests.gating.adapters import Blind, Demo, Leaky, Noisy, OwnLoop, Revising
from tests.models.training import trainable_demo
from tests.support import REPOSITORY, SCENES

REQUESTS = [(scene, prompt) for scene in SCENES[:2] for prompt in ("Describe the image.", "Is it red?")]
MODULE = "tests.gating.adapters"


@pytest.fixture(autouse=True)
def _own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.fixture
def documented(llava, monkeypatch):
    """The manual's adapter, as a module in the working folder, beside the checkpoint that it names."""
    code = re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/adapters.md").read_text(), re.DOTALL)[1]
    assert len(code.splitlines()) < 60
    Path("block_adapter.py").write_text(code)
    shutil.copytree(llava, "checkpoints/final")
    monkeypatch.delitem(sys.modules, "block_adapter", raising=False)
    return "block_adapter:BlockDiffusion"


def test_the_documented_adapter_keeps_the_contract_and_is_gated(documented, command, project, run_suites):
    assert command("check", f"--model={documented}").code == 0
    outcome = run_suites("--device=cpu", "--limit=6", model=documented)
    assert (outcome.code, outcome.results["model"]["family"]) == (1, "masked adapter")
    assert outcome.results["sections"]["chair"]["decoding"]["threshold"] == 0.9


def test_block_diffusion_ends_with_the_block_that_holds_the_end(documented):
    adapter = load_model(documented).adapter
    (whole,) = load_model(adapter).generate(REQUESTS[:1], Decoding(length=12))
    assert whole.commit_step[3] < whole.commit_step[4]
    adapter.end_ids = {whole.token_ids[1]}
    (ended,) = load_model(adapter).generate(REQUESTS[:1], Decoding(length=12))
    assert (ended.token_ids[:4], ended.commit_step[4:]) == (whole.token_ids[:4], [None] * 8)


@pytest.mark.parametrize("adapter", [Demo, OwnLoop])
def test_both_kinds_of_adapter_give_the_demos_own_traces(adapter):
    decoding = Decoding(length=24, schedule="even", top_k=0)
    expected = load_model(demo.CHECKPOINT, device="cpu").generate(REQUESTS, decoding, watch=[7])
    for trace, wanted in zip(
        load_model(adapter()).generate(REQUESTS, Decoding(length=24), watch=[7]), expected, strict=True
    ):
        assert (trace.text, trace.commit_step, trace.steps) == (wanted.text, wanted.commit_step, wanted.steps)
        assert trace.confidence == pytest.approx(wanted.confidence, abs=1e-4)
        assert [step.positions for step in trace.scores] == [step.positions for step in wanted.scores]
    check_adapter(adapter())


@pytest.mark.parametrize(
    ("adapter", "failure"),
    [(Blind, "the image matters"), (Leaky, "batch independence"), (Noisy, "repeatability")],
)
def test_the_contract_check_catches(adapter, failure, command):
    with pytest.raises(ModelError, match=f"^{failure} fails"):
        check_adapter(adapter())
    outcome = command("check", f"--model={MODULE}:{adapter.__name__}")
    assert outcome.code == 1
    assert f"FAIL  {failure}" in outcome.output


def test_a_revising_loop_has_settle_steps_and_must_say_that_it_revises():
    adapter = Revising()
    (trace,) = load_model(adapter).generate(REQUESTS[:1])
    assert (trace.token_ids, trace.settle_step, trace.revisions) == ([1, 2, 1], [1, 3, 3], [0, 1, 2])
    assert (trace.commit_step, trace.confidence) == ([None] * 3, pytest.approx([0.5, 0.3, 0.5]))
    adapter.revises = False
    with pytest.raises(ModelError, match="step 2 changed a committed token"):
        load_model(adapter).generate(REQUESTS[:1])


def test_a_loop_is_not_given_a_setting_that_it_would_ignore():
    with pytest.raises(SettingsError, match="cannot honour steps"):
        load_model(OwnLoop()).resolve(Decoding(steps=4))
    with pytest.raises(SettingsError, match="cannot honour dtype"):
        load_model(Demo(), dtype="bfloat16")


def test_an_unfinished_adapter_is_named():
    class Half(MaskedAdapter):
        mask_id, end_ids, decode, embed = 0, {1}, str, print

    with pytest.raises(ModelError, match="Half does not define logits"):
        load_model(Half())


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("no_such_module:make", [], "No module named 'no_such_module'"),
        (f"{MODULE}:Missing", [], "has no attribute 'Missing'"),
        (f"{MODULE}:Demo", ["--dtype=bfloat16"], "unexpected keyword argument 'dtype'"),
        ("builtins:object", [], "not a MaskedAdapter"),
        (f"{MODULE}:Misshapen", [], "not [B, L, V]"),
        (f"{MODULE}:Crashing", [], "its adapter raised KeyError: 'oops'"),
    ],
)
def test_a_broken_factory_is_one_error(project, run_suites, name, arguments, message):
    run_suites(*arguments, model=name).assert_error(message)


@pytest.mark.parametrize(("factory", "reuses"), [("Demo", False), ("loaded", False), ("Fingerprinted", True)])
def test_a_factorys_traces_are_reused_only_with_a_fingerprint(project, run_suites, factory, reuses):
    run_suites("-kchair")
    first, second = (run_suites("-kchair", model=f"{MODULE}:{factory}").results for _ in range(2))
    assert (first["verdict"], first["counts"]["reused"], second["counts"]["reused"]) == (
        "pass",
        0,
        16 * reuses,
    )


def suites_with(fixture):
    folder = Path(
        shutil.copytree(
            REPOSITORY / "suites", f"suites_{random.getrandbits(32)}", ignore=shutil.ignore_patterns("__*")
        )
    )
    (folder / "__init__.py").touch()
    (folder / "conftest.py").write_text(
        f"import pytest\nimport {MODULE} as own\n@pytest.fixture(scope='session')\n{fixture}"
    )
    return {"suites": folder}


@pytest.mark.slow
def test_the_model_fixture_can_be_overridden(project, run_suites):
    suites = suites_with("def model():\n    return own.Demo()")
    outcome = run_suites("-preliability_suite.plugin", model=None, **suites)
    assert (outcome.code, outcome.results["subject"], outcome.results["demo"]) == (0, "Demo", False)
    Path("reliability.toml").unlink()
    run_suites("-preliability_suite.plugin", model=None, **suites).assert_error(
        "would be scored on the demo's data"
    )


def test_weights_changed_by_a_fixture_reuse_no_trace(project, run_suites):
    assert run_suites().code == 0
    suites = suites_with(
        "def model(model):\n    model.load().network.lm_head.weight.data.neg_()\n    return model"
    )
    outcome = run_suites("-preliability_suite.plugin", **suites)
    assert (
        outcome.code,
        outcome.results["counts"]["reused"],
        outcome.results["model"]["checkpoint_hash"],
    ) == (1, 0, None)
    assert run_suites().code == 0


def state_of(module):
    tensors = {
        name: (weight.clone(), weight.grad.clone(), weight.data_ptr(), weight.requires_grad)
        for name, weight in module.named_parameters()
    }
    streams = torch.get_rng_state(), np.random.get_state()[1:3], random.getstate()[1]
    return tensors, [part.training for part in module.modules()], streams


@pytest.mark.parametrize("kind", ["module", "adapter"])
def test_a_live_model_is_gated_and_left_as_it_was_found(project, kind):
    adapter = OwnLoop()
    module = trainable_demo() if kind == "module" else adapter.network.train().requires_grad_()
    module.visual.eval()
    for parameter in module.parameters():
        parameter.grad = torch.ones_like(parameter)
    given = {"model": module, "base": demo.CHECKPOINT} if kind == "module" else {"model": adapter}

    before = state_of(module)
    results = evaluate(**given, out="out")
    torch.testing.assert_close(state_of(module), before, rtol=0, atol=0)
    assert (results.verdict, len(results.selected), Path("out/report.html").is_file()) == ("pass", 13, True)

    module.lm_head.weight.data.neg_()
    assert evaluate(**given, limit=12).verdict == "fail"
    assert not Path("reports/.traces").exists()


def test_evaluate_raises_when_it_cannot_measure_and_leaves_no_pass(project):
    assert evaluate(Demo(), out="out").verdict == "pass"
    shutil.rmtree("data/pope")
    with pytest.raises(DataError, match="is missing"):
        evaluate(Demo(), out="out")
    assert '"verdict": "error"' in Path("out/results.json").read_text()
    with pytest.raises(SettingsError, match="needs `base`"):
        load_model(torch.nn.Linear(1, 1))
