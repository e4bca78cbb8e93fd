"""From a folder, a hub id, a factory's name or an object in memory, to a model."""

import os
from typing import Any

from pydantic import ValidationError

from reliability_suite.adapters import LoopAdapter, MaskedAdapter
from reliability_suite.common.validation import explain
from reliability_suite.errors import SettingsError
from reliability_suite.models.base import Model
from reliability_suite.models.factory import call_factory, names_a_factory
from reliability_suite.models.options import ModelOptions


def load_model(source: object, **options: Any) -> Model:
    """Load a checkpoint, or take up an adapter or a live module. The keywords are those of `ModelOptions`."""
    paths = {name: os.fspath(value) for name, value in options.items() if isinstance(value, os.PathLike)}
    try:
        checked = ModelOptions(**options | paths)
    except ValidationError as error:
        raise SettingsError(f"load_model: {explain(error)}") from None
    return open_model(source, checked).load()


def open_model(source: object, options: ModelOptions) -> Model:
    """As `load_model`, but the weights load when they are first needed."""
    if not isinstance(source, str | os.PathLike):
        return _in_memory(source, options, name=type(source).__name__)
    name = os.fspath(source)
    if not name.strip():
        raise SettingsError("the model's path is empty")
    if names_a_factory(name):
        return _in_memory(call_factory(name, options), ModelOptions(batch_size=options.batch_size), name)
    from reliability_suite.models.families.recognition import open_checkpoint

    return open_checkpoint(name, options)


def _in_memory(source: object, options: ModelOptions, name: str) -> Model:
    if isinstance(source, MaskedAdapter | LoopAdapter):
        from reliability_suite.models.adapted import AdaptedLoop, AdaptedMasked

        kind: Any = AdaptedMasked if isinstance(source, MaskedAdapter) else AdaptedLoop
        source = kind(source, name, options.batch_size)
    if isinstance(source, Model):
        for option in options.model_dump(exclude={"batch_size"}, exclude_defaults=True):
            raise SettingsError(f"{source.name} is already built, so it cannot honour {option}")
        return source.untrusted()
    from reliability_suite.models.families.recognition import open_live

    return open_live(source, options, name)
