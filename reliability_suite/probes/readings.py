"""The readers of short answers, with a memory: thousands of a run's replies are the same few words."""

from functools import lru_cache

from reliability_suite import scoring

_remembering = lru_cache(maxsize=4096)

parse_yes_no = _remembering(scoring.parse_yes_no)
parse_choice = _remembering(scoring.parse_choice)  # its options must be a tuple
parse_gender = _remembering(scoring.parse_gender)
