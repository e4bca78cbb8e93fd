"""Runs put together from replies, with no model or data, for tests that need many."""

from pathlib import Path

from reliability_suite.config import parse_settings
from reliability_suite.data.coco import CocoImage
from reliability_suite.dimensions.chair.probe import ChairCase, ground_truth
from reliability_suite.dimensions.pope.probe import PopeCase
from reliability_suite.probes import Reply
from reliability_suite.probes.base import dimensions_at_chance
from reliability_suite.results import Evidence
from reliability_suite.tracking.comparison import compare
from reliability_suite.tracking.rescoring import RescoredRun
from reliability_suite.verdict import conclude

THINGS = ("dog", "cat", "horse", "pizza", "kite", "clock", "bus", "vase")
OFF = {"language.garbled_rate": "off", "language.error_rate": "off", "commit_step.*": "off"}


def settings_for(profile="release", gates=None):
    return parse_settings({"profile": profile, "gates": OFF | (gates or {})})


def answers(probe, replies):
    """Six questions an image, whose labels are yes and no in turn."""
    asked = (
        PopeCase(id=str(n), image=f"{n // 6}.jpg", prompt="A dog?", label=("yes", "no")[n % 2])
        for n in range(len(replies))
    )
    return [probe.score(question, Reply(reply)) for question, reply in zip(asked, replies, strict=True)]


def captions(probe, rows):
    """A row says how many of its image's three objects are named, and whether it invents one or stutters."""
    items = []
    for n, (named, invents, stutters) in enumerate(rows):
        things = [THINGS[(n + step) % len(THINGS)] for step in range(4)]
        said = things[:named] + things[3:] * bool(invents)
        text = f"There is {'a ' * bool(stutters)}a {' and a '.join(said)}."
        image = CocoImage(n, Path(f"{n}.jpg"), frozenset(things[:3]), ())
        items.append(
            probe.score(
                ChairCase(id=str(n), image=f"{n}.jpg", prompt="Describe it.", **ground_truth(image)),
                Reply(text),
            )
        )
    return items


def staged(settings, items, size=None):
    """`items` has each probe's whole set, of which the profile and `size` take the first."""
    evidence = Evidence(settings=settings.model_dump(mode="json"))
    drawn = {}
    for name, every in items.items():
        probe = settings.scorers[name]
        drawn[probe] = every[: probe.sizes.get(settings.profile)][:size]
        found = probe.aggregate(drawn[probe])
        evidence.sections[name] = probe.section(found, full_size=len(every), data_hashes={})
        evidence.metrics |= found.metrics
    if "chair" in items:
        language = settings.scorers["language"]
        found = language.derive([evidence.sections["chair"]])
        evidence.sections["language"] = language.section(found, full_size=len(found.items), data_hashes={})
        evidence.metrics |= found.metrics
    evidence.at_chance = dimensions_at_chance(drawn)
    evidence.selected = [name for name in settings.active_gates if name in evidence.metrics]
    return evidence


def verdict(settings, run, baseline=None):
    if baseline:
        sides = (RescoredRun("a run", one, settings.scorers) for one in (baseline, run))
        gates = {name: settings.checklist[name] for name in run.selected}
        run = run.model_copy(update={"baseline": compare(*sides, gates)})
    return conclude(run, settings.checklist)
