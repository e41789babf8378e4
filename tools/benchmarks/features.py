"""Every feature through every interface that has it, on a small input and a large one.

Seeds are random, and no size or network here is a preset's.
"""

import secrets
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import raycascade
from raycascade.devices.hardware import best_precision
from raycascade.studies.occlusion.controllers.contract import STEPS
from tools.benchmarks import banks, inference, own, paddle
from tools.benchmarks.harness import CORES, command_seconds, seconds, total_rate
from tools.benchmarks.interfaces import OUT, Work, measure

CASCADE = """
seed = {seed}
pairs = [5, 6]
banks = {{ training = {0}, selection = {1}, calibration = {2}, router = {3}, validation = {4} }}
medium = {{ hidden = [192, 160], epochs = 40 }}
full = {{ hidden = [448, 448, 320], epochs = 40 }}
router = {{ hidden = [96, 48], epochs = 20 }}
timing = {{ repeats = 100 }}
audits.main.banks = {{ audit = {5} }}
"""
LOOP = """
seed = {seed}
world = "pusht-loop"
pairs = [5]
banks = {{ training = 150, physics = 200, router = 40, validation = 60 }}
medium = {{ kind = "pose", view = "pixels", hidden = [96], epochs = 2, pixel_network.epochs = 5 }}
full = {{ kind = "pose", hidden = [192, 160], epochs = 2 }}
router = {{ epochs = 2 }}
timing = {{ repeats = 20 }}
audits.main = {{ banks.audit = {0}, episodes = {0} }}
"""
TRACKER = """
kind = "occlusion"
seed = {seed}
band = [0.1, 0.58]
seeds = [7, 8]
development_episodes = 100
controllers.tracker.model = "tracker"
tracker = {{ episodes = {0}, generations = 20, starts = {0} }}
audits.main = {{ episodes.fresh.count = {0}, dreams = {0}, gate.controller = "tracker" }}
"""


def frame_rate(_: int, folder: Path) -> float:
    """States per second of rendering and shrinking a start and a goal frame."""
    bank = raycascade.Bank(folder)

    def render(states: int) -> None:
        query = bank.query(states)
        query.frames(96), query.goal.frames(96)

    render(2)
    return 300 / seconds(partial(render, 300))


def _banks(home: Path, seed: int, size: int) -> Iterator[Work]:
    states, bank, contact = 1100 * size, home / "bank", home / "contact"
    bare, replaying_simulator = (
        total_rate(banks.simulator_rate, CORES, seed, 3000, w) for w in (False, True)
    )
    yield Work(
        f"build, {states:,} states",
        ["bank", "build", "--env", "pusht", "--states", states, "--encode", "none", "--out", OUT],
        f"rc.build_bank(out, 'pusht', {states}, encode='none')",
        as_job=True,
        keep=bank,
        beside=("bare simulators", states / bare),
    )
    yield Work(
        f"verify, {states:,} states",
        ["bank", "verify", bank],
        f"rc.Bank('{bank}').require_intact()",
        needs_ray=False,
    )
    replay = ["bank", "verify", bank, "--replay", "all"]
    yield Work(
        "verify --replay all", replay, beside=("bare simulators", states / replaying_simulator)
    )

    raycascade.build_bank(contact, "pusht-contact", states := 330 * size)
    yield Work(
        f"export, {states:,} states",
        ["bank", "export", contact, "--size", 96, "--out", OUT],
        f"rc.Bank('{contact}').export(out, size=96)",
        beside=("bare rendering", states / total_rate(frame_rate, CORES, seed, contact)),
    )
    model = f"{own.__file__}:PixelModel"
    yield Work(
        f"eval, {states:,} states",
        ["eval", contact, "--model", model, "--out", OUT],
        f"rc.evaluate('{contact}', ['{model}'], out=out)",
        beside=("a plain script", states / total_rate(own.script_rate, CORES, 0, contact, 320)),
    )


def _stage(label: str, study: Path, stage: str, **more: object) -> Work:
    call = f"rc.run_study('{study}', out, through='{stage}')"
    return Work(label, ["stage", stage, study, "--out", OUT], call, as_job=True, **more)


