"""One piece of work through the command line, Python and a Ray job."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.benchmarks.harness import COMMAND, CORES, show, usage
from tools.testbed.nodes import Nodes

OUT = "OUT"
"""In a command: a folder of its own. Python code has it as `out`."""

_PYTHON = """
import contextlib, time, raycascade as rc
out = {out!r}
{before}
with rc.session() if {needs_ray} else contextlib.nullcontext():
    started = time.perf_counter()
    {call}
    print(time.perf_counter() - started)
"""


@dataclass(frozen=True)
class Work:
    label: str
    command: Sequence[object] | None
    call: str | None = None
    """Python. It is timed alone, in a new interpreter whose Ray has already started."""
    before: str = ""
    needs_ray: bool = True
    as_job: bool = False
    start_from: Path | None = None
    """A folder that `OUT` is a copy of."""
    keep: Path | None = None
    """Where the command line's `OUT` goes afterwards."""
    beside: tuple[str, float] | None = None
    """A floor or a peer, and its seconds."""


def measure(work: Work) -> None:
    ways = {"CLI": (work.command, _cli), "Python": (work.call, _python), "job": (work.as_job, _job)}
    cells = []
    for name, (offered, way) in ways.items():
        if not offered:
            continue
        with tempfile.TemporaryDirectory() as home:
            out = Path(home, "out")
            if work.start_from:
                shutil.copytree(work.start_from, out)
            took, peak = way(work, out)
            cells.append(f"{name} {took:.3g} s, {peak / 1e9:.1f} GB")
            if work.keep and way is _cli:
                shutil.move(out, work.keep)
    show(
        work.label, "; ".join(cells + (["{} {:.3g} s".format(*work.beside)] if work.beside else []))
    )


def _cli(work: Work, out: Path) -> tuple[float, int]:
    return usage([*COMMAND, *(out if word == OUT else word for word in work.command)])[:2]


def _python(work: Work, out: Path) -> tuple[float, int]:
    _, peak, printed = usage([sys.executable, "-c", _PYTHON.format(out=str(out), **vars(work))])
    return float(printed.split()[-1]), peak


def _job(work: Work, out: Path) -> tuple[float, int]:
    """From `submit` until its results are back, on a cluster that is already up."""
    words = [str(word) for word in work.command if word not in ("--out", OUT)]
    spec = out.with_name("job.yaml")
    spec.write_text(f"entrypoint: python -m raycascade {shlex.join(words)}")
    with Nodes(CORES) as nodes:
        places = "--head-dir", out, "--out", out.with_name("fetched")
        command = [*COMMAND, "submit", spec, "--address", nodes.url, *places]
        return usage(command, [nodes.head], env=os.environ | nodes.settings)[:2]
