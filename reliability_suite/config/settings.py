"""The settings of a run, as one validated object."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from reliability_suite.common.validation import ConfigPath, StrictModel, folder_or_hub_id
from reliability_suite.data.settings import DATA_FOLDERS, DataSettings
from reliability_suite.dimensions.attention.probe import Attention, AttentionSettings
from reliability_suite.dimensions.chair.probe import Chair, ChairSettings
from reliability_suite.dimensions.commit_step.analysis import CommitStep
from reliability_suite.dimensions.demographics.probe import (
    PADDINGS,
    Demographics,
    DemographicsSettings,
    PaddingChange,
)
from reliability_suite.dimensions.dynahall.probe import DynaHall, DynaHallSettings
from reliability_suite.dimensions.language.analysis import Language, LanguageSettings
from reliability_suite.dimensions.length_bias.probe import LengthBiasSettings, length_bias_dimensions
from reliability_suite.dimensions.mme.probe import Mme, MmeSettings
from reliability_suite.dimensions.own.probe import OwnName, OwnProbe, OwnSettings
from reliability_suite.dimensions.pope.probe import Pope, PopeSettings
from reliability_suite.dimensions.pope.questions import SPLITS
from reliability_suite.errors import SettingsError
from reliability_suite.gates import Gate, GateTable, checklist
from reliability_suite.models.options import ModelOptions, Source
from reliability_suite.probes.base import Dimension, Probe, Profile
from reliability_suite.sampling import Decoding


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
