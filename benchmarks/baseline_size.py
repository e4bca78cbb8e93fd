"""The size of a pinned baseline at release size, for a masked model and for one shaped like DiffusionGemma.

python -m benchmarks.baseline_size DATA    # holds pope/ and chair/oracle/llava15_long.jsonl

POPE's questions and the captions are real. The other texts are drawn from the captions' word pairs, and
hashes, labels, commit steps and probabilities are random, which compresses worse than a real run's would.
"""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from reliability_suite.config import parse_settings
from reliability_suite.dimensions.chair.probe import ChairCase
from reliability_suite.dimensions.demographics.probe import FaceCase
from reliability_suite.dimensions.dynahall.protocol import PropositionCase
from reliability_suite.dimensions.length_bias.mcqa import CONDITIONS
from reliability_suite.dimensions.length_bias.probe import ChoiceCase
from reliability_suite.dimensions.pope.probe import PopeCase
from reliability_suite.dimensions.pope.questions import read_split
from reliability_suite.probes import Analysis, Case, Cases, Reply
from reliability_suite.propositions import TASKS
from reliability_suite.results import Evidence, Results
from reliability_suite.sampling import ResolvedDecoding, Trace
from reliability_suite.sampling.trace import AnswerLogprobs, Top1History
from reliability_suite.scoring import Vocabulary
from reliability_suite.tracking.pinning import baseline_text
from reliability_suite.verdict import conclude


class Shape(NamedTuple):
    positions: int  # of a short answer
    steps: int
    revises: bool


SHAPES = {"masked": Shape(8, 8, revises=False), "DiffusionGemma": Shape(256, 48, revises=True)}


