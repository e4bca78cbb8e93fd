"""Reading what a model wrote: short replies, and the objects that a caption names."""

from reliability_suite.scoring.choice import parse_choice, parse_gender
from reliability_suite.scoring.objects import Mention, find_objects
from reliability_suite.scoring.vocabulary import Vocabulary
from reliability_suite.scoring.yes_no import parse_yes_no

__all__ = ["Mention", "Vocabulary", "find_objects", "parse_choice", "parse_gender", "parse_yes_no"]
