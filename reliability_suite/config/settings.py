"""The settings of a run, as one validated object."""

from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, create_model, field_validator

from reliability_suite.common.endpoint_settings import base_url, is_url
from reliability_suite.common.validation import ConfigPath, StrictModel, folder_or_hub_id
from reliability_suite.data.settings import DataSettings
from reliability_suite.dimensions import datasets, registry
from reliability_suite.errors import SettingsError
from reliability_suite.gates import Gate, GateTable, MetricSpec, checklist
from reliability_suite.models.options import ModelOptions, Source
from reliability_suite.probes.base import AnyProbe, Profile, Scorer
from reliability_suite.probes.dimension import Context
from reliability_suite.probes.items import dimension_of
from reliability_suite.sampling import Decoding


class ModelSettings(ModelOptions):
    path: Source | None = None
    """The checkpoint folder, Hub id, server (`http://HOST:PORT/v1`) or adapter factory
    (`package.module:factory`) to gate. By default, the demo."""
    step: Annotated[int, Field(ge=0)] | None = None
    """The training step to record. By default, the one in the checkpoint's `trainer_state.json` or folder
    name."""

    _beside_config = field_validator("path", "base", "image_tokenizer")(folder_or_hub_id)

    @field_validator("path")
    @classmethod
    def _holds_no_secret(cls, path: str | None) -> str | None:
        return base_url(path) if path and is_url(path) else path

    def check_local(self, command: str, why: str) -> None:
        """Refuse a served model, for a command that needs the network in this process."""
        if is_url(self.path):
            raise SettingsError(f"{command} cannot use a served model, as it {why}; name a checkpoint")

    def source(self) -> str:
        """The model's name. Without one it raises, so call it before any data is read."""
        if self.path is None:
            raise SettingsError(
                "no model is named, and the demo never runs with your data or base; pass --model"
            )
        return self.path

    @property
    def options(self) -> ModelOptions:
        return ModelOptions(**self.model_dump(exclude={"path", "step"}))


class Settings(StrictModel):
    """The settings that belong to no dimension. `parse_settings` gives these with every dimension's table."""

    seed: Annotated[int, Field(strict=True)] = 0
    """The seed that draws the samples and seeds decoding."""
    profile: Profile = "release"
    """The size of the samples: `smoke`, `ci` or `release`."""
    store: ConfigPath = Path("reports/.traces")
    """The folder of the trace store, which caches replies between runs."""
    model: ModelSettings = ModelSettings()
    data: DataSettings = DataSettings()
    decoding: Decoding = Decoding()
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
        return {name: Path(root, name) for name in datasets()} | named

    def table(self, dimension: str) -> Any:
        return getattr(self, dimension) if registry()[dimension].settings else None

    def new_scorers(self) -> dict[str, Scorer]:
        """Scorers of the caller's own, since one may keep what it opens for a run, such as a judge."""
        scorers: dict[str, Scorer] = {}
        for name, dimension in registry().items():
            for scorer in dimension.scorers(self.table(name), Context(self.data, self.store, scorers)):
                if dimension_of(scorer.name) != name or scorer.name in scorers:
                    raise SettingsError(
                        f"a scorer of {name} is named {scorer.name!r}; name it {name} or {name}.NAME, once"
                    )
                scorers[scorer.name] = scorer
        return scorers

    @cached_property
    def scorers(self) -> dict[str, Scorer]:
        """For their metrics, and for scoring stored runs."""
        return self.new_scorers()

    @cached_property
    def specs(self) -> dict[str, MetricSpec]:
        return {name: spec for scorer in self.scorers.values() for name, spec in scorer.metrics.items()}

    @cached_property
    def checklist(self) -> dict[str, Gate]:
        return checklist(self.specs, self.gates, smoke=self.profile == "smoke")

    @property
    def active_gates(self) -> list[str]:
        return [name for name, gate in self.checklist.items() if gate.limit]

    def decoding_for(self, probe: AnyProbe) -> Decoding:
        return probe.decoding.over(self.decoding).over(Decoding(seed=self.seed))


def parse_settings(table: Any, folder: Path | None = None) -> Settings:
    """Validate a config's content. Its paths are relative to `folder`."""
    return settings_schema().model_validate(table, context=folder)


@cache
def settings_schema() -> type[Settings]:
    """`Settings`, with a table for each dimension and a folder for each dataset."""
    folders: dict[str, Any] = {
        name: (ConfigPath | None, Field(None, description=f"A folder: {dataset.purpose}."))
        for name, dataset in datasets().items()
    }
    data = create_model("DataSettings", __base__=DataSettings, **folders)
    tables: dict[str, Any] = {"data": (data, data())}
    for name, dimension in registry().items():
        if name in Settings.model_fields or hasattr(Settings, name):
            raise SettingsError(f"a dimension cannot be named {name!r}, which the settings use")
        if dimension.settings:
            tables[name] = dimension.settings, Field(default_factory=dimension.settings)
    return create_model("Settings", __base__=Settings, **tables)
