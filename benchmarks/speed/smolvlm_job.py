"""The work that both sides of the SmolVLM race do, and what they report. Both Pythons import this."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
NEW_TOKENS = 16
QUESTIONS, OUTCOME = "questions.json", "outcome.json"


def questions_in(folder: Path) -> list[dict[str, Any]]:
    return json.loads((folder / QUESTIONS).read_text())


@dataclass
class Outcome:
    prompts: list[str] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    seconds: float = 0
    cpu_seconds: float = 0
    encodings: int = 0
    peak_bytes: int | None = None
    version: str = ""

    @contextmanager
    def measuring(self, network: Any) -> Iterator[None]:
        """Time the block, and count the images that go through SmolVLM's vision tower."""

        def count(_tower: Any, _inputs: Any, output: Any) -> None:
            self.encodings += len(output.last_hidden_state)

        with network.model.vision_model.register_forward_hook(count):
            start, cpu_start = time.perf_counter(), time.process_time()
            yield
            self.seconds += time.perf_counter() - start
            self.cpu_seconds += time.process_time() - cpu_start

    def save(self, folder: Path) -> None:
        # Not getrusage, whose peak starts from that of the parent process.
        status = Path("/proc/self/status")
        if status.exists():
            self.peak_bytes = 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
        (folder / OUTCOME).write_text(json.dumps(vars(self)))
