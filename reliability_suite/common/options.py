"""The options that pytest and the commands share. It imports little, so that the help is instant."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from reliability_suite.errors import SettingsError


def _option(metavar: str | None, help: str, setting: str | None = None, default: object = None) -> Any:
    return field(default=default, metadata={"metavar": metavar, "help": help, "setting": setting})


@dataclass(frozen=True)
class Options:
    """The options as they were typed. A field declares one: its placeholder, its help, and what it sets."""

    model: str | None = _option(
        "PATH_OR_HUB_ID",
        "The checkpoint, a server's URL or package.module:factory (default: the demo).",
        "model.path",
    )
    base: str | None = _option("PATH_OR_HUB_ID", "Supplies what a fine-tune's folder lacks.", "model.base")
    trust_remote_code: bool = _option(
        None, "Let a described checkpoint's own code run.", "model.trust_remote_code", default=False
    )
    adapter: str | None = _option("MODULE:FACTORY", "Your adapter, to load the checkpoint.", "model.adapter")
    steering: str | None = _option("FILE", "Steer with a file from the `steer` command.", "model.steering")
    data: str | None = _option("DIR", "The folder of datasets, with coco/, pope/ and so on.", "data.root")
    suite_config: str | None = _option("FILE", "Settings (default: reliability.toml or pyproject.toml).")
    set: Sequence[str] = _option("KEY=VALUE", "Any setting, as in chair.images=100; repeatable.", default=())
    out: str | None = _option("DIR", "Where to write the results (default: a new folder under reports/).")
    baseline: str | None = _option("RUN", "An earlier run's folder or results file. A regression fails.")
    profile: str | None = _option("NAME", "Sample sizes: smoke, ci or release (default: release).", "profile")
    limit: int | None = _option("N", "About N items per probe, in place of all.")
    require_complete: bool = _option(
        None, "Make a deselected or skipped gate, or a reduced sample, an error.", default=False
    )
    step: str | None = _option(
        "N", "The training step (default: from trainer_state.json or the folder's name).", "model.step"
    )
    store: str | None = _option("DIR", "Where traces are kept (default: reports/.traces).", "store")
    device: str | None = _option("DEVICE", "cpu, cuda or cuda:N (default: a GPU if any).", "model.device")
    dtype: str | None = _option(
        "DTYPE", "float32, bfloat16 or float16 (default: bfloat16 on a GPU, else float32).", "model.dtype"
    )

    def given(self) -> dict[str, Any]:
        """The options that were given, by field name."""
        return {name: value for name, value in vars(self).items() if value != OPTIONS[name].default}

    def path(self, name: str) -> Path | None:
        text = getattr(self, name)
        return None if text is None else Path(not_blank(text, flag(name))).expanduser()


OPTIONS = {option.name: option for option in fields(Options)}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def not_blank(text: str, source: str) -> str:
    if not text.strip():
        raise SettingsError(f"{source} is empty; is a shell variable unset?")
    return text
