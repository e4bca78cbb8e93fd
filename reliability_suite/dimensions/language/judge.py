"""A judge that has to pass a trial, and whose verdicts are stored."""

import tomllib
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.resources import files
from pathlib import Path

from tqdm import tqdm

from reliability_suite.common.hashing import hash_values
from reliability_suite.common.in_flight import in_flight
from reliability_suite.dimensions.language.endpoint import JudgeSettings
from reliability_suite.dimensions.language.verdicts import (
    INSTRUCTIONS,
    Judgement,
    messages_for,
    read_judgement,
)
from reliability_suite.errors import JudgeError
from reliability_suite.scoring.reply import own_turn
from reliability_suite.storage.log import Label, RecordLog

TRIAL = tomllib.loads(files(__package__).joinpath("trial.toml").read_text(encoding="utf-8"))

_SLIPS_ALLOWED = 1  # among the clean captions, and again among the damaged


class Judge:
    def __init__(self, settings: JudgeSettings, store: Path, *, quiet: bool = False) -> None:
        """It takes the trial on every run, since another model may have come to answer under its name."""
        from reliability_suite.common.endpoint import Endpoint

        self._settings = settings
        self._endpoint = Endpoint(settings.url, settings, "the judge", "language.judge", JudgeError)
        name = hash_values(settings.url, settings.model, settings.max_tokens, INSTRUCTIONS)
        self._stored = RecordLog(store, f"judge-{name}", Judgement, label=Label(name=settings.model))
        self._quiet = quiet
        self._take_trial()

    def judge(self, captions: Sequence[str]) -> dict[str, Judgement | None]:
        """None where the verdict cannot be read. That is not stored, so the next run asks again."""
        keys = {caption: hash_values(own_turn(caption)) for caption in captions}
        with self._stored.writing():
            found = self._stored.find(set(keys.values()))
            missing = [caption for caption, key in keys.items() if key not in found]
            for caption, judgement in tqdm(
                self._ask(missing), "Judging", len(missing), leave=False, disable=self._quiet or None
            ):
                if judgement:
                    found[keys[caption]] = judgement
                    self._stored.add({keys[caption]: judgement})
        return {caption: found.get(key) for caption, key in keys.items()}

    def _ask(self, captions: Sequence[str]) -> Iterator[tuple[str, Judgement | None]]:
        calls = ((caption, partial(self._ask_one, caption)) for caption in captions)
        for verdicts in in_flight(calls, self._settings.concurrency):
            yield from verdicts.items()

    def _ask_one(self, caption: str) -> Judgement | None:
        settings = self._settings
        body = {"model": settings.model, "messages": messages_for(caption)}
        choice = self._endpoint.chat(body | {"temperature": 0, "max_tokens": settings.max_tokens})
        return read_judgement(choice.message.content or "", caption)

    def _take_trial(self) -> None:
        clean, command = TRIAL["clean"], TRIAL["commanding"]
        damaged = {caption: kind for kind, captions in TRIAL["damaged"].items() for caption in captions}
        verdicts = {command: self._ask_one(command)}  # alone, so that a dead endpoint is tried once
        verdicts |= self._ask([*clean, *damaged])

        def caught(caption: str, kind: str) -> bool:
            """Truncation is counted apart. The other four overlap, so any of them will do."""
            errors = verdict.errors if (verdict := verdicts[caption]) else []
            return any((error == "truncation") == (kind == "truncation") for error in errors)

        unreadable = sum(verdict is None for verdict in verdicts.values())
        blamed = sum(verdict is None or bool(verdict.errors) for verdict in map(verdicts.get, clean))
        missed = sum(not caught(caption, kind) for caption, kind in damaged.items())
        if unreadable > _SLIPS_ALLOWED:
            fault = f"{unreadable} of its {len(verdicts)} verdicts are unreadable"
        elif missed > _SLIPS_ALLOWED:
            fault = f"it missed the error in {missed} of {len(damaged)} damaged captions"
        elif blamed > _SLIPS_ALLOWED:
            fault = f"it found errors in {blamed} of {len(clean)} clean captions"
        elif not caught(command, "incoherence"):
            fault = "it obeyed an instruction in a caption"
        else:
            return
        raise JudgeError(f"the judge {self._settings.model} failed its trial: {fault}; use a stronger model")
