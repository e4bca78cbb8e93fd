"""Having a language model mark captions for five types of error."""

from reliability_suite.judging.endpoint import JudgeSettings
from reliability_suite.judging.judge import Judge
from reliability_suite.judging.verdicts import ERROR_TYPES, Judgement

__all__ = ["ERROR_TYPES", "Judge", "JudgeSettings", "Judgement"]
