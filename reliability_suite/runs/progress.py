"""The one display of a run's progress, whichever processes decode."""

import math
import sys
import time
from collections.abc import Collection, Iterable

from tqdm import tqdm

from reliability_suite.models import Request
from reliability_suite.report.wording import printable
from reliability_suite.runs.process_group import ProcessGroup

_SECONDS_BEFORE_FIRST_LOG_LINE = 3
_SECONDS_BETWEEN_LOG_LINES = 30
_SECONDS_BETWEEN_REDRAWS = 0.1
_CHARACTERS_PER_TOKEN = 4
_USUAL_IMAGE_TOKENS = 576  # for a model that does not tell


def say(*texts: str) -> None:
    lines = "".join(f"{printable(line)}\n" for text in texts for line in text.split("\n"))
    sys.stderr.write(lines)  # in one write, as other processes share the stream
    sys.stderr.flush()


class Progress:
    """A line that is redrawn on a terminal, and repeated in a log. Its percentage and ETA count tokens."""

    def __init__(
        self,
        rest: Collection[Request],
        total: int,
        image_tokens: int | None,
        group: ProcessGroup,
        *,
        sees_later_blocks: bool = True,
    ) -> None:
        self._sees_later_blocks = sees_later_blocks
        self._group, self._done, self._total = group, total - len(rest), total
        self._head_start = self._done / total  # as when this process replaces another
        self._image_tokens = image_tokens or _USUAL_IMAGE_TOKENS
        self._tokens_done, self._tokens = 0.0, self._tokens_read(rest)
        self._redraw = tqdm.status_printer(sys.stderr) if sys.stderr.isatty() else None
        self._start = time.monotonic()
        self._due = 0.0 if self._redraw else _SECONDS_BEFORE_FIRST_LOG_LINE

    def advance(self, stored: Collection[Request]) -> None:
        self._done += len(stored)
        self._tokens_done += self._tokens_read(stored)
        elapsed = time.monotonic() - self._start
        if stored and self._done < self._total and elapsed >= self._due:
            self._due = elapsed + (_SECONDS_BETWEEN_REDRAWS if self._redraw else _SECONDS_BETWEEN_LOG_LINES)
            self._show(", about {remaining} left")

    def close(self) -> None:
        if self._show() and self._redraw:
            say("")

    def _tokens_read(self, requests: Iterable[Request]) -> float:
        """By all the forward passes of these requests."""
        tokens = 0.0
        for request in requests:
            decoding = request.decoding
            # A block-diffusion model reads its prompt once, and one block at each step.
            prompt_passes = decoding.steps if self._sees_later_blocks and not decoding.prefix_cache else 1
            window = decoding.length if self._sees_later_blocks else decoding.block_length
            prompt = self._image_tokens + len(request.prompt) / _CHARACTERS_PER_TOKEN
            tokens += prompt_passes * prompt + decoding.steps * window
        return tokens

    def _show(self, ending: str = "") -> bool:
        if shown := self._group.shows_progress():
            share = self._head_start + (1 - self._head_start) * self._tokens_done / (self._tokens or 1)
            percent = 100 if self._done == self._total else math.floor(100 * share)
            layout = f"Decoding {percent:3}%: {self._done}/{self._total} replies, {{elapsed}} gone{ending}"
            elapsed = time.monotonic() - self._start
            line = tqdm.format_meter(self._tokens_done, self._tokens, elapsed, bar_format=layout)
            (self._redraw or say)(line)
        return shown
