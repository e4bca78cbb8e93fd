"""From a folder, a hub id, a factory's name or an object in memory, to a model."""

import os
from typing import Any

from pydantic import ValidationError

from reliability_suite.common.validation import explain
from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models.base import Model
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
    from reliability_suite.models.checkpoints.checkpoint import Checkpoint
    from reliability_suite.models.devices import with_device
    from reliability_suite.models.factory import call_factory, names_a_factory
    from reliability_suite.models.families.recognition import family_of

    if not isinstance(source, str | os.PathLike):
        return _in_memory(source, options, name=type(source).__name__)
    name = os.fspath(source)
    if not name.strip():
        raise SettingsError("the model's path is empty")
    if names_a_factory(name):
        return _in_memory(call_factory(name, options), ModelOptions(batch_size=options.batch_size), name)
    options = with_device(options)
    checkpoint = Checkpoint(name, options.base)
    return family_of(checkpoint)(checkpoint, options)


def _in_memory(source: object, options: ModelOptions, name: str) -> Model:
    from torch import nn

    from reliability_suite.models.adapted import adapted
    from reliability_suite.models.checkpoints.checkpoint import Checkpoint
    from reliability_suite.models.devices import where_it_lies
    from reliability_suite.models.families.recognition import family_of
    from reliability_suite.models.stored import StoredModel

    if model := source if isinstance(source, Model) else adapted(source, name, options.batch_size):
        for option in options.model_dump(exclude={"batch_size"}, exclude_defaults=True):
            raise SettingsError(f"{model.name} is already built, so it cannot honour {option}")
        return model.untrusted() if isinstance(model, StoredModel) else model
    if not isinstance(source, nn.Module):
        raise ModelError(
            f"{name} gives a {type(source).__name__}, not a MaskedAdapter, a LoopAdapter, a torch module "
            "or a model from load_model"
        )
    base = options.base or next(
        filter(None, (getattr(one, "name_or_path", None) for one in source.modules())), None
    )
    if base is None:
        raise SettingsError("a live model needs `base`: the checkpoint that has its config and tokenizer")
    checkpoint = Checkpoint(base)
    return family_of(checkpoint, source)(checkpoint, where_it_lies(source, options), source)
