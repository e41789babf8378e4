"""The error that the command line shows without a traceback."""

RESUMABLE = "Finished work is kept, and the same command resumes it."
EVAL_RESUMABLE = "Outputs that are finished stay in --out, and --resume reuses them."


class RaycascadeError(Exception):
    """A problem that the user can act on. The message names its cause."""


class FolderInUse(RaycascadeError):
    def __init__(self, folder: object) -> None:
        super().__init__(f"Another raycascade command is writing to {folder}.")
