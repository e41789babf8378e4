"""Work that is over in a second or two, where starting is most of the time."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import raycascade
from tools.benchmarks import eval_peer, own
from tools.benchmarks.harness import COMMAND, CORES, command_seconds, seconds, show
from tools.testbed.nodes import Nodes

STATES = 330


def _medians(rounds: int, **ways: Callable[[], object]) -> dict[str, float]:
    """The ways take turns, so that a busy neighbour slows all alike."""
    times = [{name: seconds(way) for name, way in ways.items()} for _ in range(rounds)]
    return {name: statistics.median(each[name] for each in times) for name in ways}


def _output(*command: object, **options: object) -> str:
    return subprocess.run(
        [*map(str, command)], check=True, capture_output=True, text=True, **options
    ).stdout


def small_eval() -> None:
    """Median seconds from launch to exit, for a NumPy model on 330 states of pusht-contact."""
    with tempfile.TemporaryDirectory() as home:
        bank = raycascade.build_bank(
            Path(home, "bank"), "pusht-contact", STATES, shard_size=STATES
        ).folder
        script = partial(_output, sys.executable, "-P", eval_peer.__file__, bank)
        ours = partial(
            _output, *COMMAND, "eval", bank, "--model", f"{eval_peer.__file__}:SmallModel"
        )
        regret = json.loads(ours("--json"))["models"]["SmallModel"]["regret"]
        assert abs(regret - float(script("numpy").split()[0])) < 1e-9
        times = _medians(
            15, scipy=partial(script, "scipy"), numpy=partial(script, "numpy"), ours=ours
        )
    for library in ("scipy", "numpy"):
        ratio = times["ours"] / times[library]
        show(
            f"a script with an interval from {library}",
            f"{times[library]:.2f}  (ours: {ratio:.2f}×)",
        )
    show("raycascade eval", f"{times['ours']:.2f}")


def _alone(model: own.PixelModel, frames, actions, threads: int) -> None:
    import torch

    torch.set_num_threads(threads)
    with torch.no_grad():
        for start in range(0, len(frames), 32):
            model.consequences(frames[start : start + 32], actions[start : start + 32])
    torch.set_num_threads(CORES)


def training_loop() -> None:
    """Median seconds of `evaluate` on a torch model in memory, and of the model's own calls."""
    from torch import nn

    small, large = own.PixelModel(), own.PixelModel()
    hidden = [nn.Linear(64 + 50, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()]
    large.head = nn.Sequential(*hidden, nn.Linear(1024, 5))
    for model, states in ((large, STATES), (small, STATES), (small, 1000)):
        with tempfile.TemporaryDirectory() as home:
            bank = raycascade.build_bank(Path(home, "bank"), "pusht-contact", states)
            query = bank.query(states)
            alone = partial(_alone, model, query.frames(96), query.actions)
            ours = partial(raycascade.evaluate, bank, {"model": model})
            first = seconds(ours)
            times = _medians(15, every=partial(alone, CORES), one=partial(alone, 1), ours=ours)
        label = f"{'large' if model is large else 'small'} model, {states:,} states"
        show(f"{label}: on all cores, on one", "{every:.3f}, {one:.3f}".format(**times))
        more = times["ours"] - times["every"]
        show("  evaluate: first, and again", f"{first:.2f}, {times['ours']:.3f}  ({more:.3f} more)")


def first_job() -> None:
    """Seconds from `submit` until a small bank is back, for a new cluster's first jobs."""
    build = "bank build --env pusht --encode none --states 1100"
    with tempfile.TemporaryDirectory() as home:
        command_seconds(*build.split(), "--out", Path(home, "here"))  # Its kernels are then sent.
        spec = Path(home, "job.yaml")
        spec.write_text(f"entrypoint: python -m raycascade {build}")
        for cluster in range(3):
            with Nodes(CORES) as nodes:
                times = []
                for job in range(2):
                    out = Path(home, f"{cluster}-{job}")
                    places = "--address", nodes.url, "--head-dir", f"{out}-head", "--out", out
                    submit = partial(_output, *COMMAND, "submit", spec, *places)
                    times.append(seconds(partial(submit, env=os.environ | nodes.settings)))
            show("the first and the second", "{:.1f}, {:.1f}".format(*times))
