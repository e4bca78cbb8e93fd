"""Where the datasets lie."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from reliability_suite.common.validation import ConfigPath, StrictModel
from reliability_suite.data.coco_folder import BENCHMARK_SPLIT, CocoFolder
from reliability_suite.data.files import located
from reliability_suite.errors import MissingDataError, SettingsError

DATA_FOLDERS = ("coco", "pope", "fairface", "mcqa", "cub", "dogs", "gqa", "visual_genome", "amber", "mme")
FETCH_ADVICE = '; run `reliability-suite data fetch`, or set the gates that need it to "off"'

Method = TypeVar("Method", bound=Callable[..., Any])


class DataSettings(StrictModel):
    coco: ConfigPath | None = None
    coco_split: str = BENCHMARK_SPLIT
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
        return located(folder)

    def coco_folder(self) -> CocoFolder:
        named = "coco_split" in self.model_fields_set
        return CocoFolder(self.folder("coco"), self.coco_split if named else None)


def points_to_fetch(method: Method) -> Method:
    """For a probe's method that reads the folders of its `_data`. Nothing can fetch a user's own files."""

    @wraps(method)
    def pointing(probe: Any, *args: Any, **options: Any) -> Any:
        try:
            return method(probe, *args, **options)
        except MissingDataError as error:
            folders = filter(None, (getattr(probe._data, name) for name in DATA_FOLDERS))
            if FETCH_ADVICE in str(error) or not any(map(error.path.is_relative_to, map(located, folders))):
                raise
            raise MissingDataError(error.path, f"{error}{FETCH_ADVICE}") from None

    return cast(Method, pointing)
