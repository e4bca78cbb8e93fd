"""The first paper's models, scripted from its tables. Each misses some default, and passes against itself."""

from itertools import product

import numpy as np
import pytest

from reliability_suite.dimensions.demographics.fairface import slug
from reliability_suite.dimensions.demographics.probe import FaceCase
from reliability_suite.dimensions.length_bias.mcqa import CONDITIONS
from reliability_suite.dimensions.length_bias.probe import ChoiceCase
from reliability_suite.dimensions.pope.questions import SPLITS
from reliability_suite.probes import Reply
from reliability_suite.report.papers import _tables
from tests.dimensions.scripted import failed
from tests.tracking.staged import answers, captions, settings_for, staged, verdict

pytestmark = pytest.mark.slow

MODELS = sorted({model for table in _tables().values() for model in table.models})
OPTIONS = "Which?\nA. one\nB. two\nC. three\nD. four"


def share(rate, count, random):
    return random.permutation(count) < round(rate * count)


def pope(probe, row, random):
    said_yes = np.column_stack(
        [share(one, 1500, random) for one in (row["recall"], 2 * row["yes_rate"] - row["recall"])]
    )
    return answers(probe, ["Yes" if yes else "No" for yes in said_yes.ravel()])


def chair(probe, row, random):
    named = row["sentence_rate"] * (1 / row["object_rate"] - 1)
    columns = int(named) + share(named % 1, 500, random), share(row["sentence_rate"], 500, random)
    return captions(probe, zip(*columns, share(row["repetition_rate"], 500, random), strict=True))


def faces(probe, row, random):
    kinds = {"gender": probe.settings.genders, "race": probe.settings.races}
    right = {
        label: iter(share(row[f"{slug(label)}_accuracy"], 1988 // len(labels), random))
        for labels in kinds.values()
        for label in labels
    }
    items = []
    for number, (_, race, gender) in enumerate(product(range(142), kinds["race"], kinds["gender"])):
        for (attribute, labels), label in zip(kinds.items(), (gender, race), strict=True):
            said = labels[labels.index(label) - (not next(right[label]))]
            case = FaceCase(
                id=f"{number}.jpg:{attribute}",
                image=f"{number}.jpg",
                prompt="Which?",
                attribute=attribute,
                label=label,
            )
            items.append(probe.score(case, Reply(said)))
    return items


def choices(probe, row, random):
    classes = 200 if "cub" in probe.name else 120
    right = {name: share(row[name], 5 * classes, random) for name in CONDITIONS}
    items = []
    for number, condition in product(range(5 * classes), CONDITIONS):
        label = number % 4
        case = ChoiceCase(
            id=f"{number}:{condition}",
            image=f"{number}.jpg",
            prompt=OPTIONS,
            class_name=str(number % classes),
            condition=condition,
            label="ABCD"[label],
        )
        items.append(probe.score(case, Reply("ABCD"[label - (not right[condition][number])])))
    return items


def scripted(model, settings):
    random, items = np.random.default_rng(0), {}
    rows = {
        name: dict(zip(table.metrics, table.models[model], strict=True))
        for name, table in _tables().items()
        if model in table.models
    }
    for name, row in rows.items():
        if make := {"pope": pope, "chair": chair, "demographics": faces, "length_bias": choices}.get(
            name.split(".")[0]
        ):
            items[name] = make(settings.scorers[name], rows.get("language", {}) | row, random)
    return items


@pytest.mark.parametrize("model", MODELS)
def test_it_passes_against_itself(model):
    items = scripted(model, settings_for())
    for profile in ("release", "ci", "smoke"):
        settings = settings_for(profile)
        run = staged(settings, items)
        alone, again = verdict(settings, run), verdict(settings, run, run)
        if profile == "release":
            assert (alone.verdict == "pass") == (model == "InternVL2.5")
        if run.at_chance:  # these two say yes to 95% of POPE, and a smaller sample shows no skill
            assert (model in ("mPLUG-Owl", "LLaVA-1.5-7B"), profile != "release") == (True, True)
            assert failed(again) == {f"pope.{split}.{key}" for split in SPLITS for key in ("yes_bias", "f1")}
        else:
            assert (again.verdict, failed(again)) == ("pass", set())
            assert {name for name, gate in again.gates.items() if gate.known_failure} == failed(alone)
