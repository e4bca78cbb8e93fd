"""From a folder, a hub id, a server's address, a factory's name or an object in memory, to a model."""

import os
import re
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reliability_suite.adapters import LoopAdapter, MaskedAdapter
from reliability_suite.common.endpoint_settings import is_url
from reliability_suite.common.validation import explain
from reliability_suite.errors import SettingsError
from reliability_suite.models.base import Model
from reliability_suite.models.factories import call_factory, factory_keywords, find_factory
from reliability_suite.models.options import FACTORY_NAME, ModelOptions
from reliability_suite.models.served import ServedModel


def load_model(source: object, **options: Any) -> Model:
    """Load a checkpoint, or take up a server's URL, an adapter or a live module.

    The keywords are those of `ModelOptions`.
    """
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
    if is_url(name):
        return ServedModel(name, options)
    if _HOST_AND_PORT.fullmatch(name) and not Path(name).exists():
        raise SettingsError(f"a server's address starts with http:// or https://, as in http://{name}")
    if names_a_factory(name):
        if options.adapter:
            raise SettingsError(f"model.adapter loads a checkpoint, but the model is the factory {name}")
        built = call_factory(find_factory(name), name, factory_keywords(options))
        return _in_memory(built, ModelOptions(batch_size=options.batch_size), name)
    if options.adapter:
        from reliability_suite.models.adapter_loading import open_with_adapter

        return open_with_adapter(name, options.adapter, options)
    from reliability_suite.models.families.recognition import open_checkpoint

    return open_checkpoint(name, options)


def _in_memory(source: object, options: ModelOptions, name: str) -> Model:
    if isinstance(source, MaskedAdapter | LoopAdapter):
        from reliability_suite.models.adapted import adapted

        source = adapted(source, name, options.batch_size)
    if isinstance(source, Model):
        for option in options.model_dump(exclude={"batch_size"}, exclude_defaults=True):
            raise SettingsError(f"{source.name} is already built, so it cannot honour {option}")
        return source.untrusted()
    from reliability_suite.models.families.recognition import open_live

    return open_live(source, options, name)


_HOST_AND_PORT = re.compile(r"[\w.-]+:\d+(?:/[\w./-]*)?")


def names_a_factory(source: str) -> bool:
    return bool(FACTORY_NAME.fullmatch(source)) and not Path(source).exists()
