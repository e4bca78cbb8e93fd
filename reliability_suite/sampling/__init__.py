"""How a reply is decoded, and the record of it. Only the loop and its parts import torch."""

from reliability_suite.sampling.decoding import Decoding, Defaults, ResolvedDecoding, Task
from reliability_suite.sampling.trace import Signal, StepScores, Trace

# Part of every stored trace's key. Raise it when a change can alter a trace.
SAMPLER_VERSION = 1

__all__ = [
    "SAMPLER_VERSION",
    "Decoding",
    "Defaults",
    "ResolvedDecoding",
    "Signal",
    "StepScores",
    "Task",
    "Trace",
]
