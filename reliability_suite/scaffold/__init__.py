"""The files that `init` adds to a user's repository."""

from reliability_suite.scaffold.files import add_to, next_steps

__all__ = ["add_to", "next_steps"]
