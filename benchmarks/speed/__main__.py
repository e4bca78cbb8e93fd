"""Run us and a baseline in turn on the same work, check that the outputs agree, and print the ratios."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from . import diffusion, precision, scale, smolvlm
from .findings import Finding, OutputsDifferError

_RESULTS = {True: "met", False: "MISSED", None: "skipped"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds coco/val2014 and pope")
    parser.add_argument("--pope", type=Path, help="POPE's questions, if they are not in DATA/pope")
    parser.add_argument(
        "--lmms-eval", type=Path, metavar="PYTHON", help="the Python of lmms-eval's environment"
    )
    parts: dict[str, Callable[[], Iterator[Finding]]] = {
        "cpu": lambda: diffusion.on_cpu(photographs),
        "gpu": lambda: diffusion.on_gpu(photographs),
        "smolvlm": lambda: smolvlm.findings(arguments.data, arguments.lmms_eval),
        "scale": scale.findings,
        "precision": precision.findings,
    }
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    photographs = diffusion.Photographs(
        arguments.data / "coco" / "val2014", arguments.pope or arguments.data / "pope"
    )

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {gpu}", flush=True)
    try:
        for found in (finding for name in arguments.only for finding in parts[name]()):
            against = f" against {found.against}" if found.against else ""
            print(
                f"{_RESULTS[found.met]:<8}{found.work}: {found.measured}{against} (target: {found.target})",
                flush=True,
            )
            if found.detail:
                print(f"{'':<8}{found.detail}", flush=True)
    except OutputsDifferError as error:
        sys.exit(f"ERROR: {error}")


if __name__ == "__main__":
    main()
