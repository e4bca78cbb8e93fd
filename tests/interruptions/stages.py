"""The stages of a run at which a test can step in."""

from itertools import count
from pkgutil import resolve_name

# What is about to be called, and how many calls are let through first.
STAGES = {
    "planning": ("runs.evaluator:Evaluator", "plan", 0),
    "hashing": ("models.checkpoints.folder:Folder", "hashes", 0),
    "loading": ("models.families.dream_vl:DreamVL", "_load", 0),
    "decoding": ("models.families.dream_vl:DreamVL", "_decode", 2),
    "scoring": ("runs.run:Run", "score", 0),
    "reporting": ("report.files", "_write", 4),  # the early error's three files, and the page
}


def step_in(stage, action, replace=setattr):
    """Call `action` once, when the stage is reached."""
    place, name, let_through = STAGES[stage]
    owner, calls = resolve_name(f"reliability_suite.{place}"), count()
    original = getattr(owner, name)

    def preceded(*arguments, **keywords):
        if next(calls) == let_through:
            action()
        return original(*arguments, **keywords)

    replace(owner, name, preceded)
