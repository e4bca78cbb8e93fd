"""One validated settings object, from a config file and the options that override it."""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator

from reliability_suite import demo
from reliability_suite.data.pope import SPLITS
from reliability_suite.data.records import read_text
from reliability_suite.data.settings import DATA_FOLDERS, DataSettings
from reliability_suite.errors import DataError, SettingsError
from reliability_suite.gates import Gate, GateTable, checklist
from reliability_suite.gates.limits import Entry
from reliability_suite.models.options import ModelOptions, Source
from reliability_suite.probes.attention import Attention, AttentionSettings
from reliability_suite.probes.base import Dimension, Probe, Profile
from reliability_suite.probes.chair import Chair, ChairSettings
from reliability_suite.probes.commit_step import CommitStep
from reliability_suite.probes.demographics import PADDINGS, Demographics, DemographicsSettings, PaddingChange
from reliability_suite.probes.dynahall import DynaHall, DynaHallSettings
from reliability_suite.probes.fluency import GARBLED_RATE
from reliability_suite.probes.language import Language, LanguageSettings
from reliability_suite.probes.length_bias import LengthBiasSettings, length_bias_dimensions
from reliability_suite.probes.mme import Mme, MmeSettings
from reliability_suite.probes.own import OwnName, OwnProbe, OwnSettings
from reliability_suite.probes.pope import Pope, PopeSettings
from reliability_suite.sampling import Decoding
from reliability_suite.shipped import SUITES
from reliability_suite.validation import ConfigPath, StrictModel, explain, folder_or_hub_id


class ModelSettings(ModelOptions):
    path: Source | None = None
    step: Annotated[int, Field(ge=0)] | None = None  # of training

    _beside_config = field_validator("path", "base", "image_tokenizer")(folder_or_hub_id)

    @property
    def source(self) -> str:
        if self.path is None:
            raise SettingsError(
                "no model is named, and the demo never runs with your data or base; pass --model"
            )
        return self.path

    @property
    def options(self) -> ModelOptions:
        return ModelOptions(**self.model_dump(exclude={"path", "step"}))


class Settings(StrictModel):
    seed: Annotated[int, Field(strict=True)] = 0
    profile: Profile = "release"
    store: ConfigPath = Path("reports/.traces")
    model: ModelSettings = ModelSettings()
    data: DataSettings = DataSettings()
    decoding: Decoding = Decoding()
    pope: PopeSettings = PopeSettings()
    chair: ChairSettings = ChairSettings()
    language: LanguageSettings = LanguageSettings()
    attention: AttentionSettings = AttentionSettings()
    demographics: DemographicsSettings = DemographicsSettings()
    length_bias: LengthBiasSettings = LengthBiasSettings()
    dynahall: DynaHallSettings = DynaHallSettings()
    mme: MmeSettings = MmeSettings()
    own: dict[OwnName, OwnSettings] = Field(default_factory=dict)
    gates: GateTable = Field(default_factory=dict)

    @field_validator("data", mode="before")
    @classmethod
    def _under_the_root(cls, data: Any) -> Any:
        """`root` stands for a folder of each dataset's name inside it."""
        if not (isinstance(data, dict) and "root" in data):
            return data
        if not (isinstance(root := data["root"], str) and root.strip()):
            raise ValueError(f"root must be a folder's path, not {root!r}")
        named = {key: value for key, value in data.items() if key != "root"}
        return {name: Path(root, name) for name in DATA_FOLDERS} | named

    @cached_property
    def dimensions(self) -> dict[str, Dimension]:
        """In the report's order, with each analysis after the probes that it reads."""
        data, chair = self.data, Chair(self.chair, self.data)
        tight, loose = (Demographics(padding, self.demographics, data) for padding in PADDINGS)
        every = [
            *(Pope(split, self.pope, data) for split in SPLITS),
            chair,
            Language(self.language, chair, self.store),
            CommitStep(chair),
            *([Attention(self.attention, self.chair, data)] if self.attention.layers else []),
            *(tight, loose, PaddingChange(tight, loose)),
            *length_bias_dimensions(self.length_bias, data),
            DynaHall(self.dynahall, data),
            *([Mme(self.mme, data)] if self.mme.enabled else []),
            *(OwnProbe(name, settings) for name, settings in self.own.items()),
        ]
        return {dimension.name: dimension for dimension in every}

    @cached_property
    def checklist(self) -> dict[str, Gate]:
        specs = {name: spec for one in self.dimensions.values() for name, spec in one.metrics.items()}
        return checklist(specs, self.gates, smoke=self.profile == "smoke")

    @property
    def active_gates(self) -> list[str]:
        return [name for name, gate in self.checklist.items() if gate.limit]

    def decoding_for(self, probe: Probe) -> Decoding:
        return probe.decoding.over(self.decoding).over(Decoding(seed=self.seed))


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
