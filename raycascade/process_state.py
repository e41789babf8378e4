"""What all threads of a process share, such as the generator that a training has seeded."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager


def is_main_thread() -> bool:
    """Only that one may change what the whole process shares, and then put it back."""
    return threading.current_thread() is threading.main_thread()


@contextmanager
def python_generator_unchanged() -> Iterator[None]:
    """Ray draws from it as it starts, and rich as it is imported."""
    state = random.getstate()
    try:
        yield
    finally:
        if is_main_thread():  # Else that may have drawn too.
            random.setstate(state)
