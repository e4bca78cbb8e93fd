"""The settings of a run, and where they come from."""

from reliability_suite.common.options import Options
from reliability_suite.config.loading import (
    find_config,
    load_settings,
    stored_settings,
    with_gates_of,
)
from reliability_suite.config.settings import ModelSettings, Settings, parse_settings

__all__ = [
    "ModelSettings",
    "Options",
    "Settings",
    "find_config",
    "load_settings",
    "parse_settings",
    "stored_settings",
    "with_gates_of",
]
