"""Check the CUDA path on a GPU, offline and within ten minutes, and write one file of results."""

import argparse
import os
import signal
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from . import REPOSITORY, job, wheels
from .runner import Part, Results, run_stages

# Each part's function, and its limit in seconds. Timed parts have the GPU to themselves.
STAGES = [
    {"machine": (f"{__package__}.card:describe", 60)},
    {"matmul": (f"{__package__}.card:matmul_rate", 20)},
    {"dream-vl": (f"{__package__}.full_size:measure", 70)},
    {"llada-v": (f"{__package__}.full_size:measure", 70)},
    {"lavida-llada": (f"{__package__}.full_size:measure", 70)},
    {"dimple": (f"{__package__}.full_size:measure", 70)},
    {"magvit": (f"{__package__}.card:magvit_codes", 35)},
    {"tests": (f"{__package__}.cuda_tests:run", 180), "demo": (f"{__package__}.demo:against_the_cpu", 180)},
]
_REHEARSAL_PATIENCE = 3  # it shares a few cores with other jobs
_REHEARSAL = "A REHEARSAL at tiny sizes on imitated GPUs. No GPU was checked, and its timings mean nothing."


def total_limit() -> int:
    return sum(max(limit for _, limit in stage.values()) for stage in STAGES)


def _arguments(words: list[str] | None, names: list[str]) -> argparse.Namespace:
    def folder(text: str) -> Path:
        if not text or not Path(text).is_dir():
            raise argparse.ArgumentTypeError(f"{text!r} is not a folder")
        return Path(text).resolve()

    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("reports"), help="the folder for the results")
    parser.add_argument("--photographs", type=folder, help="JPEG files, in place of enlarged demo scenes")
    parser.add_argument("--standin", type=folder, help=f"rehearse on the {job.STANDIN}.py in this folder")
    parser.add_argument(
        "--only",
        nargs="+",
        choices=names,
        default=names,
        help="give these all the time; the check then fails",
    )
    return parser.parse_args(words)


def _environment(paths: list[Path], rehearsal: bool) -> dict[str, str]:
    search = [*map(str, paths), *filter(None, [os.environ.get("PYTHONPATH")])]
    return (
        os.environ
        | {"PYTHONPATH": os.pathsep.join(search), "PYTHONUNBUFFERED": "1", "PYTEST_ADDOPTS": ""}
        | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1" if rehearsal else "4"}
        | ({"STANDIN_GPUS": "2"} if rehearsal else {})
    )


def main(words: list[str] | None = None) -> int:
    started, names = time.monotonic(), [name for stage in STAGES for name in stage]
    arguments = _arguments(words, names)
    rehearsal = arguments.standin is not None
    patience = _REHEARSAL_PATIENCE if rehearsal else 1
    settings = {"rehearsal": rehearsal, "photographs": arguments.photographs and str(arguments.photographs)}
    stages = [
        [
            Part(name, job.command(function, name, **settings), limit * patience)
            for name, (function, limit) in stage.items()
            if name in ("machine", *arguments.only)
        ]
        for stage in STAGES
    ]
    results = Results(
        arguments.out / ("gpu-rehearsal.json" if rehearsal else "gpu-check.json"),
        names,
        **({"notice": _REHEARSAL} if rehearsal else {}),
        **settings,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    if rehearsal:
        print(_REHEARSAL, flush=True)
    with TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as folder:
        scratch = Path(folder)
        results.heading["wheels"] = wheels.unpack_if_needed(wheels.FOLDER, scratch / "site")
        paths = [REPOSITORY, scratch / "site", *filter(None, [arguments.standin])]
        deadline, environment = started + total_limit() * patience, _environment(paths, rehearsal)
        run_stages([stage for stage in stages if stage], results, deadline, scratch, environment, "machine")
    results.finish(seconds=round(time.monotonic() - started))

    for name, part in results.parts.items():
        if "log" in part:
            print(f"\nThe last lines of {name}:", *part["log"][-15:], sep="\n  ")
    verdict = results.verdict.upper() + (" (rehearsal)" if rehearsal else "")
    print(f"\n{verdict}: {'; '.join(results.problems) or 'every part passed'}\nResults: {results.path}")
    return 0 if results.verdict == "pass" else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the parts are stopped too
    sys.exit(main())
