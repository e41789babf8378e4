"""The error that the command line shows without a traceback."""


class RaycascadeError(Exception):
    """A problem that the user can act on. The message names its cause."""