def _study(home: Path, template: str, seed: int, *sizes: int) -> Path:
    (path := home / f"{secrets.token_hex(4)}.toml").write_text(template.format(*sizes, seed=seed))
    return path


def _cascade(home: Path, seed: int, size: int) -> Iterator[Work]:
    study = _study(home, CASCADE, seed, *(each * size for each in (45, 9, 20, 290, 90, 350)))
    built, sealed, done = (home / name for name in ("built", "sealed", "done"))
    command_seconds("stage", "banks", study, "--out", built)
    label = f"training to the seal, {454 * size:,} states"
    yield _stage(label, study, "seal", start_from=built, keep=sealed)
    encoding = 350 * size / total_rate(banks.encoder_rate, CORES, seed, best_precision("cpu"))
    more = {"start_from": sealed, "keep": done, "beside": ("bare encoders", encoding)}
    yield _stage(f"audit, {350 * size:,} states", study, "bootstrap", **more)
    yield Work("replay", ["replay", done])
    yield Work("report", ["report", done])
    queries = 10_000 * size
    yield Work(
        f"serving, a batch of {queries:,}",
        None,
        "decide(slice(None))",
        f"import numpy as np; cascade, rng = rc.Cascade.load('{done}'), np.random.default_rng()\n"
        f"latents = rng.normal(size=({queries}, 64))\n"
        f"places = rng.uniform(99, 400, (2, {queries}, 2))\n"
        "decide = lambda i: cascade.decide(0, latents=latents[i], centre=places[0, i], "
        "pusher=places[1, i])\ndecide(slice(2))",
        needs_ray=False,
    )


def _closed_loop(home: Path, seed: int, size: int) -> Iterator[Work]:
    study, sealed = _study(home, LOOP, seed, 2 * size), home / "loop"
    command_seconds("stage", "ledger", study, "--out", sealed)
    yield _stage(f"closed loop, {2 * size} episodes", study, "bootstrap", start_from=sealed)


def _compare(home: Path, seed: int, size: int) -> Iterator[Work]:
    values = np.random.default_rng(seed).normal(size=(clusters := 1700 * size, 4))
    cluster, arm = np.divmod(np.arange(values.size), 4)
    pl.DataFrame({"c": cluster, "a": arm, "v": values.ravel()}).write_csv(table := home / "t.csv")
    yield Work(
        f"compare, {clusters:,} clusters",
        ["compare", table, "--cluster=c", "--arm=a", "--value=v", "--baseline=0"],
        f"rc.compare('{table}', cluster='c', arm='a', value='v', baseline='0')",
        before="rc.compare",
        needs_ray=False,
        beside=("scipy", inference.scipy_seconds(values.T[1:] - values.T[0], 20_000)),
    )


def _occlusion(home: Path, seed: int, size: int) -> Iterator[Work]:
    episodes, actions = 170 * size, np.ones((20, STEPS), int)
    # Of the six references, one looks at frames.
    plain = [seconds(partial(paddle.plain_loop, seed, actions, frames=f)) for f in (True, False)]
    yield Work(
        f"occlusion eval, {episodes:,} episodes",
        ["occlusion", "eval", "--episodes", episodes, "--first-seed", seed],
        f"rc.evaluate_controllers(episodes={episodes}, first_seed={seed})",
        before="rc.evaluate_controllers",
        needs_ray=False,
        beside=("a plain loop", (plain[0] + 5 * plain[1]) * episodes / len(actions)),
    )
    study = _study(home, TRACKER, seed, 60 * size)
    yield _stage(f"tracker study, {60 * size} episodes", study, "bootstrap")


def _part(works: Callable[[Path, int, int], Iterator[Work]], factor: int) -> Callable[[], None]:
    def run() -> None:
        for size in (1, factor):
            with tempfile.TemporaryDirectory() as home:
                for work in works(Path(home), secrets.randbits(60), size):
                    measure(work)

    run.__doc__ = f"Seconds and peak memory, at a small size and at {factor} times that."
    return run


FEATURES = {
    f"features-{works.__name__.strip('_').replace('_', '-')}": _part(works, factor)
    for works, factor in (
        *((each, 100) for each in (_banks, _compare)),
        *((each, 10) for each in (_cascade, _closed_loop, _occlusion)),
    )
}
