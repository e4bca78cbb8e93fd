"""An adapter that loads a checkpoint: its fingerprint, its history, and its KV cache."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch

from reliability_suite import Decoding, load_model
from reliability_suite.checks import check_adapter
from reliability_suite.common import demo
from reliability_suite.common.hashing import hash_values
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models import ModelOptions, open_model
from tests.docs.manual import blocks
from tests.gating.adapters import Demo, Fingerprinted
from tests.support import SCENES, edit_weights, randomise

pytestmark = pytest.mark.slow

ADAPTER = "own_adapter:Own"
SOURCE = """
import torch
from reliability_suite import load_model
from reliability_suite.adapters import MaskedAdapter


class Own(MaskedAdapter):
    def __init__(self, checkpoint, base=None, device="cpu", dtype="float32", system_prompt=None):
        self.given = checkpoint, base
        self.model = model = load_model(checkpoint, base=base, dtype=dtype, system_prompt=system_prompt)
        self.network, self.decode = model.network, model.tokenizer.decode
        self.encode_image = model.encode_image
        self.mask_id, self.end_ids = model.special_tokens.mask_id, model.special_tokens.end_ids

    def embed(self, image, prompt):
        return self.model._prompt(image, prompt, 1).embeddings

    def logits(self, prompts, canvas):
        from own_code.sampling import logits

        return torch.stack([logits(self.network, *row) for row in zip(prompts, canvas)])
"""
SAMPLING = """
import torch
import own_constants


def logits(network, prompt, reply):
    inputs = torch.cat([prompt, network.model.embed_tokens(reply)])[None]
    states = network.model(inputs, torch.arange(inputs.shape[1])[None, :, None].expand(-1, -1, 3))
    return network.lm_head(states[0, len(prompt) - 1 : -1]) * own_constants.SCALE
