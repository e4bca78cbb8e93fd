"""Where the datasets lie."""

from pathlib import Path

from reliability_suite.errors import SettingsError
from reliability_suite.validation import ConfigPath, StrictModel

DATA_FOLDERS = ("coco", "pope", "fairface", "mcqa", "cub", "dogs", "gqa", "visual_genome", "amber", "mme")


class DataSettings(StrictModel):
    coco: ConfigPath | None = None
    coco_split: str = "val2014"
    pope: ConfigPath | None = None
    fairface: ConfigPath | None = None
    mcqa: ConfigPath | None = None
    cub: ConfigPath | None = None
    dogs: ConfigPath | None = None
    gqa: ConfigPath | None = None
    visual_genome: ConfigPath | None = None
    amber: ConfigPath | None = None
    mme: ConfigPath | None = None
    exclude_images: frozenset[int] = frozenset()

    def folder(self, name: str) -> Path:
        folder: Path | None = getattr(self, name)
        if folder is None:
            raise SettingsError(
                f"no {name} data is named: pass --data=DIR, or set data.{name} in reliability.toml; "
                'or set the gates that need it to "off"'
            )
        return folder