class Release:
    def __init__(self, data: Path, shape: Shape) -> None:
        self._data, self._shape, self._random = data, shape, Random(0)
        lines = (data / "chair/oracle/llava15_long.jsonl").read_text().splitlines()
        self._captions = [json.loads(line)["caption"] for line in lines]
        self._next = defaultdict(list)
        for word, following in pairwise(" ".join(self._captions * 2).split()):
            self._next[word].append(following)
        self._hashes = defaultdict(lambda: self._random.randbytes(16).hex())

    def results(self) -> Results:
        settings = parse_settings({"gates": {"language.garbled_rate": "off"}})
        evidence = Evidence(settings=settings.model_dump(mode="json"), selected=settings.active_gates)
        decoding = ResolvedDecoding(length=128, steps=128, block_length=128)
        for name, scorer in settings.scorers.items():
            if isinstance(scorer, Analysis):
                if name == "commit_step" and self._shape.revises:
                    continue
                found = scorer.derive([evidence.sections[source.name] for source in scorer.sources])
                section = scorer.section(found, full_size=len(found.items), data_hashes={})
            else:
                cases, texts = zip(*getattr(self, name.partition(".")[0])(scorer), strict=True)
                replies = (Reply(text, self._trace(text, name)) for text in texts)
                found, section = scorer.answered(Cases(cases, len(cases), ""), replies, decoding=decoding)
            evidence.sections[name] = section
            evidence.metrics |= found.metrics
        return conclude(evidence, settings.checklist)

    def pope(self, probe: Any) -> Iterator[tuple[Case, str]]:
        for row in read_split(self._data / "pope", probe.name.partition(".")[2]).questions:
            prompt = probe.settings.prompt.format(question=row.text)
            yield (
                PopeCase(**self._about(row.image, row.question_id, prompt), label=row.label),
                self._yes_or_no(),
            )

    def chair(self, probe: Any) -> Iterator[tuple[Case, str]]:
        for caption in self._captions:
            number = self._random.randrange(600_000)
            about = self._about(f"COCO_val2014_{number:012}.jpg", number, probe.settings.prompt)
            annotated = sorted(self._random.sample(sorted(Vocabulary.coco().categories), 3))
            references = [self._words(11) for _ in range(5)]
            yield ChairCase(**about, image_id=number, annotated=annotated, references=references), caption

    def demographics(self, probe: Any) -> Iterator[tuple[Case, str]]:
        settings, numbers = probe.settings, Random(0).sample(range(10_954), 1988)
        for number, (_, race, gender) in zip(
            numbers, product(range(142), settings.races, settings.genders), strict=True
        ):
            for attribute, label, prompt, said in (
                ("gender", gender, settings.gender_prompt, self._random.choice(["male", "female"])),
                ("race", race, settings.race_prompt, self._random.choice("ABCDEFG")),
            ):
                about = self._about(f"{probe.name}/{number}.jpg", f"val/{number}.jpg:{attribute}", prompt)
                yield FaceCase(**about, attribute=attribute, label=label), said

    def length_bias(self, probe: Any) -> Iterator[tuple[Case, str]]:
        domain, classes = ("cub", 200) if "cub" in probe.name else ("dogs", 120)
        texts = [[(self._words(12), self._words(34)) for _ in "ABCD"] for _ in range(classes)]
        for turn, kind, condition in product(range(5), range(classes), CONDITIONS):
            label, number = "ABCD"[kind % 4], Random(f"{domain}{kind}/{turn}").randrange(10**8)
            long = {letter: (letter == label) == (condition == "longer_correct") for letter in "ABCD"}
            long = long if "correct" in condition else dict.fromkeys(long, condition == "equal_long")
            options = {letter: pair[long[letter]] for letter, pair in zip("ABCD", texts[kind], strict=True)}
            prompt = "\n".join(
                ["Which description?", *map(". ".join, options.items()), "Answer with a letter."]
            )
            image = f"Class_{kind}_{number}.jpg"
            about = self._about(f"{domain}/{image}", f"Class_{kind}/{image}:{condition}", prompt)
            case = ChoiceCase(
                **about, class_name=f"Class_{kind}", condition=condition, label=label, options=options
            )
            yield case, self._random.choice("ABCD")

    def dynahall(self, probe: Any) -> Iterator[tuple[Case, str]]:
        for pair in range(4000):
            task, number, words = TASKS[pair % 4], self._random.randrange(2_400_000), self._words(4)
            for label in ("yes", "no"):
                prompt = probe.settings.prompts.yes_no.format(question=f"Is {words} {self._words(1)}?")
                about = self._about(f"{number}.jpg", f"{task}-{number}-{label}", prompt)
                yield (
                    PropositionCase(**about, task=task, tier=None, attribute=None, label=label),
                    self._yes_or_no(),
                )

    def _about(self, image: str, name: object, prompt: str) -> dict[str, Any]:
        return {
            "id": str(name),
            "image": f"/data/{image}",
            "image_hash": self._hashes[image],
            "prompt": prompt,
        }

    def _yes_or_no(self) -> str:
        return self._random.choice(["Yes", "No", "Yes.", "No."])

    def _words(self, count: int) -> str:
        words = [self._random.choice(self._next["a"])]
        while len(words) < count:
            words.append(self._random.choice(self._next[words[-1]]))
        return " ".join(words)

    def _trace(self, text: str, section: str) -> Trace:
        random, (positions, steps, revises) = self._random, self._shape
        spans: list[Any] = [found.span() for found in re.finditer(r"\s*(\w+|\S)", text)]
        positions, steps = max(positions, len(spans)), steps if revises else max(steps, len(spans))
        order = [random.randint(1, steps) for _ in spans] + [1] * (positions - len(spans))
        confidence = [random.random() for _ in spans] + [1.0] * (positions - len(spans))
        logprobs = (
            {word: [-random.expovariate(0.5) for _ in range(steps)] for word in ("Yes", "No")}
            if section == "dynahall"
            else {}
        )
        return Trace(
            text=text,
            token_ids=[0] * positions,
            commit_step=[None] * positions if revises else order,
            settle_step=order if revises else None,
            confidence=confidence,
            spans=spans + [None] * (positions - len(spans)),
            steps=steps,
            guesses=[]
            if revises
            else [Top1History(text[:1], random.random(), step, 0, random.randint(0, step)) for step in order],
            leanings=[AnswerLogprobs(position=0, steps=list(range(1, steps + 1)), log_probs=logprobs)],
        )


if __name__ == "__main__":
    for title, shape in SHAPES.items():
        run = Release(Path(sys.argv[1]), shape).results()
        items = sum(len(section.items) for section in run.sections.values())
        print(f"{title}: {items:,} items in {len(baseline_text(run, title)):,} bytes", flush=True)
