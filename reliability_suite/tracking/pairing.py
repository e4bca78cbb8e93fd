"""Which items two runs share, and whether they were asked the same things."""

from collections.abc import Iterable, Mapping
from typing import Any

from reliability_suite.errors import DataError
from reliability_suite.probes.base import CONTENT
from reliability_suite.probes.items import Case
from reliability_suite.report.wording import excerpt
from reliability_suite.tracking.rescoring import RescoredRun, image_identity

_PROMPT_SETTINGS = ("system_prompt", "template")

Hashes = Mapping[str, str]


def shared_ids(before: RescoredRun, after: RescoredRun) -> dict[str, list[str]]:
    sections = {name: after.evidence.sections[name] for name in after.probes}
    asked = {name: (section.data_hashes, section.items) for name, section in sections.items()}
    return shared_cases(before, after.name, after.evidence.settings.get("model", {}), asked)


def shared_cases(
    before: RescoredRun,
    run: str,
    model: Mapping[str, Any],
    asked: Mapping[str, tuple[Hashes, Iterable[Case]]],
) -> dict[str, list[str]]:
    """The ids that both runs ask, by section. Different data or prompts are refused, with the first named."""

    def refuse(kind: str, difference: str) -> DataError:
        return DataError(f"{run} cannot be compared with {before.name}, as their {kind} differ: {difference}")

    for key in _PROMPT_SETTINGS:
        if (was := before.evidence.settings.get("model", {}).get(key)) != model.get(key):
            raise refuse("prompts", f"model.{key} {_was(was, model.get(key))}")

    shared: dict[str, list[str]] = {name: [] for name in asked}
    for name, (hashes, cases) in asked.items():
        if (section := before.evidence.sections.get(name)) is None:
            continue
        if section.data_hashes.get(CONTENT) != hashes.get(CONTENT):
            raise refuse("data", f"for {name}, {_differing(section.data_hashes, hashes)}")
        earlier = {item.id: item for item in section.items}
        for case in {case.id: case for case in cases if case.id in earlier}.values():
            old = earlier[case.id]
            if old.prompt != case.prompt:
                raise refuse("prompts", f"item {case.id} of {name} {_was(old.prompt, case.prompt)}")
            if image_identity(old) != image_identity(case):
                raise refuse("data", f"item {case.id} of {name} has another image")
            shared[name].append(case.id)
    return shared


def nothing_shared(after: str, before: str) -> str:
    return f"{after} shares no item with {before}; use the same seed, data and gates"


def decoding_differences(before: RescoredRun, after: RescoredRun) -> dict[str, dict[str, tuple[Any, Any]]]:
    found = {}
    for name in after.probes:
        if name in before.probes:
            old, new = (_how_decoded(side, name) for side in (before, after))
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
        **{key: options.get(key) or None for key in ("processor", "resolution", "fit", "extra_body")},
    }


def _differing(old: Hashes, new: Hashes) -> str:
    names = [key for key in {**old, **new} if key != CONTENT and old.get(key) != new.get(key)]
    return (
        f"{', '.join(names)} changed"
        if names
        else "the seed or the settings that choose its questions changed"
    )


def _was(old: str | None, new: str | None) -> str:
    return "was {} and is {}".format(
        *("unset" if side is None else repr(excerpt(side)) for side in (old, new))
    )
