"""How a metric says that it cannot be computed."""


class Unavailable(Exception):
    """The message gives the cure. The scorer lists it in place of a number."""
