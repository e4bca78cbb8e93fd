"""Checkpoints, bases and image tokenizers from a stand-in for the hub, and then without it."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import save_file

from reliability_suite.common import demo
from reliability_suite.downloads.client import amount
from reliability_suite.errors import ModelError
from reliability_suite.models import ModelOptions, open_model
from reliability_suite.models.checkpoints import hub
from reliability_suite.models.checkpoints.whole import WholeCheckpoint
from tests.support import edit_json


def fingerprint(source, **options):
    return open_model(source, ModelOptions(**options)).fingerprint


def fetched(server):
    return {
        sent.path.partition("/resolve/")[0][1:] + "/" + Path(sent.path).name for sent in server.downloads()
    }


def lora(base):
    (folder := Path("lora")).mkdir()
    config = {"peft_type": "LORA", "lora_alpha": 1, "base_model_name_or_path": base}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    save_file({"lm_head.lora_A.weight": torch.zeros(1, 1)}, folder / "adapter_model.safetensors")
    return folder


@pytest.fixture
def published(server):
    server.publish_model("lab/demo", demo.CHECKPOINT)


def test_check_asks_no_hub_and_fetch_loads_no_weights(published, server, data, monkeypatch):
    monkeypatch.setattr("reliability_suite.models.base.Model.load", lambda _: pytest.fail("it was loaded"))
    Path("reliability.toml").write_text('[model]\npath = "lab/demo"\ndevice = "cuda:7"\n')
    outcome = data("check", "model")
    assert (outcome.code, "lab/demo: no such folder" in outcome.output, server.asked) == (1, True, [])

    outcome, size = data("fetch", "model"), sum(path.stat().st_size for path in demo.CHECKPOINT.iterdir())
    assert outcome.code == 0
    assert outcome.output.index(f"Licence: mit\n  up to {amount(size)}") < outcome.output.index("Fetching")
    assert constants.HF_HUB_CACHE in outcome.output.partition("copy these")[2]
    assert fetched(server) == {f"lab/demo/{path.name}" for path in demo.CHECKPOINT.iterdir()}

    server.asked.clear()
    assert (data("check", "model").code, server.asked) == (0, [])
    server.sent.clear()
    assert (data("fetch", "model").code, fetched(server)) == (0, set())


def test_an_adapters_checkpoint_is_fetched_without_calling_its_factory(server, data, tmp_path):
    (folder := tmp_path / "own/tower").mkdir(parents=True)
    for name in ("../config.json", "../modeling.py", "../weights.pt", "tower.pt"):
        (folder / name).write_text(json.dumps({"file": name}))
    commit = server.publish_model("lab/own", folder.parent)
    assert data("fetch", "model", "--model=lab/own", "--adapter=not_importable:factory").code == 0
    assert fetched(server) == {
        f"lab/own/{name}" for name in ("config.json", "modeling.py", "weights.pt", "tower.pt")
    }
    assert data("check", "model", "--model=lab/own", "--adapter=not_importable:factory").code == 0
    assert WholeCheckpoint("lab/own").folders[0].hashes() == {"commit": commit}


def test_nothing_is_downloaded_unasked(published, server, command):
    assert (command("data", "fetch", "model", "--model=lab/demo").code, fetched(server)) == (2, set())


@pytest.mark.parametrize("on_hub", [False, True])
def test_a_loras_base_is_fetched_too(on_hub, published, server, data):
    server.publish_model("lab/lora", folder := lora("lab/demo"))
    outcome = data("fetch", "model", f"--model={'lab/lora' if on_hub else folder}")
    assert (outcome.code, outcome.output.count("Licence:")) == (0, 1 + on_hub)
    assert "lab/demo/model.safetensors" in fetched(server)
    server.close()
    assert fingerprint("lab/lora" if on_hub else folder) == fingerprint(folder, base=str(demo.CHECKPOINT))


def test_a_base_that_supplies_only_settings_gives_no_weights(published, server, data, checkpoint):
    (checkpoint / "vocab.json").unlink()
    assert data("fetch", "model", f"--model={checkpoint}", "--base=lab/demo").code == 0
    assert {"lab/demo/vocab.json", "lab/demo/model.safetensors"} & fetched(server) == {"lab/demo/vocab.json"}


@pytest.mark.parametrize("its_own", [False, True])
def test_mmadas_image_tokenizer_is_fetched(its_own, tiny, server, data):
    folder = Path(shutil.copytree(tiny("mmada"), "mmada"))
    if not its_own:
        server.publish_model("showlab/magvitv2", Path(shutil.move(folder / "magvitv2", "magvitv2")))
    server.publish_model("lab/mmada", folder)
    assert data("fetch", "model", "--model=lab/mmada").code == 0
    server.close()
    assert fingerprint("lab/mmada") == fingerprint(tiny("mmada"))


def test_a_newer_commit_is_taken_by_fetch_and_by_a_run(published, server, data, checkpoint):
    assert data("fetch", "model", "--model=lab/demo").code == 0
    edit_json(checkpoint / "config.json", rope_theta=7.0)
    server.publish_model("lab/demo", checkpoint)
    assert fingerprint("lab/demo") == fingerprint(checkpoint)

    edit_json(checkpoint / "config.json", rope_theta=8.0)
    server.publish_model("lab/demo", checkpoint)
    assert data("fetch", "model", "--model=lab/demo").code == 0
    server.close()
    assert fingerprint("lab/demo") == fingerprint(checkpoint)


@pytest.mark.parametrize("network", ["refuses", "is silent", "sends a page", "is turned off"])
def test_the_cache_serves_when_the_network(network, published, server, data, monkeypatch, capsys):
    server.publish_model("lab/lora", folder := lora("lab/demo"))
    assert data("fetch", "model", "--model=lab/lora").code == 0
    server.asked.clear()
    monkeypatch.setattr(hub, "_SECONDS_IF_CACHED", 0.5 if network == "is silent" else 60)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", network == "is turned off")
    server.silent = network == "is silent"
    server.files = dict.fromkeys(server.files, b"<html>Sign in</html>")
    if network == "refuses":
        server.close()
    assert fingerprint("lab/lora") == fingerprint(folder, base=str(demo.CHECKPOINT))
    assert ("Using the cached lab/lora, at commit" in capsys.readouterr().err) == (network != "is turned off")
    assert len(server.asked) <= {"is silent": 1, "sends a page": 2}.get(network, 0)


def test_a_silent_hub_is_an_error_for_a_model_that_is_not_cached(server, monkeypatch):
    monkeypatch.setattr(hub, "_SECONDS_OTHERWISE", 0.2)
    server.silent = True
    with pytest.raises(ModelError, match=r"lab/demo is not a folder.*did not answer.*data fetch"):
        fingerprint("lab/demo")


@pytest.mark.parametrize("listed", [True, False])
def test_a_cache_without_the_weights_is_lacking(listed, published, data):
    """transformers leaves no listing of the repository in the cache."""
    hub.Snapshot("lab/demo")
    if not listed:
        shutil.rmtree(Path(constants.HF_HUB_CACHE, "models--lab--demo/trees"), ignore_errors=True)
    outcome = data("check", "model", "--model=lab/demo")
    assert (outcome.code, "not whole in" in outcome.output) == (1, True)
    assert data("fetch", "model", "--model=lab/demo").code == 0


def test_an_unknown_model_or_a_failed_download_is_named(published, server, data):
    outcome = data("fetch", "model", "--model=lab/other")
    assert (outcome.code, "FAILED lab/other: the hub did not supply it" in outcome.output) == (1, True)
    del server.files[next(path for path in server.files if path.endswith(".safetensors"))]
    outcome = data("fetch", "model", "--model=lab/demo")
    assert (outcome.code, "lab/demo was not downloaded" in outcome.output) == (1, True)


@pytest.mark.parametrize(
    ("part", "status", "headers", "cause"),
    [
        ("/resolve/", 401, {"X-Error-Code": "GatedRepo"}, "it is gated; ask for access"),
        (".safetensors", 403, {"X-Error-Code": "GatedRepo"}, "it is gated; ask for access"),
        ("/resolve/", 403, {}, "the token is invalid, or may not read it"),
        ("lab/demo", 404, {"X-Error-Code": "RepoNotFound"}, "no model has that id, or it is private"),
        ("lab/demo", 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "is invalid"),
    ],
)
def test_a_denial_gives_its_cause_and_the_way_to_log_in(
    published, server, data, part, status, headers, cause
):
    server.denials[part] = status, headers
    with pytest.raises(ModelError, match=f"lab/demo.*{cause}.*hf auth login") as raised:
        fingerprint("lab/demo")
    assert "network" not in str(raised.value)
    outcome = data("fetch", "model", "--model=lab/demo")
    assert (outcome.code, cause in outcome.output) == (1, True)


def test_a_broken_local_checkpoint_fails_the_check(checkpoint, data):
    (checkpoint / "model.safetensors").unlink()
    outcome = data("check", "model", f"--model={checkpoint}")
    assert (outcome.code, "holds no weights" in outcome.output) == (1, True)


def test_the_fluency_model_is_checked_and_fetched_while_its_gate_is_on(server, published, sources, data):
    sources("language", more="[language.fluency]\nmodel = 'lab/demo'")
    lacking = data("check", "fluency")
    assert (lacking.code, "lab/demo: no such folder" in lacking.output, server.asked) == (1, True, [])
    assert "missing from" in data("list", "fluency").output
    assert data("fetch", "--limit=2").code == 0
    assert "lab/demo/model.safetensors" in fetched(server)
    assert "Nothing is lacking: coco, fluency." in data("check", "--limit=2").output
    sources("pope")
    assert "these settings do not use fluency" in data("check", "fluency").output
