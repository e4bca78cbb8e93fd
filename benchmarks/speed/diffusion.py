"""Our sampler against the plain loop: scaled down on a CPU, and at full size on a GPU."""

import gc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import torch

from reliability_suite import Decoding
from reliability_suite.common.prompts import fill
from reliability_suite.dimensions.chair.probe import ChairSettings
from reliability_suite.dimensions.pope.probe import PopeSettings
from reliability_suite.dimensions.pope.questions import SPLITS, question_file, read_questions
from reliability_suite.models.masked import MaskedModel
from reliability_suite.sampling.recorder import Recorder

from . import models
from .arithmetic import matrix_multiply_rate, now, useful_operations
from .findings import Finding, OutputsDifferError
from .plain_loop import plain_loop

Asked = Sequence[tuple[Path, str]]

SHORT = Decoding(length=8)
_PLAIN = "the plain loop"
_RECORDING_TURNS = 5


class Timed(NamedTuple):
    result: list
    seconds: float
    peak: int  # bytes, the weights included


class Photographs(NamedTuple):
    images: Path
    pope: Path

    def questions(self, count: int) -> Asked:
        """All three splits, for the first so many photographs."""
        every = [row for split in SPLITS for row in read_questions(question_file(self.pope, split))]
        chosen = list(dict.fromkeys(row.image for row in every))[:count]
        prompt = PopeSettings().prompt
        return [
            (self.images / row.image, fill(prompt, question=row.text)) for row in every if row.image in chosen
        ]

    def captions(self, count: int) -> Asked:
        return [(path, ChairSettings().prompt) for path in sorted(self.images.iterdir())[:count]]


def timed(device: str, work: Callable[[], list]) -> Timed:
    gc.collect()
    if device == "cpu":
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    else:
        torch.cuda.reset_peak_memory_stats()
    start, result = now(device), work()
    seconds = now(device) - start
    if device != "cpu":
        return Timed(result, seconds, torch.cuda.max_memory_allocated())
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return Timed(result, seconds, 1024 * int(status["VmHWM"].split()[0]))


def race(
    work: str, model: MaskedModel, asked: Asked, decoding: Decoding, target: float
) -> tuple[Finding, Timed]:
    device, resolved = model.device.type, model.resolve(decoding)
    model.generate(asked[:1], Decoding(steps=1).over(decoding))  # warms both sides up
    plain = timed(device, lambda: [plain_loop(model, *request, resolved) for request in asked])
    ours = timed(device, lambda: model.generate(asked, decoding))
    same = sum(
        (trace.token_ids, trace.commit_step) == other
        for trace, other in zip(ours.result, plain.result, strict=True)
    )
    # In half precision, rounding soon sends random weights different ways.
    if same < len(asked) and model.dtype == torch.float32:
        raise OutputsDifferError(
            f"{work}: {len(asked) - same} of {len(asked)} replies differ from {_PLAIN}'s"
        )
    ratio = plain.seconds / ours.seconds
    detail = (
        f"{ours.seconds:.1f} s against {plain.seconds:.1f} s; peak {ours.peak / 1e9:.2f} GB "
        f"against {plain.peak / 1e9:.2f} GB; "
        f"{len(asked)} requests, {len(set(asked))} distinct, in {resolved.steps} steps; {same} replies agree"
    )
    return Finding(work, _PLAIN, f"{ratio:.2f}x", f"{target:g}x", ratio >= target, detail), ours


def share(work: str, model: MaskedModel, runs: Sequence[tuple[Asked, Timed]], target: float) -> Finding:
    dtype = str(model.options.dtype)
    peak = matrix_multiply_rate(model.device.type, dtype)
    operations = sum(useful_operations(model, zip(asked, run.result, strict=True)) for asked, run in runs)
    rate = operations / sum(run.seconds for _, run in runs)
    detail = f"{rate / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s"
    return Finding(
        work,
        f"the {dtype} matrix-multiply rate",
        f"{rate / peak:.0%}",
        f"{target:.0%}",
        rate / peak >= target,
        detail,
    )


def recording(model: MaskedModel, asked: Asked, decoding: Decoding) -> Finding:
    device, ratios = model.device.type, []
    for _ in range(_RECORDING_TURNS):
        with patch.object(Recorder, "note_top1"):
            bare = timed(device, lambda: model.generate(asked, decoding))
        full = timed(device, lambda: model.generate(asked, decoding, answers=("A", "B")))
        if [trace.token_ids for trace in bare.result] != [trace.token_ids for trace in full.result]:
            raise OutputsDifferError("recording changed a reply")
        ratios.append(full.seconds / bare.seconds - 1)
    detail = f"the median of {_RECORDING_TURNS} turns, from {min(ratios):+.1%} to {max(ratios):+.1%}"
    return Finding(
        "Recording trajectories",
        "recording nothing",
        f"{median(ratios):+.1%}",
        "under +3%",
        median(ratios) < 0.03,
        detail,
    )


def _dream_vl(
    model: MaskedModel, data: Photographs, pope: int, captions: int, steps: int, target: float
) -> Iterator[Finding]:
    place = "a GPU" if model.device.type == "cuda" else "CPU"
    questions, images = data.questions(pope), data.captions(captions)
    finding, answered = race(f"POPE, diffusion, on {place}", model, questions, SHORT, 3)
    yield finding
    finding, described = race(f"Captions, diffusion, on {place}", model, images, Decoding(steps=steps), 1.5)
    yield finding
    yield share(f"Decoding on {place}", model, [(questions, answered), (images, described)], target)
    yield recording(model, questions[:pope], Decoding(steps=4).over(SHORT))


def on_cpu(data: Photographs) -> Iterator[Finding]:
    with TemporaryDirectory() as folder:
        model = models.dream_vl(Path(folder), models.DREAM_VL_SCALED, "cpu", "float32")
        yield from _dream_vl(model, data, pope=1, captions=1, steps=16, target=0.7)
        del model
        model = models.dream_vl(Path(folder), models.DREAM_VL_SLICE, "cpu", "float32")
        asked, decoding = data.questions(1)[:4], Decoding(steps=4).over(SHORT)
        run = timed("cpu", lambda: model.generate(asked, decoding))
        yield share("Decoding on CPU, two layers of real width", model, [(asked, run)], 0.7)


def on_gpu(data: Photographs) -> Iterator[Finding]:
    cached = "Prefix-cached captions on a GPU"
    if not torch.cuda.is_available():
        for work, target in (("Decoding on a GPU", "50%"), (cached, "5x")):
            yield Finding(work, "", "not measured: there is no CUDA device", target, None)
        return
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        # Agreement can be checked only in float32.
        small = models.dream_vl(Path(first), models.DREAM_VL_SCALED, "cuda", "float32")
        race("The scaled model on a GPU", small, data.questions(1), SHORT, 3)
        model = models.dream_vl(Path(first), models.DREAM_VL, "cuda", "bfloat16")
        yield from _dream_vl(model, data, pope=8, captions=16, steps=128, target=0.5)
        del small, model
        gc.collect()
        model = models.lavida(Path(second), models.LAVIDA, models.LAVIDA_TOWER, "cuda", "bfloat16")
        yield race(cached, model, data.captions(32), Decoding(prefix_cache=True), 5)[0]
