"""Why something was not fetched. One source's failure does not stop the others."""

from reliability_suite.errors import DataError


class FetchError(DataError):
    """A source did not supply what it should."""


class UnreachableError(FetchError):
    """Its server cannot be reached, so asking for more is no use."""


class DamagedError(FetchError):
    """What arrived is not the file, so keeping it is no use."""
