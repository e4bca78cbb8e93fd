import pytest
import torch

from reliability_suite import Decoding, load_model
from reliability_suite.common import demo
from reliability_suite.errors import ModelError
from reliability_suite.models import device_map
from tests.support import SCENES, needs_two_gpus


@pytest.fixture(scope="module")
def network():
    return load_model(demo.CHECKPOINT, device="cpu").network


def size(module):
    return 4 * sum(parameter.numel() for parameter in module.parameters())


def plan(network, monkeypatch, rooms, device="cuda"):
    """`rooms` is in layers; the first GPU also has room for all that is not a layer."""
    layer, rest = size(network.model.layers[0]), size(network) - size(network.model.layers)
    free = [(room * layer + (rest if gpu == 0 else 0)) / 0.8 for gpu, room in enumerate(rooms)]
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(rooms))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (free[getattr(gpu, "index", gpu) or 0], None))
    return device_map.layer_devices(network, network.model, device, torch.float32)


def test_only_a_model_that_needs_it_is_spread(network, monkeypatch):
    assert plan(network, monkeypatch, [4.1, 9]) == ["cuda"] * 4
    assert plan(network, monkeypatch, [2.1, 9], device="cuda:0") == ["cuda:0"] * 4
    assert plan(network, monkeypatch, [2.1, 2.1, 9]) == ["cuda:0", "cuda:1", "cuda:1", "cuda:2"]


def test_a_model_that_fits_nowhere_is_refused(network, monkeypatch):
    with pytest.raises(ModelError, match="do not fit on the 2 GPUs"):
        plan(network, monkeypatch, [1.1, 1.1])


def test_a_layers_inputs_follow_its_weights():
    decoder = load_model(demo.CHECKPOINT, device="cpu").network.model
    for part in (*decoder.layers[2:], decoder.norm):
        part.to("meta")  # the only second device that every machine has
    device_map.connect(decoder)
    kept = []
    decoder(torch.ones(1, 5, 64), torch.zeros(1, 5, 3), kv_out=kept)
    decoder(torch.ones(1, 2, 64), torch.zeros(1, 2, 3), torch.ones(1, 5, dtype=torch.bool), kept)
    assert [keys.device.type for keys, _ in kept] == ["cpu", "cpu", "meta", "meta"]


@needs_two_gpus
def test_two_gpus_give_the_traces_of_one(network, monkeypatch):
    def tokens(model):
        return model.generate([(SCENES[0], "Describe the image.")], Decoding(length=24))[0].token_ids

    expected = tokens(load_model(demo.CHECKPOINT, device="cuda:0", dtype="float32"))
    plan(network, monkeypatch, [2.1, 9])
    spread = load_model(demo.CHECKPOINT, dtype="float32")
    assert {parameter.device.index for parameter in spread.network.parameters()} == {0, 1}
    assert tokens(spread) == expected
