import threading

import pytest
import torch
from PIL import Image

from reliability_suite import Decoding, load_model
from reliability_suite.common import demo
from reliability_suite.data.images import ImageFile
from reliability_suite.errors import DataError, OutOfMemoryError
from reliability_suite.models import Request
from tests.gating.adapters import Demo
from tests.support import DEVICES, SCENES, needs_gpu

PROMPTS = (
    "Describe the image.",
    "Is there a star in the image?",
    "Is the cross left of the oval?\nA. Yes\nB. No",
)
ASKED = [(scene, prompt) for scene in SCENES[:12] for prompt in PROMPTS]
DECODING = Decoding(length=24)


def outcome(traces):
    return [(trace.token_ids, trace.commit_step) for trace in traces]


@pytest.fixture(scope="module")
def one_by_one():
    return outcome(load_model(demo.CHECKPOINT, device="cpu", batch_size=1).generate(ASKED, DECODING))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [2, 5, 64, None])
def test_every_batch_size_gives_the_same_tokens(one_by_one, size, device):
    model = load_model(demo.CHECKPOINT, device=device, dtype="float32", batch_size=size)
    assert outcome(model.generate(ASKED, DECODING)) == one_by_one


def run_out_on_cpu():
    torch.empty(2**60, dtype=torch.uint8)


def run_out_on_gpu():
    raise torch.OutOfMemoryError("CUDA out of memory")


def with_room_for(rows, run_out, **options):
    model, tried = load_model(demo.CHECKPOINT, device="cpu", **options), []

    def allocate(_, inputs):
        tried.append(len(inputs[0]))
        if tried[-1] > rows:
            run_out()

    model.network.model.layers[1].register_forward_pre_hook(allocate)
    return model, tried


@pytest.mark.parametrize("run_out", [run_out_on_cpu, run_out_on_gpu])
@pytest.mark.parametrize("size", [None, 36])
def test_running_out_of_memory_halves_the_batch_and_goes_on(one_by_one, run_out, size):
    model, tried = with_room_for(6, run_out, batch_size=size)
    assert outcome(model.generate(ASKED, DECODING)) == one_by_one
    assert (tried[:3], model.image_encodings) == ([tried[0], tried[0] // 2, tried[0] // 4], 12)
    tried.clear()
    model.generate(ASKED, DECODING)
    assert max(tried) <= 6


def test_running_out_on_one_request_is_a_clear_error():
    model, tried = with_room_for(0, run_out_on_cpu)
    with pytest.raises(
        OutOfMemoryError, match=r"ran out of memory on cpu in float32, even for a single request"
    ):
        model.generate(ASKED[:4], DECODING)
    assert tried == [4, 2, 1]


def test_an_adapter_that_runs_out_gets_smaller_batches():
    class Cramped(Demo):
        def logits(self, prompts, canvas):
            return super().logits(prompts, canvas) if len(prompts) < 3 else run_out_on_cpu()

    short = Decoding(length=4)
    assert load_model(Cramped()).generate(ASKED[:6], short) == load_model(Demo()).generate(ASKED[:6], short)


@needs_gpu
def test_a_real_cuda_allocation_failure_is_survived(one_by_one):
    model = load_model(demo.CHECKPOINT, device="cuda", dtype="float32")
    model.network.model.layers[1].register_forward_pre_hook(
        lambda _, inputs: torch.empty(2**50 * (len(inputs[0]) > 6), device="cuda").numel() or None
    )
    assert outcome(model.generate(ASKED, DECODING)) == one_by_one


def test_rows_of_like_length_go_together_up_to_the_budget(tiny, monkeypatch):
    model, batches = load_model(tiny("dream-vl")), []
    monkeypatch.setattr(model, "token_budget", lambda *_: 500)

    def decode(batch):
        batches.append([len(row.image.embeddings) for row in batch.rows])
        return batch.rows

    monkeypatch.setattr(model, "_decode", decode)
    model.generate(
        [(Image.new("RGB", (side, side), shade), "?") for shade in range(6) for side in (56, 168)],
        Decoding(length=2),
    )
    assert all(len(set(batch)) == 1 for batch in batches[:1] + batches[-1:])
    assert sorted(sum(batches, []), reverse=True) == sum(batches, [])  # noqa: RUF017
    assert 2 <= len(batches) < 6


def test_a_prefix_cache_gets_more_rows_within_the_gpus_memory(tiny, monkeypatch):
    model = load_model(tiny("lavida-llada"))
    real = {"hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 32}
    model.config = model.config.model_copy(
        update=real | {"num_attention_heads": 32, "num_key_value_heads": 32}
    )
    model.options = model.options.model_copy(update={"device": "cuda", "dtype": "bfloat16"})

    def rows(gigabytes, cached):
        monkeypatch.setattr("reliability_suite.models.memory._free", lambda _: gigabytes * 2**30)
        return int(model.token_budget(model.resolve(Decoding(prefix_cache=cached)), 1100) / 1100)

    assert rows(60, False) == 14
    assert rows(60, False) < rows(60, True) < 60 * 2**30 / (1100 * 2 * 32 * 4096 * 2)
    assert rows(1, False) < 5


def test_images_are_read_ahead_and_a_bad_one_loses_no_earlier_batch(tmp_path, monkeypatch):
    model, threads, load = load_model(demo.CHECKPOINT, batch_size=1), set(), ImageFile.load
    monkeypatch.setattr(ImageFile, "load", lambda self: threads.add(threading.current_thread()) or load(self))
    images = [ImageFile.checked(SCENES[0]), ImageFile(tmp_path / "gone.jpg", "hash")]
    batches = model.stream(Request(image, "?", model.resolve(Decoding(length=2))) for image in images)
    assert len(next(batches)) == 1
    with pytest.raises(DataError, match=r"gone\.jpg is missing"):
        next(batches)
    assert threading.main_thread() not in threads
