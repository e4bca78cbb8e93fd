"""Recognising a checkpoint's family from its files."""

import os
from typing import Any

from pydantic import ValidationError

from reliability_suite.errors import ModelError, SettingsError
from reliability_suite.models import hub
from reliability_suite.models.base import Model
from reliability_suite.models.checkpoint import Checkpoint
from reliability_suite.models.options import ModelOptions
from reliability_suite.validation import explain


def load_model(source: str | os.PathLike[str], **options: Any) -> Model:
    """Load the checkpoint in a folder or on the hub. The keywords are the fields of `ModelOptions`."""
    try:
        checked = ModelOptions(**options)
    except ValidationError as error:
        raise SettingsError(f"load_model: {explain(error)}") from None
    return open_model(os.fspath(source), checked).load()


def open_model(source: str, options: ModelOptions) -> Model:
    """Recognise a checkpoint. Its weights load when they are first needed."""
    from reliability_suite.models.autoregressive import Autoregressive
    from reliability_suite.models.devices import with_device
    from reliability_suite.models.dream_vl import DreamVL

    if not source.strip():
        raise SettingsError("the model's path is empty")
    options = with_device(options)
    checkpoint = Checkpoint(source, hub.settings_folder(source))
    for family in (DreamVL, Autoregressive):
        if family.recognises(checkpoint.config):
            hub.fetch_weights(source, checkpoint.folder)
            return family(checkpoint, options)
    raise ModelError(
        f"{checkpoint.folder / 'config.json'}: unknown architecture "
        f"(model_type {checkpoint.config.get('model_type')!r}, "
        f"architectures {checkpoint.config.get('architectures')}); "
        "supported are Dream-VL and the autoregressive image-text models built into transformers"
    )
