"""Which items two runs share, and whether they were asked the same things."""

from collections.abc import Mapping
from typing import Any

from reliability_suite.errors import DataError
from reliability_suite.probes.base import CONTENT
from reliability_suite.report.wording import excerpt
from reliability_suite.tracking.rescoring import RescoredRun

_PROMPT_SETTINGS = ("system_prompt", "template")


def shared_ids(before: RescoredRun, after: RescoredRun) -> dict[str, list[str]]:
    """By section. Different data or prompts are refused, with the first difference named."""

    def refuse(kind: str, difference: str) -> DataError:
        return DataError(
            f"{after.name} cannot be compared with {before.name}, as their {kind} differ: {difference}"
        )

    for key in _PROMPT_SETTINGS:
        old, new = (one.evidence.settings.get("model", {}).get(key) for one in (before, after))
        if old != new:
            raise refuse("prompts", f"model.{key} {_was(old, new)}")

    shared: dict[str, list[str]] = {name: [] for name in after.probes}
    for name in shared:
        if name not in before.probes:
            continue
        old_items, new_items = before.items(name), after.items(name)
        shared[name] = [one for one in new_items if one in old_items]
        hashes = [one.evidence.sections[name].data_hashes for one in (before, after)]
        if hashes[0].get(CONTENT) != hashes[1].get(CONTENT):
            raise refuse("data", f"for {name}, {_differing(*hashes)}")
        for one in shared[name]:
            old, new = old_items[one], new_items[one]
            if old.prompt != new.prompt:
                raise refuse("prompts", f"item {one} of {name} {_was(old.prompt, new.prompt)}")
            if old.image != new.image:
                raise refuse("data", f"item {one} of {name} has another image")
    return shared


def nothing_shared(after: str, before: str) -> str:
    return f"{after} shares no item with {before}; use the same seed, data and gates"


def decoding_differences(before: RescoredRun, after: RescoredRun) -> dict[str, dict[str, tuple[Any, Any]]]:
    found = {}
    for name in after.probes:
        if name in before.probes:
            old, new = (_how_decoded(one, name) for one in (before, after))
            if fields := {
                key: (old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)
            }:
                found[name] = fields
    return found


def _how_decoded(run: RescoredRun, name: str) -> dict[str, Any]:
    evidence = run.evidence
    decoding, options = evidence.sections[name].decoding, evidence.settings.get("model", {})
    return {
        **(decoding.model_dump(mode="json") if decoding else {}),
        "dtype": evidence.model and evidence.model.dtype,
        "steering": evidence.steering and evidence.steering.digest[:8],
        **{key: options.get(key) or None for key in ("processor", "resolution", "fit")},
    }


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> str:
    names = [key for key in {**old, **new} if key != CONTENT and old.get(key) != new.get(key)]
    return (
        f"{', '.join(names)} changed"
        if names
        else "the seed or the settings that choose its questions changed"
    )


def _was(old: str | None, new: str | None) -> str:
    return "was {} and is {}".format(*("unset" if one is None else repr(excerpt(one)) for one in (old, new)))
