"""The one display of a run's progress, whichever processes decode."""

import math
import sys
import time
from collections.abc import Collection

from tqdm import tqdm

from reliability_suite.models import Request
from reliability_suite.report.wording import printable
from reliability_suite.runs.forecast import Forecast
from reliability_suite.runs.process_group import ProcessGroup

_SECONDS_BEFORE_FIRST_LOG_LINE = 3
_SECONDS_BETWEEN_LOG_LINES = 30
_SECONDS_BETWEEN_REDRAWS = 0.1


def say(text: str) -> None:
    lines = "".join(f"{printable(line)}\n" for line in text.split("\n"))
    sys.stderr.write(lines)  # in one write, as other processes share the stream
    sys.stderr.flush()


class Progress:
    """One line that is redrawn on a terminal, and a line now and then in a log."""

    def __init__(
        self, rest: Collection[Request], total: int, image_tokens: int | None, team: ProcessGroup
    ) -> None:
        self.forecast = Forecast(rest, image_tokens)
        self._team, self._done, self._total = team, total - len(rest), total
        self._head_start = self._done / total  # as when this process replaces another
        self._live = sys.stderr.isatty()
        self._start = time.monotonic()
        self._due = 0.0 if self._live else _SECONDS_BEFORE_FIRST_LOG_LINE
        self._width = 0

    def advance(self, stored: Collection[Request]) -> None:
        self._done += len(stored)
        self.forecast.stored(stored)
        elapsed = time.monotonic() - self._start
        if stored and self._done < self._total and elapsed >= self._due:
            self._due = elapsed + (_SECONDS_BETWEEN_REDRAWS if self._live else _SECONDS_BETWEEN_LOG_LINES)
            self._show(elapsed, last=False)

    def close(self) -> None:
        self._show(time.monotonic() - self._start, last=True)

    def _show(self, elapsed: float, *, last: bool) -> None:
        if not self._team.shows_progress():
            return
        share = self._head_start + (1 - self._head_start) * self.forecast.share_done()
        percent = 100 if self._done == self._total else math.floor(100 * share)
        line = f"Decoding {percent:3}%: {self._done}/{self._total} replies, "
        line += f"{tqdm.format_interval(elapsed)} gone"
        if not last and (left := self.forecast.seconds_left(elapsed)) is not None:
            line += f", about {tqdm.format_interval(left)} left"
        if self._live:
            self._width = max(self._width, len(line))
            print(f"\r{line:{self._width}}", end="\n" if last else "", file=sys.stderr, flush=True)
        else:
            say(line)
