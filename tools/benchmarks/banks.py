"""Bank building beside a plain script, and beside the floor that the hardware sets."""

import secrets
import statistics
from collections.abc import Callable
from functools import partial

import numpy as np

from raycascade.devices.hardware import best_precision
from raycascade.encoders.encoder import Encoder
from raycascade.encoders.spec import load_weights
from raycascade.worlds.pusht.world import PushT
from tools.benchmarks import bullet_peer, peers, pymunk_peer
from tools.benchmarks.harness import (
    CORES,
    build_rate,
    build_usage,
    command_seconds,
    seconds,
    show,
    total_rate,
)

# Multiply-adds of ViT-S/14 on 257 tokens: twelve blocks' layers and attention, and the patches.
ENCODER_FLOPS = 2 * (12 * 257 * (12 * 384**2 + 2 * 257 * 384) + 256 * 588 * 384)


def simulator_rate(first_seed: int, states: int, replaying_simulator: bool = False) -> float:
    simulator = PushT().replaying_simulator() if replaying_simulator else PushT().simulator()

    def run(count: int) -> None:
        starts = simulator.checkpoint(first_seed + np.arange(count))
        simulator.rollout(starts, simulator.world.own_candidates(starts.states))

    run(1)
    return states / seconds(partial(run, states))


def matmul_frame_rate(_: int, precision: str) -> float:
    """Frames per second if one core did nothing but the encoder's arithmetic at its best rate."""
    import torch

    torch.set_num_threads(1)
    dtype, onednn = getattr(torch, precision), torch.ops.mkldnn
    x, weight = torch.randn(1024, 384).to(dtype), torch.randn(1536, 384).to(dtype)
    packed = onednn._reorder_linear_weight(weight, len(x))
    multiply = partial(onednn._linear_pointwise, x, packed, None, "none", [], "")
    typical = statistics.median(seconds(multiply) for _ in range(1000))
    return 2 * x.numel() * len(weight) / typical / ENCODER_FLOPS


def encoder_rate(first_seed: int, precision: str) -> float:
    """Frames per second of the encoder alone, resizing included."""
    weights, simulator = load_weights(None), PushT().simulator()
    encode, starts = (
        Encoder(weights.spec(precision), weights.data),
        simulator.checkpoint(first_seed + np.arange(150)),
    )
    views = simulator.observe(starts, np.empty((150, 1, 0, 2)))
    encode(views[:2])
    return len(views) / seconds(partial(encode, views))


def _script_rates(rate: Callable[..., float], seed: int) -> dict[str, float]:
    """In each precision, the faster of a process per core and one process with all cores."""
    rates = {}
    for precision in dict.fromkeys(("float32", best_precision("cpu"))):
        rates[precision] = max(
            total_rate(rate, CORES, seed, 96, precision, 1),
            total_rate(rate, 1, seed, 96, precision, CORES),
        )
        show(f"plain script, {precision}", f"{rates[precision]:.1f}")
    return rates


def _ratios(ours: float, script: dict[str, float]) -> str:
    return ", ".join(f"{ours / rate:.2f}× {name}" for name, rate in script.items())


def physics() -> None:
    """States per second without the encoder."""
    seed = secrets.randbits(60)
    loops = {
        "plain pymunk": (pymunk_peer.physics_rate, 2000),
        "gym-pusht": (peers.physics_rate, 300),
    }
    peer = {name: rate(seed, states) for name, (rate, states) in loops.items()}
    ours = simulator_rate(seed, 20_000)
    for name, rate in peer.items():
        show(f"{name}, one core", f"{rate:,.1f}")
    show("raycascade, one core", f"{ours:,.0f}  ({_ratios(ours, peer)})")
    peer = {name: total_rate(rate, CORES, seed, states) for name, (rate, states) in loops.items()}
    floor = total_rate(simulator_rate, CORES, seed, 20_000)
    for name, rate in peer.items():
        show(f"{name}, {CORES} processes", f"{rate:,.1f}")
    show(f"the bare simulator, {CORES} processes", f"{floor:,.0f}")
    for states in (1000, 100_000):
        ours = build_rate(states, "--encode", "none")
        ratios = f"{_ratios(ours, peer)}; {ours / floor:.0%} of bare"
        show(f"bank build, {states:,} states", f"{ours:,.0f}  ({ratios})")


def encoder() -> None:
    """States per second with DINOv2. The script is timed without its start-up, a build with it."""
    seed = secrets.randbits(60)
    script = _script_rates(peers.encoded_rate, seed)
    for precision in script:
        ceiling = total_rate(matmul_frame_rate, CORES, seed, precision)
        show(f"matrix-multiply ceiling, {precision}", f"{ceiling:.1f}")
        alone = total_rate(encoder_rate, CORES, seed, precision)
        show(f"the encoder alone, {precision}", f"{alone:.1f}  ({alone / ceiling:.0%} of ceiling)")
        for states in (400, 4000):
            ours = build_rate(states, "--precision", precision, "--gpus", "0")
            show(
                f"bank build, {states:,} states, {precision}",
                f"{ours:.1f}  ({_ratios(ours, script)}; {ours / ceiling:.0%} of ceiling)",
            )


def bullet() -> None:
    """States per second in the PyBullet world, and peak memory."""
    seed, options = secrets.randbits(60), ("--env", "bullet", "--gpus", "0")
    bare = total_rate(bullet_peer.physics_rate, CORES, seed, 20_000)
    show(f"plain pybullet, {CORES} processes", f"{bare:,.0f}")
    for states in (10_000, 100_000):
        ours = build_rate(states, *options, "--encode", "none")
        show(f"bank build, {states:,} states", f"{ours:,.0f}  ({ours / bare:.0%} of bare)")
    peaks = (build_usage(n, *options, "--encode", "none")[1] for n in (10_000, 100_000))
    show("their peak memory", " and ".join(f"{peak / 1e9:.2f} GB" for peak in peaks))
    script = _script_rates(bullet_peer.encoded_rate, seed)
    for precision in script:
        ours = build_rate(3000, *options, "--precision", precision)
        show(f"bank build, 3,000 states, {precision}", f"{ours:.1f}  ({_ratios(ours, script)})")


def memory() -> None:
    """Peak memory of a build and all its processes, with shared pages counted once."""
    for states in (500, 5000):
        show(f"--encode current, {states:,} states", f"{build_usage(states)[1] / 1e9:.2f} GB")


def startup() -> None:
    """Median time of a whole command."""
    typical = statistics.median(command_seconds("--help") for _ in range(11))
    show("raycascade --help", f"{typical:.3f} s")
