"""Where the datasets lie."""

from pathlib import Path

from reliability_suite.common.validation import ConfigPath, StrictModel
from reliability_suite.data.coco_folder import BENCHMARK_SPLIT, CocoFolder
from reliability_suite.data.files import located
from reliability_suite.errors import SettingsError


class DataSettings(StrictModel):
    """The folders that shared readers use. A run's settings also have one for each dimension's datasets."""

    coco: ConfigPath | None = None
    coco_split: str = BENCHMARK_SPLIT
    """The name of COCO's image folder and annotation files. By default, `val2014`, or `val2017` if only
    that is present."""
    gqa: ConfigPath | None = None
    visual_genome: ConfigPath | None = None
    amber: ConfigPath | None = None
    exclude_images: frozenset[int] = frozenset()
    """The ids of COCO images to leave out, such as those that the model was trained on."""

    def folder(self, name: str) -> Path:
        folder: Path | None = getattr(self, name)
        if folder is None:
            raise SettingsError(
                f"no {name} data is named: pass --data=DIR, or set data.{name} in reliability.toml; "
                'or set the gates that need it to "off"'
            )
        return located(folder)

    def coco_folder(self) -> CocoFolder:
        named = "coco_split" in self.model_fields_set
        return CocoFolder(self.folder("coco"), self.coco_split if named else None)