"""
REQUESTS = [(scene, prompt) for scene in SCENES[:3] for prompt in ("Describe the image.", "Is it red?")]


def forget_imports():
    for name in [name for name in sys.modules if name.startswith(("own_", "block_adapter"))]:
        del sys.modules[name]


@pytest.fixture(autouse=True)
def _users_code(monkeypatch, tmp_path):
    Path("own_code").mkdir()
    Path("own_adapter.py").write_text(SOURCE)
    Path("own_code/sampling.py").write_text(SAMPLING)
    Path("own_constants.py").write_text("SCALE = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    forget_imports()


def opened(source="checkpoint", **options):
    return open_model(source, ModelOptions(**{"adapter": ADAPTER} | options))


def in_a_new_process(source="checkpoint", **options):
    forget_imports()
    return opened(source, **options).fingerprint


def append(file, text="\n# edited\n"):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    with Path(file).open("a") as stream:
        stream.write(text)


def test_a_run_resumes_and_never_reuses_a_stale_trace(project, run_suites, checkpoint):
    def run():
        forget_imports()
        results = run_suites("-kchair", f"--adapter={ADAPTER}", model=checkpoint).results
        assert results["model"]["checkpoint_hash"]
        return results["verdict"], results["counts"]["reused"]

    assert [run(), run()] == [("pass", 0), ("pass", 16)]
    append("own_constants.py", "SCALE = -1\n")
    assert run() == ("fail", 0)


@pytest.mark.parametrize(
    "file",
    [
        *("own_adapter.py", "own_code/sampling.py", "own_constants.py"),
        *("checkpoint/modeling.py", "checkpoint/projector.pt", "checkpoint/tower/config.yaml"),
    ],
)
def test_the_fingerprint_follows(checkpoint, file):
    append(file)
    before = in_a_new_process()
    append(file)
    assert in_a_new_process() not in (None, before)


def test_the_fingerprint_follows_the_weights_the_base_the_options_and_libraries(checkpoint, monkeypatch):
    shutil.copytree(checkpoint, "base")
    prints = [
        opened(**options).fingerprint for options in ({}, {"dtype": "bfloat16"}, {"system_prompt": "?"})
    ]
    for folder in ("base", "checkpoint"):
        prints.append(opened(base="base").fingerprint)
        edit_weights(Path(folder), randomise)
    prints.append(opened(base="base").fingerprint)
    monkeypatch.setattr(sys.modules["own_adapter"].Own, "fingerprint", "another tower")
    prints.append(opened(base="base").fingerprint)
    monkeypatch.setattr("reliability_suite.models.user_code_hash._versions_of", lambda name: [("99", "")])
    prints.append(opened(base="base").fingerprint)
    assert len(set(prints) - {None}) == 8


def test_the_fingerprint_ignores_what_cannot_change_a_reply(checkpoint):
    (model := opened()).generate(REQUESTS[:1], Decoding(length=2))  # which imports the rest of the code
    assert opened().fingerprint == model.fingerprint is not None
    shutil.copytree(checkpoint, "moved")
    for file in ("optimizer.pt", "trainer_state.json", "rng_state_0.pth", ".git/HEAD", "../train.py"):
        append(f"moved/{file}")
    assert in_a_new_process("moved", batch_size=2, device="cpu") == model.fingerprint


@pytest.mark.parametrize("first_used_by", ["us", "the user"])
def test_code_that_was_edited_after_its_import_has_no_fingerprint(checkpoint, capsys, first_used_by):
    opened() if first_used_by == "us" else __import__("own_adapter")
    append("own_adapter.py")
    assert opened().fingerprint is None
    assert "own_adapter.py may have changed since it was imported" in capsys.readouterr().err


def test_old_code_that_the_user_imported_has_one(checkpoint):
    os.utime("own_adapter.py", (0, 0))
    __import__("own_adapter")
    assert opened().fingerprint == in_a_new_process() is not None


def test_code_without_a_file_has_none(checkpoint, capsys):
    notebook = sys.modules["own_notebook"] = type(sys)("own_notebook")
    exec(SOURCE, vars(notebook))
    assert opened(adapter="own_notebook:Own").fingerprint is None
    assert "own_notebook has no source file" in capsys.readouterr().err


def test_a_model_that_was_handed_back_has_none(checkpoint):
    model = load_model(load_model(checkpoint, adapter=ADAPTER))
    assert (model.fingerprint, model.checkpoint_hash) == (None, None)


def test_a_checkpoint_that_changes_during_the_run_is_an_error(checkpoint):
    append("checkpoint/tower/weights.pt")
    model = opened()
    append("checkpoint/tower/weights.pt")
    with pytest.raises(ModelError, match=r"weights\.pt changed during the run"):
        model.check_unchanged()


def test_code_that_changes_before_its_late_import_is_an_error(checkpoint):
    model = opened().load()
    append("own_constants.py")
    model.check_unchanged()
    model.generate(REQUESTS[:1], Decoding(length=2))
    with pytest.raises(ModelError, match=r"own_constants\.py changed during the run"):
        model.check_unchanged()


def test_an_attribute_named_checkpoint_changes_no_fingerprint():
    plain, named = Demo(), Fingerprinted()
    plain.checkpoint = named.checkpoint = str(demo.CHECKPOINT)
    assert load_model(plain).fingerprint is None
    assert load_model(named).fingerprint == hash_values("Fingerprinted", "version 1", "float32")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("checkpoint", {"adapter": "runs/lora"}, "a LoRA adapter's folder is the model itself"),
        ("checkpoint", {"adapter": "tests.gating.adapters:Demo"}, "unexpected keyword argument 'checkpoint'"),
        ("checkpoint", {"adapter": "argparse:Namespace"}, "gives a Namespace, not a MaskedAdapter"),
        ("checkpoint", {"steering": "steering.json"}, "cannot honour model.steering"),
        ("path/to/nothing", {}, "does not exist"),
        ("empty", {}, "holds no model"),
        (ADAPTER, {}, "but the model is the factory"),
    ],
)
def test_a_wrong_use_is_named(checkpoint, source, options, message):
    Path("empty").mkdir()
    with pytest.raises((ModelError, SettingsError), match=message):
        load_model(source, **{"adapter": ADAPTER} | options)


def test_the_demo_never_stands_in_for_its_checkpoint(command):
    outcome = command("check", f"--adapter={ADAPTER}")
    assert (outcome.code, "no model is named" in outcome.output) == (2, True)


def test_history_gates_each_checkpoint_with_the_adapter(project, command):
    for step in (100, 200):
        shutil.copytree(demo.CHECKPOINT, f"run/checkpoint-{step}")
    edit_weights(Path("run/checkpoint-200"), randomise)
    for reused in (False, True):
        outcome = command(
            "history", "--checkpoints=run", f"--adapter={ADAPTER}", "--limit=12", "--out=history"
        )
        assert outcome.code == 0, outcome.output
        runs = [json.loads(Path(f"history/step-{step}/results.json").read_text()) for step in (100, 200)]
        assert [(run["step"], run["model"]["family"], run["counts"]["generated"] == 0) for run in runs] == [
            (step, "masked adapter", reused) for step in (100, 200)
        ]
    assert (
        runs[0]["metrics"]["chair.recall"]["value"] > 0.5 > (runs[1]["metrics"]["chair.recall"]["value"] or 0)
    )


@pytest.fixture
def manual(llava):
    """The module of the manual's two adapters."""
    code = blocks("docs/adapters.md", "python")
    Path("block_adapter.py").write_text(f"{code[0]}\n\n{code[3]}")
    shutil.copytree(llava, "checkpoints/final")
    return __import__("block_adapter")


