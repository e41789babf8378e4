"""Users' candidates, simulators and models, each beside the script that they would write."""

import secrets
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import raycascade
from raycascade.sims.requests import make_world
from raycascade.sims.scenario import draw
from tools.benchmarks import pymunk_peer
from tools.benchmarks.harness import (
    CORES,
    build_rate,
    command_seconds,
    peak_bytes,
    seconds,
    show,
    total_rate,
)

MANY = "random,count=256"


def _drawn(env: str, seeds: np.ndarray) -> tuple:
    world, _ = make_world(env, {"candidates": MANY}, "benchmark")
    simulator = world.simulator()
    return simulator, *draw(world, simulator, {"seed": seeds})


def pymunk_rate(seed: int, name: str) -> float:
    """pymunk cannot restore a state, so the plain loop replays from the seed too."""
    states = 20
    _, starts, rows = _drawn(name, seed + np.arange(states))
    started = time.perf_counter()
    for own, sequences in zip(rows["seed"], starts.whole(rows["actions"]).tolist(), strict=True):
        start = pymunk_peer.placement(own)
        for actions in sequences:
            pymunk_peer.Scene(start).play(actions, relative="history" in rows)
    return states / (time.perf_counter() - started)


def bare_rate(seed: int, name: str) -> float:
    simulator, starts, rows = _drawn(name, seed + np.arange(200))
    return 200 / seconds(partial(simulator.rollout, starts, rows["actions"]))


def candidates() -> None:
    """States per second with 256 candidates each."""
    seed = secrets.randbits(60)
    for name in ("pusht", "pusht-contact"):
        peer, bare = (total_rate(rate, CORES, seed, name) for rate in (pymunk_rate, bare_rate))
        show(f"{name}: plain pymunk, and the bare simulator", f"{peer:.2f}, {bare:.1f}")
        for states in (300, 3000):
            ours = build_rate(states, "--env", name, "--candidates", MANY, "--encode", "none")
            ratios = f"{ours / peer:.1f}×; {ours / bare:.0%} of bare"
            show(f"bank build, {states:,} states", f"{ours:.1f}  ({ratios})")


def reacher_rate(seed: int, states: int) -> float:
    import gymnasium

    env, rng, started = gymnasium.make("Reacher-v5"), np.random.default_rng(), time.perf_counter()
    for state in range(seed, seed + states):
        for actions in rng.uniform(-1, 1, (17, 10, 2)).astype(np.float32):  # With the goal's.
            env.reset(seed=state)
            for action in actions:
                env.step(action)
    return states / (time.perf_counter() - started)


def gymnasium() -> None:
    """States per second of MuJoCo's Reacher, whose own time is the floor."""
    bare = total_rate(reacher_rate, CORES, secrets.randbits(60), 1000)
    show(f"a plain loop, {CORES} processes", f"{bare:.0f}")
    for states in (1000, 10_000):
        ours = build_rate(states, "--env", "gym:Reacher-v5")
        show(f"bank build, {states:,} states", f"{ours:.0f}  ({ours / bare:.0%} of it)")


class PixelModel:
    """A small convolutional network, with random weights."""

    def __init__(self) -> None:
        from torch import nn

        layers = [nn.Conv2d(3, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 4), nn.Flatten()]
        self.eyes = nn.Sequential(*layers, nn.Linear(32 * 6 * 6, 64))
        self.head = nn.Sequential(nn.Linear(64 + 50, 256), nn.ReLU(), nn.Linear(256, 5))

    def predict(self, query: raycascade.Query) -> object:
        return self.consequences(query.frames(96), query.actions)

    def consequences(self, frames: np.ndarray, actions: np.ndarray) -> object:
        import torch

        seen = self.eyes(torch.from_numpy(frames).movedim(3, 1) / 255)
        inputs = seen[:, None].expand(-1, actions.shape[1], -1), torch.tensor(actions).flatten(2)
        return self.head(torch.cat(inputs, 2).float())


def script_rate(_: int, folder: Path, states: int) -> float:
    """It is given the bank's states and outcomes, and computes no baseline, interval or check."""
    import torch
    from gym_pusht.envs import PushTEnv

    torch.set_num_threads(1)
    env, model, rows = PushTEnv(), PixelModel(), raycascade.Bank(folder).head(states)
    env.reset(seed=0)
    started = time.perf_counter()
    for batch in np.array_split(np.arange(states), states // 32):
        frames = []
        for state in rows["state"][batch].tolist():
            # The angle first, since turning the block moves its origin.
            env.agent.position, env.block.angle = state[:2], state[4]
            env.block.position = state[2:4]
            env.space.reindex_shapes_for_body(env.agent)
            env.space.reindex_shapes_for_body(env.block)
            frames.append(env._render())
        with torch.no_grad():
            model.consequences(np.stack(frames), rows["actions"][batch])
    return states / (time.perf_counter() - started)


def evaluation() -> None:
    """States per second of a small pixel model on pusht-contact."""
    model = f"{__file__}:PixelModel"
    with tempfile.TemporaryDirectory() as home:
        sizes = (1000, 50_000)
        banks = [raycascade.build_bank(Path(home, str(n)), "pusht-contact", n) for n in sizes]
        peer = total_rate(script_rate, CORES, 0, banks[0].folder, 1000)
        show(f"a plain script, {CORES} processes", f"{peer:,.0f}")
        for bank in banks:
            command = "eval", bank.folder, "--model", model
            ours = len(bank) / command_seconds(*command, "--out", f"{bank.folder}-eval")
            figures = f"{ours:,.0f}  ({ours / peer:.1f}×), {peak_bytes(*command) / 1e9:.2f} GB"
            show(f"eval --out, {len(bank):,} states", figures)
        with raycascade.session():
            for bank in banks:
                ours = len(bank) / seconds(partial(raycascade.evaluate, bank, [model]))
                show(
                    f"evaluate() in a session, {len(bank):,}", f"{ours:,.0f}  ({ours / peer:.1f}×)"
                )
        for bank in banks:
            out = f"{bank.folder}-queries"
            took = command_seconds("bank", "export", bank.folder, "--size", 96, "--out", out)
            show(f"bank export, start and goal frames, {len(bank):,}", f"{len(bank) / took:,.0f}")
