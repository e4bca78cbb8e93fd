"""How many captions `language.garbled_rate` flags: as they are, and with one sentence damaged.

python benchmarks/garbling.py CAPTIONS.jsonl...    # rows with a `caption`
"""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from random import Random

from reliability_suite.dimensions.language.fluency import Fluency, FluencySettings

_SENTENCE = re.compile(r"[A-Z][^.!?\n*#:]*[.!?]")
_FEWEST_WORDS = 6


def shuffled(words: list[str], random: Random) -> list[str]:
    """With no capital or comma out of place to give it away."""
    first, *rest = random.sample([word.lower().strip(",") for word in words], len(words))
    return [first.capitalize(), *rest]


def three_dropped(words: list[str], random: Random) -> list[str]:
    dropped = random.sample(range(1, len(words)), 3)
    return [word for place, word in enumerate(words) if place not in dropped]


def two_swapped(words: list[str], random: Random) -> list[str]:
    at = random.randrange(1, len(words) - 1)
    return [*words[:at], words[at + 1], words[at], *words[at + 2 :]]


def damaged(captions: list[str], damage: Callable[[list[str], Random], list[str]]) -> list[str]:
    """Those that have a sentence long enough."""
    random, found = Random(0), []
    for caption in captions:
        if sentences := [one for one in _SENTENCE.finditer(caption) if len(one[0].split()) >= _FEWEST_WORDS]:
            sentence = random.choice(sentences)
            words = damage(sentence[0][:-1].split(), random)
            found.append(caption[: sentence.start()] + " ".join(words) + caption[sentence.end() - 1 :])
    return found


def flagged(captions: list[str], store: Path) -> int:
    settings = FluencySettings()
    scores = Fluency(settings, store).score(captions)
    return sum(scores[caption].score > settings.cutoff for caption in captions)


if __name__ == "__main__":
    for file in map(Path, sys.argv[1:]):
        clean = [json.loads(line)["caption"] for line in file.read_text(encoding="utf-8").splitlines()]
        kinds = {"clean": clean, "shuffled": damaged(clean, shuffled)}
        kinds |= {one.__name__: damaged(clean[:50], one) for one in (three_dropped, two_swapped)}
        counts = (
            f"{kind} {flagged(some, Path('reports/.traces'))}/{len(some)}" for kind, some in kinds.items()
        )
        print(f"{file.name}: {', '.join(counts)}", flush=True)
