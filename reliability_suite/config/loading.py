"""Finding and reading a config file, and laying the options over it."""

import tomllib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reliability_suite.common import demo
from reliability_suite.common.demo import SUITES
from reliability_suite.common.options import Options
from reliability_suite.common.validation import explain
from reliability_suite.config.overrides import given_overrides, nested, overridden_gates
from reliability_suite.config.settings import Settings, parse_settings
from reliability_suite.data.records import read_text
from reliability_suite.dimensions.language.fluency import GARBLED_RATE
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates.limits import Entry


def load_settings(
    options: Options,
    search_from: Iterable[Path] = (),
    *,
    or_demo: bool = True,
    overrides: Mapping[str, object] | None = None,
) -> tuple[Settings, Path | None]:
    """Read the settings, and name their file. With neither a model nor data they are the demo's.

    `overrides` is `--set` for Python: it maps dotted keys to values.
    """
    given = given_overrides(options, overrides or {})
    gates = [override for override in given if override.key[0] == "gates"]
    changes: dict[str, Any] = reduce(
        _merged, (nested(key, value) for key, value, _ in given if key[0] != "gates"), {}
    )
    # Whatever lies above an installed package has nothing to do with this run.
    starts = [Path.cwd(), *(folder for folder in search_from if folder != SUITES)]
    path = options.path("suite_config") or find_config(starts)
    layer = _read_layer(path) if path else {}
    try:
        if "data" in changes:  # expanded first, so that its root replaces the folders that the file names
            changes |= parse_settings({"data": changes["data"]}).model_dump(exclude_unset=True)
        demos = _demo_layer(_merged(layer, changes)) if or_demo else {}
        layer = _merged(demos, layer)
        layer = _merged(_with_default_tables(layer, parse_settings({}), changes), changes)
        settings = parse_settings(layer)
        if gates:
            settings = parse_settings(layer | {"gates": overridden_gates(settings, gates)})
        _check_gates(settings)
    except ValidationError as error:
        place = error.errors()[0]["loc"]
        blamed = (source for key, _, source in given if key[: len(place)] == place[: len(key)])
        raise SettingsError(f"{next(blamed, given[0].source if given else path)}: {explain(error)}") from None
    except SettingsError as error:
        # Any --set may be why a gate of the file's matches nothing.
        sources = ["--set" if options.set else "overrides" if overrides else None, path]
        raise SettingsError(f"{' over '.join(str(name) for name in sources if name)}: {error}") from None
    return settings, path


def _with_default_tables(layer: dict[str, Any], defaults: object, changes: dict[str, Any]) -> dict[str, Any]:
    """Start each changed table that the layer lacks from its default, so that its other keys stay."""
    tables = {}
    for key in (key for key, change in changes.items() if isinstance(change, dict)):
        default = getattr(defaults, key, None)
        start = layer.get(key, default if isinstance(default, dict) else {})
        tables[key] = _with_default_tables(start, default, changes[key]) if isinstance(start, dict) else start
    return layer | tables


def _demo_layer(layer: dict[str, Any]) -> dict[str, Any]:
    """The demo's settings, or none if the layer names a model or data."""
    model, language = (
        table if isinstance(table := layer.get(key), dict) else {} for key in ("model", "language")
    )
    if model.keys() & {"path", "base", "adapter"} or layer.get("data") or layer.get("own"):
        return {}
    demos = _read_layer(demo.CONFIG)
    for key, gate in (("judge", "language.error_rate"), ("fluency", GARBLED_RATE)):
        if key in language:  # to be tried on the demo, which otherwise does without
            del demos["gates"][gate]
    return demos


def _check_gates(settings: Settings) -> None:
    gates = settings.checklist  # building it checks the patterns
    for name in settings.table("own"):
        accuracy, floor = (f"own.{name}.{key}" for key in ("accuracy", "invalid_rate"))
        if accuracy not in gates and gates[floor].limit:
            raise SettingsError(f'own.{name} has no limit; add "{accuracy}" = {{ min = 0.9 }} to [gates]')


def stored_settings(recorded: Mapping[str, Any], source: str) -> Settings:
    """The settings in a run's results. The files that they name need not be at hand."""
    try:
        return parse_settings({key: value for key, value in recorded.items() if key != "limit"})
    except ValidationError as error:
        raise DataError(f"{source} is damaged: settings.{explain(error)}") from None


def with_gates_of(path: Path, settings: Settings) -> Settings:
    """The settings, with a config's [gates] laid over their own."""
    if not (gates := _read_layer(path).get("gates")):
        raise SettingsError(f"{path} has no [gates], and nothing else can change without a new run")
    return parse_settings(_merged(settings.model_dump(), {"gates": gates}))


def find_config(starts: Iterable[Path]) -> Path | None:
    for start in starts:
        for folder in (start, *start.parents):
            if (path := folder / "reliability.toml").is_file():
                return path
            if (path := folder / "pyproject.toml").is_file() and _table(path) is not None:
                return path
            if (folder / ".git").exists():
                break
    return None


def _table(path: Path) -> Any:
    try:
        content = tomllib.loads(read_text(path))
    except DataError as error:
        raise SettingsError(str(error)) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    return content.get("tool", {}).get("reliability") if path.name == "pyproject.toml" else content


def _read_layer(path: Path) -> dict[str, Any]:
    """The keys that a file sets, validated and with absolute paths."""
    if (table := _table(path)) is None:
        raise SettingsError(f"{path} has no [tool.reliability] table")
    try:
        return parse_settings(table, path.parent).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise SettingsError(f"{path}: {explain(error)}") from None


def _merged(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    merged = base | over
    for key in base.keys() & over.keys():
        if key == "gates":
            merged[key] = _merged_gates(base[key], over[key])
        elif isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(base[key], over[key])
    return merged


def _merged_gates(base: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """A limit or "off" replaces the entries that it matches. A tolerance or rule_out alone replaces none."""
    alone = {key for key, entry in over.items() if entry != "off" and not Entry(**entry).bounds}
    merged = {name: base[name] for name in base if not any(fnmatchcase(name, p) for p in over.keys() - alone)}
    for key, entry in over.items():
        if key not in alone or key not in merged:
            merged[key] = entry
        elif merged[key] != "off":
            merged[key] = merged[key] | {field: size for field, size in entry.items() if size is not None}
    return merged
