"""Gate the demo in bfloat16 on the GPU, with a float32 run on the CPU as its baseline."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from .job import STANDIN, CheckFailedError, Job


def _gate(job: Job, device: str, dtype: str, *options: str) -> dict[str, Any]:
    size = ["--limit=40", "-k", "pope or chair"] if job.rehearsal else ["--require-complete"]
    run = [sys.executable, "-m", "reliability_suite", "run", "-q", f"--out={device}", "--store=traces"]
    code = subprocess.run([*run, f"--device={device}", f"--dtype={dtype}", *size, *options]).returncode
    path = Path(device, "results.json")
    if not path.exists():
        raise CheckFailedError(f"the run on {device} ended with exit code {code}, and without results")
    results = json.loads(path.read_text())
    job.record(**{device: {key: results[key] for key in ("verdict", "reason", "model", "counts")}})
    if baseline := results["baseline"]:
        values = {name: [change["before"], change["after"]] for name, change in baseline["changes"].items()}
        job.record(moved={name: [cpu, gpu] for name, (cpu, gpu) in values.items() if cpu != gpu})
    if code or results["verdict"] != "pass":
        raise CheckFailedError(f"on {device}, with exit code {code}: {results['reason']}")
    model = results["model"]
    if (model["device"].partition(":")[0], model["dtype"], results["counts"]["reused"]) != (device, dtype, 0):
        raise CheckFailedError(f"not every reply was decoded on {device} in {dtype}")
    return results


def against_the_cpu(job: Job) -> str:
    _gate(job, "cpu", "float32")
    results = _gate(job, "cuda", "bfloat16", "--baseline=cpu", *(["-p", STANDIN] if job.rehearsal else []))
    return f"{results['reason']} against the CPU's run; {len(job.figures['moved'])} metrics moved"
