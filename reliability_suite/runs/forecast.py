"""How long the rest of a run will take."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable

from reliability_suite.models.batching import Request, by_image
from reliability_suite.runs.lots import sort_of

_CHARACTERS_PER_TOKEN = 4
_USUAL_IMAGE_TOKENS = 576  # for a model that does not tell


class Forecast:
    """A request's work is the tokens that its passes read. Each sort of image has its own price for that."""

    def __init__(self, requests: Collection[Request], image_tokens: int | None) -> None:
        self._image_tokens = image_tokens or _USUAL_IMAGE_TOKENS
        numbers: dict[Hashable, int] = {}
        self._sorts = {
            image: numbers.setdefault(sort_of(asked), len(numbers))
            for image, asked in by_image(requests).items()
        }
        self._whole = self._work(requests)
        self._done, self._timed, self._seconds = (defaultdict[int, float](float) for _ in range(3))

    def timed(self, batch: Iterable[Request], seconds: float) -> None:
        """A batch that this process decoded."""
        shares = self._work(batch)
        for sort, work in shares.items():
            self._timed[sort] += work
            self._seconds[sort] += seconds * work / sum(shares.values())

    def stored(self, requests: Iterable[Request]) -> None:
        """By any process."""
        for sort, work in self._work(requests).items():
            self._done[sort] += work

    def share_done(self) -> float:
        """Of the whole time."""
        usual = sum(self._seconds.values()) / sum(self._timed.values()) if self._timed else 1
        prices = {sort: self._seconds[sort] / work for sort, work in self._timed.items()}
        done, whole = (
            sum(work * prices.get(sort, usual) for sort, work in part.items())
            for part in (self._done, self._whole)
        )
        return done / whole if whole else 0

    def seconds_left(self, elapsed: float) -> float | None:
        share = self.share_done()
        return elapsed * (1 - share) / share if share else None

    def _work(self, requests: Iterable[Request]) -> dict[int, float]:
        work = defaultdict[int, float](float)
        for request in requests:
            decoding = request.decoding
            prompt = self._image_tokens + len(request.prompt) / _CHARACTERS_PER_TOKEN
            readings = 1 if decoding.prefix_cache else decoding.steps
            work[self._sorts[request.image.digest]] += readings * prompt + decoding.steps * decoding.length
        return work
