"""What decoding and then gating from the store cost at ten times the demo's size. Linux only."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from reliability_suite.common import demo
from reliability_suite.config import Options, load_settings
from reliability_suite.runs.evaluator import Evaluator
from reliability_suite.runs.process_group import ProcessGroup
from reliability_suite.runs.run import Run

from .findings import Finding, OutputsDifferError

_REPOSITORY = Path(__file__).parents[2]
_DATA = demo.CONFIG.parent / "data"
_TIMES = 10
_ID_STRIDE = 10_000  # above every id in the demo's data
_NUMBERS = re.compile(
    r'\d+(?=\.jpg)|(?<=val2014_)\d+|(?<="question_id": )\d+|(?<="image_id":)\d+|(?<="id":)\d+'
)
_FLAT = 1.1
_MOST_SECONDS, _MOST_BYTES = 60, 10**9
_MEGABYTE = 10**6


class Decoded(NamedTuple):
    requests: int
    seconds: float  # of CPU time, from planning on
    peak: int  # bytes
    plans: int  # of those bytes, the ones that the datasets' questions hold


def findings() -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as scratch:
        usual, large = (_write_project(Path(scratch, str(times)), times) for times in (1, _TIMES))
        # The usual size runs before and after, so that a drift in the machine's speed cancels out.
        runs = (usual, "first"), (large, "store"), (usual, "second")
        before, many, after = (Decoded(*_in_a_new_process("decode", *run)) for run in runs)
        seconds = (before.seconds + after.seconds) / 2
        yield Finding(
            "Ten times the requests, time",
            "the usual size",
            f"{many.seconds / seconds:.1f}x",
            "at most 11x",
            many.seconds <= 11 * seconds,
            f"{many.requests} requests in {many.seconds:.1f} s, {before.requests} in {seconds:.1f} s; "
            "CPU time on one thread, without imports and loading",
        )
        growth = (many.peak - many.plans) / (before.peak - before.plans)
        yield Finding(
            "Ten times the requests, memory for decoding",
            "the usual size",
            f"{growth:.2f}x",
            f"flat, at most {_FLAT}x",
            growth <= _FLAT,
            f"the process peaks at {many.peak // _MEGABYTE} and {before.peak // _MEGABYTE} MB; "
            f"the ratio leaves out the {many.plans // _MEGABYTE} and {before.plans // _MEGABYTE} MB "
            "that reading the data took",
        )
        yield _gated(large, "store", many.requests)


def _gated(folder: Path, store: str, requests: int) -> Finding:
    start = time.perf_counter()
    seconds, peak = _in_a_new_process("gate", folder, store)
    elapsed = time.perf_counter() - start
    results = json.loads((folder / "out" / "results.json").read_text())
    if results["error"] or results["counts"]["reused"] != requests:
        raise OutputsDifferError(f"the stored traces were not all gated: {results['reason']}")
    return Finding(
        f"Gating {requests} stored traces",
        "",
        f"{seconds:.0f} s and {peak // _MEGABYTE} MB",
        "seconds, and under 1 GB",
        seconds < _MOST_SECONDS and peak < _MOST_BYTES,
        f"CPU time of a whole pytest run, with imports, data checks and report; {elapsed:.0f} s elapsed",
    )


def _in_a_new_process(job: str, folder: Path, store: str) -> list[Any]:
    environment = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": str(_REPOSITORY)}
    command = [sys.executable, "-m", __name__, job, store]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"the job {job} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def _gate(store: str) -> tuple[float, int]:
    with redirect_stdout(sys.stderr):
        pytest.main([str(_REPOSITORY / "suites"), "-pno:cacheprovider", "--out=out", f"--store={store}"])
    return time.process_time(), _peak()


def _decode(store: str) -> Decoded:
    """As `reliability-suite generate` does."""
    settings, _ = load_settings(Options(store=store))
    run = Run(Evaluator(settings))
    model = run.named_model().load()
    start, loaded = time.process_time(), _peak()
    run.evaluator.plan(analyses=False)
    planned = _peak()
    with run.generated(model, ProcessGroup()):
        return Decoded(run.evidence.counts.generated, time.process_time() - start, _peak(), planned - loaded)


def _peak() -> int:
    """Not getrusage's, which a process inherits from the one that started it."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return 1024 * int(status["VmHWM"].split()[0])


def _write_project(folder: Path, times: int) -> Path:
    """The demo's settings, and its data so many times over."""
    for source in filter(Path.is_file, _DATA.rglob("*")):
        target = folder / "data" / source.relative_to(_DATA)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix == ".jpg":
            for copy in range(times):
                # Bytes after a JPEG's end make it another file with the same pixels.
                target.with_name(_renamed(source.name, copy)).write_bytes(source.read_bytes() + bytes(copy))
        else:
            target.write_text(_repeated(source, times))

    config = demo.CONFIG.read_text().replace('"checkpoint"', json.dumps(str(demo.CHECKPOINT)))
    config = config.replace("[length_bias]\n", "[length_bias]\nimages_per_class = 5\n")
    sizes = re.compile(r"^(images|per_cell|images_per_class|size) = (\d+)$", re.MULTILINE)
    (folder / "reliability.toml").write_text(sizes.sub(lambda m: f"{m[1]} = {int(m[2]) * times}", config))
    return folder


def _renamed(text: str, copy: int) -> str:
    """With the image names and ids in it moved up to those of a copy."""
    return _NUMBERS.sub(lambda m: str(int(m[0]) + copy * _ID_STRIDE).zfill(len(m[0])), text)


def _repeated(path: Path, times: int) -> str:
    text, dataset = path.read_text(), path.relative_to(_DATA).parts[0]
    copies = [_renamed(text, copy) for copy in range(times)]
    if dataset == "pope":
        return "".join(copies)
    if dataset == "fairface":
        return text + "".join(copy.partition("\n")[2] for copy in copies[1:])
    if dataset == "gqa":
        return json.dumps({name: graph for copy in copies for name, graph in json.loads(copy).items()})
    if dataset == "coco":
        parts = list(map(json.loads, copies))
        rows = {key: [row for part in parts for row in part[key]] for key in ("images", "annotations")}
        return json.dumps(parts[0] | rows)
    return text  # its questions are about classes, which now have more images


if __name__ == "__main__":
    print(json.dumps({"decode": _decode, "gate": _gate}[sys.argv[1]](sys.argv[2])))
