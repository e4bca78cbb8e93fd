"""The release gate for diffusion vision-language models."""

from reliability_suite.models import Model, load_model
from reliability_suite.sampling import Decoding, Trace

__all__ = ["Decoding", "Model", "Trace", "load_model"]
