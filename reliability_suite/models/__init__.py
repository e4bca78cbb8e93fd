"""Models behind one interface. Importing this package does not import torch; opening a checkpoint does."""

from reliability_suite.models.base import Model
from reliability_suite.models.loading import load_model, open_model
from reliability_suite.models.options import ModelOptions
from reliability_suite.models.scheduler import Request

__all__ = ["Model", "ModelOptions", "Request", "load_model", "open_model"]
