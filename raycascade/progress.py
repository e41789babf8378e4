"""Progress on stderr: a live bar in a terminal, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LOG_INTERVAL_S = 10.0
MENTION_AFTER_S = 1.0

_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    _console.print(message)


@contextmanager
def track(label: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each amount of finished work."""
    resumed_at = done
    started = logged = time.monotonic()
    status = f"{done:,}/{total:,} {unit}"
    bar = Progress(
        TextColumn(label, markup=False),
        BarColumn(),
        TextColumn("{task.description}"),
        console=_console,
        transient=True,
        disable=not _console.is_terminal,
        refresh_per_second=2,
    )
    task = bar.add_task(status, total=total, completed=done)

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        now = time.monotonic()
        rate = (done - resumed_at) / (now - started)
        left = timedelta(seconds=round((total - done) / rate))
        decimals = 1 if rate > 1 else 2
        status = f"{done:,}/{total:,} {unit}, {rate:,.{decimals}f}/s, {left} left"
        bar.update(task, completed=done, description=status)
        if bar.disable and done < total and now - logged >= LOG_INTERVAL_S:
            logged = now
            say(f"{label}: {status}")

    if not bar.disable:
        bar.start()
    try:
        yield advance
    finally:
        if not bar.disable:
            bar.stop()
    seconds = time.monotonic() - started
    if seconds >= MENTION_AFTER_S:
        timed = f", the last {done - resumed_at:,}" if resumed_at else ""
        say(f"{label}: {done:,} {unit}{timed} in {seconds:.1f} s")


def tracked(fan_out: Callable[..., Any], label: str) -> Callable[[Any, int], Any]:
    """A fan-out of draws that shows its progress."""

    def run(kernel: Any, draws: int) -> Any:
        with track(label, draws, "draws") as advance:
            return fan_out(kernel, draws, advance)

    return run
