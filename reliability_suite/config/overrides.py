"""Overrides of single settings by dotted key, from `--set KEY=VALUE` or from Python."""

import fnmatch
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from reliability_suite.common.options import OPTIONS, Options, flag, not_blank
from reliability_suite.common.validation import suggestion
from reliability_suite.config.settings import Settings, parse_settings
from reliability_suite.errors import SettingsError
from reliability_suite.gates.limits import Entry, Limit

Key = tuple[str, ...]

_KEY_PART = r"""(?:"[^"]+"|'[^']+'|[^."']+)"""


class Override(NamedTuple):
    key: Key
    value: Any
    source: str  # the option that gave it


def given_overrides(options: Options, overrides: Mapping[str, object]) -> list[Override]:
    """Everything that is laid over the file. A setting that two sources give is an error."""
    whole = [Override(*_parse(assignment), "--set") for assignment in options.set]
    whole += [Override(_split(key), value, "overrides") for key, value in overrides.items()]
    for name, value in options.given().items():
        if setting := OPTIONS[name].metadata["setting"]:
            checked = not_blank(value, flag(name)) if isinstance(value, str) else value
            whole.append(Override(_split(setting), checked, flag(name)))
    given = [leaf for override in whole for leaf in _flattened(*override)]
    for first, second in combinations(given, 2):
        shorter, longer = sorted((first.key, second.key), key=len)
        # A later --set replaces an earlier one, but a value and a table cannot be merged.
        clash = first.source != second.source or (shorter != longer and shorter[0] != "gates")
        if clash and longer[: len(shorter)] == shorter:
            raise SettingsError(f"{'.'.join(shorter)} is given by both {first.source} and {second.source}")
    return given


def _split(key: str) -> Key:
    """The parts of a dotted key. As in TOML, quotes keep a part's dots."""
    if not re.fullmatch(rf"{_KEY_PART}(?:\.{_KEY_PART})*", key.strip()):
        raise SettingsError(f"{key!r} is not a dotted key, as in --set chair.decoding.steps=64")
    return tuple(part.strip("\"'") for part in re.findall(_KEY_PART, key.strip()))


def nested(key: Key, value: Any) -> Any:
    return {key[0]: nested(key[1:], value)} if key else value


def _flattened(key: Key, value: Any, source: str) -> Iterator[Override]:
    """A table stands for each of its keys, so that it changes no other."""
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_unset=True)
    if isinstance(value, Mapping) and value:
        for part, inner in value.items():
            yield from _flattened((*key, part), inner, source)
    else:
        yield Override(key, os.fspath(value) if isinstance(value, os.PathLike) else value, source)


def _parse(assignment: str) -> tuple[Key, Any]:
    """Read KEY=VALUE. The value is TOML, unless it is not valid as such or the setting takes only text."""
    name, equals, text = not_blank(assignment, "--set").partition("=")
    if not equals:
        raise SettingsError(f"--set takes KEY=VALUE, such as chair.decoding.steps=64, not {name!r}")
    key, text = _split(name), not_blank(text, f"--set {name}")
    with suppress(ValueError, RecursionError):
        # In brackets, so that a comment or a second line makes it text and is not dropped.
        ((value,),) = tomllib.loads(f"value = [{text}]").values()
        if isinstance(value, dict | str) or _fits(key, value) or not _fits(key, text):
            return key, value
    return key, text


def _fits(key: Key, value: object) -> bool:
    try:
        parse_settings(nested(key, value))
    except ValidationError as error:
        return all(problem["type"] == "missing" for problem in error.errors())  # the file may have those
    return True


def overridden_gates(settings: Settings, overrides: list[Override]) -> dict[str, Any]:
    """The [gates] table, changed metric by metric, so that each keeps the bounds that no override names."""
    specs = settings.specs
    limits = {name: spec.default for name, spec in specs.items()}
    limits |= {name: gate.limit for name, gate in settings.checklist.items() if gate.limit}
    entries = {name: _fields(entry) for name, entry in settings.gates.items()}
    table = {name: entry or "off" for name, entry in entries.items()}

    # These two come last, as they apply only to the metrics that have a limit by then.
    for key, value, _ in sorted(
        overrides, key=lambda override: override.key[-1] in ("tolerance", "rule_out")
    ):
        off, field = value == "off", key[-1]
        if not (off or field in Entry.model_fields):
            hint = suggestion(field, Entry.model_fields)
            raise SettingsError(f'{".".join(key)} must be "off" or a limit such as {{ max = 0.1 }}; {hint}')
        pattern = ".".join(key[1:] if off else key[1:-1])
        names = fnmatch.filter(specs, pattern) or [pattern]  # validation refuses one that matches nothing
        if not off and field in Limit.model_fields:
            for name in names:
                kept = _fields(limits.get(name)) | entries.get(name, {})
                table[name] = entries[name] = kept | {field: value}
            continue
        for name in [name for name in names if name in settings.checklist or name in table] or names:
            if off:
                table[name] = "off"
            elif table.get(name) != "off":
                table[name] = entries[name] = entries.get(name, {}) | {field: value}
    return table


def _fields(limit: Limit | None) -> dict[str, Any]:
    return limit.model_dump(exclude_none=True) if limit else {}
