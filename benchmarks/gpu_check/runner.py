"""Run parts in processes of their own, under one deadline, and keep the file of results up to date."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

from .job import write_json

_POLL_SECONDS = 0.1
_KILL_SECONDS = 3  # a process that is stuck in the driver may never end
_LOG_CHARACTERS = 20_000


class Part(NamedTuple):
    name: str
    command: Sequence[str]
    limit: float  # the seconds that are kept for it


class Results:
    """The file of results. It says "pass" only once every part has passed."""

    def __init__(self, path: Path, names: Sequence[str], **heading: Any) -> None:
        self.path, self.heading, self.finished = path, heading, False
        self.parts: dict[str, dict[str, Any]] = {name: {"status": "not run"} for name in names}
        path.parent.mkdir(parents=True, exist_ok=True)
        self.save()

    @property
    def problems(self) -> list[str]:
        return [
            f"{name}: {part['status']}" for name, part in self.parts.items() if part["status"] != "passed"
        ]

    @property
    def verdict(self) -> str:
        if not self.finished:
            return "unfinished"
        return "fail" if self.problems else "pass"

    def update(self, name: str, **entry: Any) -> None:
        if entry != self.parts[name]:
            self.parts[name] = entry
            self.save()

    def finish(self, **heading: Any) -> None:
        self.heading, self.finished = self.heading | heading, True
        self.save()

    def save(self) -> None:
        verdict = {"verdict": self.verdict, "problems": self.problems}
        write_json(self.path, self.heading | verdict | {"parts": self.parts})


class Process:
    def __init__(self, part: Part, folder: Path, environment: Mapping[str, str]) -> None:
        self.name, self.folder, self.started = part.name, folder, time.monotonic()
        folder.mkdir()
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                part.command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                process_group=0,
            )

    def stop(self) -> None:
        """End it, with whatever it started, since those would hold the GPU's memory."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_KILL_SECONDS)

    def entry(self, ends_at: float) -> dict[str, Any]:
        """What the file of results should say of it now."""
        code, now, path = self.process.poll(), time.monotonic(), self.folder / "progress.json"
        progress = json.loads(path.read_text()) if path.exists() else {}
        figures, seconds = progress.get("figures", {}), round(now - self.started, 1)
        if code is None and now < ends_at:
            return {"status": "running", "figures": figures}
        if code == 0 and figures and progress.get("summary"):
            return {
                "status": "passed",
                "summary": progress["summary"],
                "seconds": seconds,
                "figures": figures,
            }
        if code is None:
            status, why = "timed out", f"it was stopped after {seconds:.0f} s"
        else:
            ending = f"signal {-code}" if code < 0 else f"exit code {code}"
            status, why = "failed", progress.get("error") or f"it ended with {ending}, and without a result"
        log = (self.folder / "log").read_text(errors="replace")[-_LOG_CHARACTERS:].splitlines()
        return {"status": status, "summary": why, "seconds": seconds, "figures": figures, "log": log}


def run_stages(
    stages: Sequence[Sequence[Part]],
    results: Results,
    deadline: float,
    scratch: Path,
    environment: Mapping[str, str],
    required: str | None = None,
) -> None:
    """Run the stages in turn, and a stage's parts side by side. Nothing follows a failure of `required`.

    A stage may take all the time that is not kept for later ones, so a hang costs no other part its limit.
    """
    for index, stage in enumerate(stages):
        ends_at = deadline - sum(max(part.limit for part in later) for later in stages[index + 1 :])
        with ExitStack() as cleanup:
            running = []
            for part in stage:
                running.append(Process(part, scratch / part.name, environment))
                cleanup.callback(running[-1].stop)
            while running:
                time.sleep(_POLL_SECONDS)
                for process in running:
                    results.update(process.name, **process.entry(ends_at))
                running = [
                    process for process in running if results.parts[process.name]["status"] == "running"
                ]
        for part in stage:
            print(row(part.name, results.parts[part.name]), flush=True)
        if required and results.parts[required]["status"] == "failed":
            return


def row(name: str, entry: Mapping[str, Any]) -> str:
    summary = entry["summary"].partition("\n")[0][:120]
    return f"{entry['status']:<11}{name:<14}{entry['seconds']:4.0f} s  {summary}"
