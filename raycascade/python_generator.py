"""Python's global random generator, which a user's training may have seeded."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def python_generator_unchanged() -> Iterator[None]:
    """Ray draws from it as it starts, and rich as it is imported."""
    state = random.getstate()
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():  # Else that may have drawn too.
            random.setstate(state)