@pytest.mark.parametrize("threshold", [1, 0.05])
def test_the_cache_changes_no_trace_when_rows_end_apart(manual, threshold):
    decoding, plain, cached = (
        Decoding(length=16, threshold=threshold),
        manual.BlockDiffusion(),
        manual.Cached(),
    )
    whole = load_model(plain).generate(REQUESTS, decoding)
    plain.end_ids = cached.end_ids = {whole[0].token_ids[5]}
    expected = load_model(plain).generate(REQUESTS, decoding)
    assert len({trace.commit_step.count(None) for trace in expected}) > 1
    cached.logits = print  # it must not be needed
    for trace, wanted in zip(load_model(cached).generate(REQUESTS, decoding), expected, strict=True):
        assert (trace.token_ids, trace.commit_step) == (wanted.token_ids, wanted.commit_step)
        assert trace.confidence == pytest.approx(wanted.confidence, abs=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_check_compares_the_cache_with_the_plain_path(manual, command, dtype):
    outcome = command(
        "check", "--model=checkpoints/final", "--adapter=block_adapter:Cached", f"--dtype={dtype}"
    )
    assert (outcome.code, "PASS  the KV cache" in outcome.output) == (0, True)

    class KeepsMasks(manual.Cached):
        """It caches a block as it was before its last token was written."""

        def cached_logits(self, cache, window):
            logits = super().finish_block(dict(cache), window)
            cache["layers"].crop(-window.shape[1])
            return logits

        def finish_block(self, cache, block):
            super().finish_block(cache, block.index_fill(1, torch.tensor([0]), self.mask_id))

    faulty = KeepsMasks(dtype=dtype)
    # Every reply ends in its first block.
    faulty.end_ids = set(range(faulty.network.config.text_config.vocab_size)) - {faulty.mask_id}
    with pytest.raises(ModelError, match=r"^the KV cache fails[^:]*: [^:]*$"):
        check_adapter(faulty)


def test_a_cache_of_the_prompt_alone_gets_the_whole_canvas():
    class Remembering(Demo):
        prefill, cached_logits = list, Demo.logits

    decoding = Decoding(length=8, block_length=4)
    texts = [
        [trace.text for trace in load_model(kind()).generate(REQUESTS, decoding)]
        for kind in (Demo, Remembering)
    ]
    assert texts[0] == texts[1]
    del Remembering.prefill
    with pytest.raises(ModelError, match="does not define prefill"):
        load_model(Remembering())
