"""How often each 95% interval holds the truth, in seeded simulations at the default sizes."""

import sys
from collections.abc import Callable, Iterator

import numpy as np
from scipy.special import expit, ndtr

from reliability_suite import stats

Trial = Iterator[tuple[str, float, stats.Estimate]]


def pope(random: np.random.Generator, images: int = 500) -> Trial:
    """Six questions per image, with a difficulty drawn per image."""
    clusters, present = np.arange(images).repeat(6).tolist(), np.arange(images * 6) % 2 == 0
    miss, alarm = 0.25, 0.1
    difficulty = 2 * random.beta(0.5, 0.5, images).repeat(6)
    wrong = random.random(images * 6) < difficulty * np.where(present, miss, alarm)
    hit = present & ~wrong
    yield "rate", (miss + alarm) / 2, stats.ratio(wrong, 1, clusters)
    yield "F1", 2 * (1 - miss) / (2 - miss + alarm), stats.ratio(2 * hit, 2 * hit + wrong, clusters)
    yield "yes-bias", (alarm - miss) / 2, stats.net_rate(wrong & ~present, wrong & present, clusters)


def demographics(random: np.random.Generator) -> Trial:
    yield "gender gap", -0.03, stats.unpaired_rate_diff(random.random(994) < 0.92, random.random(994) < 0.95)
    for name, rates in {"worst group, alone": [0.2, *[0.5] * 6], "worst group, all tied": [0.5] * 7}.items():
        yield name, min(rates), stats.min_rate([random.random(284) < rate for rate in rates])


def length_bias(random: np.random.Generator, classes: int = 120) -> Trial:
    """Five images per class, with a difficulty drawn per class and condition around a shared one."""
    shared = random.normal(size=classes)
    before, after = (
        random.random(classes * 5) < expit(mean + shared + random.normal(size=classes)).repeat(5)
        for mean in (-1, 1)
    )
    grid, weights = np.polynomial.hermite_e.hermegauss(40)
    truth = (expit(1 + 2**0.5 * grid) - expit(-1 + 2**0.5 * grid)) @ weights / weights.sum()
    yield "length gap", truth, stats.paired_rate_diff(before, after, np.arange(classes).repeat(5).tolist())


def commit_step(random: np.random.Generator, images: int = 500) -> Trial:
    """Three mentions per image, 15% of them hallucinated, with an offset drawn per image and kind."""
    clusters, wrong = np.arange(images).repeat(3), random.random(images * 3) < 0.15
    offsets = random.normal(size=(images, 2))[clusters, wrong.astype(int)]
    scores = wrong + offsets + random.normal(size=images * 3)
    yield "AUC", float(ndtr(0.5)), stats.auc(scores, wrong, clusters.tolist())
    yield "attention difference", 1, stats.mean_diff(scores, wrong, clusters.tolist())


SIMULATIONS = (pope, demographics, length_bias, commit_step)


def coverage(simulation: Callable[[np.random.Generator], Trial], runs: int) -> dict[str, float]:
    random, held = np.random.default_rng(0), {}
    for _ in range(runs):
        for name, truth, estimate in simulation(random):
            held[name] = held.get(name, 0) + (estimate.low <= truth <= estimate.high)
    return {name: count / runs for name, count in held.items()}


if __name__ == "__main__":
    for simulation in SIMULATIONS:
        for name, share in coverage(simulation, int(sys.argv[1]) if sys.argv[1:] else 5000).items():
            print(f"{name:<24}{share:.1%}")
