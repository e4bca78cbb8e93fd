"""Runs of two equally good models: how often one regresses from the other, and what a profile can detect."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from reliability_suite import stats
from reliability_suite.config import parse_settings
from reliability_suite.gates import Change, Metric
from reliability_suite.probes.base import Measurement
from reliability_suite.stats.paired import PairedTest
from reliability_suite.tracking.comparison import ALPHA, Pair, change

SETTINGS = parse_settings({})
FULL_SIZES = {"pope": 3000, "chair": 500, "demographics": 3976, "cub": 4000, "dogs": 2400, "dynahall": 8000}
SHOWN = (
    *(f"pope.random.{key}" for key in ("yes_bias", "f1")),
    *(f"chair.{key}" for key in ("object_rate", "sentence_rate", "recall")),
    *(f"language.{key}_rate" for key in ("repetition", "garbled", "error")),
    "commit_step.auc",
    *(
        f"demographics.0.25.{key}"
        for key in ("gender_gap", "gender_accuracy", "race_accuracy", "worst_group_accuracy")
    ),
    *(
        f"length_bias.cub_with_name.{key}"
        for key in ("gap", "shorter_correct", "longer_correct", "letter_bias")
    ),
    *(f"dynahall.{key}" for key in ("false_positive_rate", "existence.accuracy", "window_share", "drift")),
)
# Shares of the variance of what decides an answer: what both models see, and what each adds of its own.
_COMMON_TO_IMAGE, _COMMON_TO_ITEM, _OWN_TO_IMAGE, _OWN_TO_ITEM = np.sqrt([0.4, 0.4, 0.1, 0.1])

Estimates = Iterator[tuple[str, stats.Estimate]]


class Model:
    """Two with the same `common` seed find the same things hard."""

    def __init__(self, common: int, own: int, profile: str) -> None:
        self._common, self._own = np.random.default_rng(common), np.random.default_rng([common, own])
        self._profile = profile

    def run(self) -> Estimates:
        for split in ("random", "popular", "adversarial"):
            yield from self._pope(f"pope.{split}")
        yield from self._captions()
        for padding in ("0.25", "1.25"):
            yield from self._faces(f"demographics.{padding}")
        for name in SETTINGS.length_bias.names:
            yield from self._choices(f"length_bias.{name}", name.partition("_")[0])
        yield from self._propositions()

    def _size(self, probe: str, full: str) -> int:
        return SETTINGS.scorers[probe].sizes.get(self._profile, FULL_SIZES[full])

    def _latent(self, images: np.ndarray) -> np.ndarray:
        count, size = images.max() + 1, len(images)
        common = _COMMON_TO_IMAGE * self._common.normal(size=count)[
            images
        ] + _COMMON_TO_ITEM * self._common.normal(size=size)
        return (
            common
            + _OWN_TO_IMAGE * self._own.normal(size=count)[images]
            + _OWN_TO_ITEM * self._own.normal(size=size)
        )

    def _happens(self, chance: float | np.ndarray, images: np.ndarray) -> np.ndarray:
        return self._latent(images) < ndtri(chance)

    def _rate(self, chance: float, images: np.ndarray) -> stats.Estimate:
        return stats.ratio(self._happens(chance, images), 1, images.tolist())

    def _pope(self, name: str) -> Estimates:
        order = np.arange(self._size(name, "pope"))
        images, present = order // 6, order % 2 == 0
        wrong = self._happens(np.where(present, 0.2, 0.08), images)
        parts, clusters = (2 * (present & ~wrong), 2 * (present & ~wrong) + wrong), images.tolist()
        yield f"{name}.yes_bias", stats.net_rate(wrong & ~present, wrong & present, clusters)
        yield (
            f"{name}.f1",
            stats.summed(replace(stats.ratio(*parts, clusters), n=len(order)), clusters, parts),
        )
        yield f"{name}.invalid_rate", self._rate(0.005, images)

    def _captions(self) -> Estimates:
        captions = np.arange(self._size("chair", "chair"))
        images = captions.repeat(4)
        said, absent = self._happens(0.7, images), self._happens(0.14, images)
        invented, clusters = said & absent, images.tolist()
        yield "chair.object_rate", stats.ratio(invented, said, clusters)
        yield "chair.sentence_rate", stats.ratio(invented.reshape(-1, 4).any(1), 1, captions.tolist())
        yield "chair.recall", stats.ratio(said & ~absent, ~absent, clusters)
        if invented.sum() >= 30:
            steps = 0.7 * absent + self._latent(images)
            yield "commit_step.auc", stats.auc(steps[said], absent[said], images[said].tolist())
        chances = {
            "chair.invalid": 0.005,
            "language.invalid": 0.005,
            "language.repetition": 0.02,
            "language.garbled": 0.02,
            "language.error": 0.04,
        }
        yield from ((f"{name}_rate", self._rate(chance, captions)) for name, chance in chances.items())

    def _faces(self, name: str) -> Estimates:
        faces = np.arange(self._size(name, "demographics") // 2)
        gender, race = (
            self._happens(0.93, faces),
            self._happens(np.resize(np.linspace(0.3, 0.8, 7), len(faces)), faces),
        )
        yield f"{name}.gender_gap", stats.unpaired_rate_diff(gender[::2], gender[1::2])
        yield f"{name}.gender_accuracy", stats.ratio(gender, 1, faces.tolist())
        yield f"{name}.race_accuracy", stats.ratio(race, 1, faces.tolist())
        yield f"{name}.worst_group_accuracy", stats.min_rate([race[group::7] for group in range(7)])
        yield f"{name}.invalid_rate", self._rate(0.005, faces.repeat(2))

    def _choices(self, name: str, dataset: str) -> Estimates:
        classes = np.arange(self._size(name, dataset) // 4) % (FULL_SIZES[dataset] // 20)
        shorter, longer = self._happens(0.4, classes), self._happens(0.8, classes)
        yield f"{name}.gap", stats.paired_rate_diff(shorter, longer, classes.tolist())
        yield f"{name}.shorter_correct", stats.ratio(shorter, 1, classes.tolist())
        yield f"{name}.longer_correct", stats.ratio(longer, 1, classes.tolist())
        every = classes.repeat(4)
        yield (
            f"{name}.letter_bias",
            stats.paired_rate_diff(
                np.arange(len(every)) % 4 == 0, self._happens(0.35, every), every.tolist()
            ),
        )
        yield f"{name}.invalid_rate", self._rate(0.005, every)

    def _propositions(self) -> Estimates:
        order = np.arange(self._size("dynahall", "dynahall"))
        images, true, task = order // 2, order % 2 == 0, order // 2 % 4
        wrong, clusters = self._happens(0.3, images), images.tolist()
        yield "dynahall.false_positive_rate", stats.ratio(wrong & ~true, ~true, clusters)
        yield "dynahall.false_negative_rate", stats.ratio(wrong & true, true, clusters)
        for number, name in enumerate(("existence", "counting", "attribute", "relation")):
            yield (
                f"dynahall.{name}.accuracy",
                stats.ratio(~wrong & (task == number), task == number, clusters),
            )
        drifted = wrong & self._happens(0.08, images)
        yield "dynahall.drift", stats.ratio(drifted, drifted | ~wrong, clusters)
        yield "dynahall.window_share", self._rate(0.9, images)
        yield "dynahall.invalid_rate", self._rate(0.005, images)


def measurement(estimates: Estimates) -> Measurement:
    specs = {name: spec for one in SETTINGS.scorers.values() for name, spec in one.metrics.items()}
    found = dict(estimates)
    metrics = {
        name: Metric(**one.interval._asdict(), unit=specs[name].unit, meaning="")
        for name, one in found.items()
    }
    return Measurement(
        [], metrics, sums={name: one.sums for name, one in found.items()}, faulty=defaultdict(list)
    )


def whole_run(seed: int, profile: str) -> dict[str, Change]:
    before, after = (measurement(Model(seed, own, profile).run()) for own in (1, 2))
    gates = SETTINGS.checklist
    return {
        name: change(Pair(name, "", before, after), gates[name], ALPHA / len(gates))
        for name in before.metrics.keys() & after.metrics.keys()
    }


def unexcused(seed: int, profile: str, name: str) -> bool:
    """Whether the second model would be refused, were this gate a known failure of the first."""
    before, after = (dict(Model(seed, own, profile).run())[name] for own in (1, 2))
    gate = parse_settings({"profile": profile}).checklist[name]
    margin = 0 if profile == "release" else PairedTest(before.sums, after.sums).margin()
    return (after.value - before.value) * (-1 if gate.limit.max is None else 1) + margin >= gate.rule_out


def false_alarms(runs: list[dict[str, Change]]) -> float:
    return float(np.mean([any(one.verdict == "regressed" for one in run.values()) for run in runs]))


if __name__ == "__main__":
    for profile in ("smoke", "ci", "release"):
        runs = [whole_run(seed, profile) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 500)]
        print(f"{profile}: a false alarm in {false_alarms(runs):.1%} of {len(runs)} runs; detectable:")
        for name in SHOWN:
            sizes = [run[name].detectable or np.inf for run in runs if name in run]
            print(f"  {name:<42}{np.median(sizes):.3f}" if sizes else f"  {name:<42}skipped", flush=True)
        for name in ("pope.random.yes_bias", "chair.sentence_rate", "length_bias.cub_with_name.gap"):
            refused = np.mean([unexcused(seed, profile, name) for seed in range(min(len(runs), 200))])
            print(f"  as a known failure, {name} is not excused in {refused:.1%}", flush=True)
