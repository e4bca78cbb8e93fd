"""Finding and reading a config file, and laying the options over it."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reliability_suite.common import demo
from reliability_suite.common.demo import SUITES
from reliability_suite.common.validation import explain
from reliability_suite.config.settings import Settings
from reliability_suite.data.records import read_text
from reliability_suite.dimensions.language.fluency import GARBLED_RATE
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates.limits import Entry


@dataclass(frozen=True)
class Options:
    """What the command line can override, as it was typed."""

    suite_config: str | None = None
    model: str | None = None
    base: str | None = None
    steering: str | None = None
    data: str | None = None
    device: str | None = None
    dtype: str | None = None
    store: str | None = None
    profile: str | None = None
    step: str | None = None

    def as_layer(self) -> dict[str, Any]:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None and not value.strip():
                raise SettingsError(f"--{field.name.replace('_', '-')} is empty; is a shell variable unset?")
        model = {"path": self.model, "base": self.base, "device": self.device, "dtype": self.dtype}
        model |= {"steering": self.steering, "step": self.step}
        data = {"root": self.data} if self.data else {}
        own = {"store": self.store, "profile": self.profile}
        layer = {"model": {key: value for key, value in model.items() if value}, "data": data}
        return _checked(layer | {key: value for key, value in own.items() if value}, "options", folder=None)


def load_settings(
    options: Options, search_from: Iterable[Path] = (), *, or_demo: bool = True
) -> tuple[Settings, Path | None]:
    """The settings, and the file they came from. With neither a model nor data they are the demo's."""
    overrides = options.as_layer()
    # Whatever lies above an installed package has nothing to do with this run.
    starts = [Path.cwd(), *(folder for folder in search_from if folder != SUITES)]
    path = Path(options.suite_config) if options.suite_config else find_config(starts)
    layer = _merged(_read_layer(path) if path else {}, overrides)

    if or_demo and not (layer["model"].keys() & {"path", "base"} or layer["data"] or layer.get("own")):
        demos = _read_layer(demo.CONFIG)
        for key, gate in (("judge", "language.error_rate"), ("fluency", GARBLED_RATE)):
            if key in layer.get("language", {}):  # to be tried on the demo, which otherwise does without
                del demos["gates"][gate]
        layer = _merged(demos, layer)
    try:
        settings = Settings.model_validate(layer)
        _check_gates(settings)
    except (ValidationError, SettingsError) as error:
        raise SettingsError(
            f"{path}: {explain(error) if isinstance(error, ValidationError) else error}"
        ) from None
    return settings, path


def _check_gates(settings: Settings) -> None:
    gates = settings.checklist  # building it checks the patterns
    for name in settings.own:
        accuracy, floor = (f"own.{name}.{key}" for key in ("accuracy", "invalid_rate"))
        if accuracy not in gates and gates[floor].limit:
            raise SettingsError(f'own.{name} has no limit; add "{accuracy}" = {{ min = 0.9 }} to [gates]')


def stored_settings(recorded: Mapping[str, Any], source: str) -> Settings:
    """The settings in a run's results. The files that they name need not be at hand."""
    try:
        return Settings.model_validate({key: value for key, value in recorded.items() if key != "limit"})
    except ValidationError as error:
        raise DataError(f"{source} is damaged: settings.{explain(error)}") from None


def with_gates_of(path: Path, settings: Settings) -> Settings:
    """The settings, with a config's [gates] laid over their own."""
    if not (gates := _read_layer(path).get("gates")):
        raise SettingsError(f"{path} has no [gates], and nothing else can change without a new run")
    return Settings.model_validate(_merged(settings.model_dump(), {"gates": gates}))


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
    table = _table(path)
    if table is None:
        raise SettingsError(f"{path} has no [tool.reliability] table")
    return _checked(table, str(path), path.parent)


def _checked(table: Any, source: str, folder: Path | None) -> dict[str, Any]:
    """The keys that a source sets, checked and with absolute paths."""
    try:
        settings = Settings.model_validate(table, context=folder)
    except ValidationError as error:
        raise SettingsError(f"{source}: {explain(error)}") from None
    return settings.model_dump(exclude_unset=True)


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
