"""How many actors of each kind fit on some nodes.

Only the side that limits speed reserves CPUs, so the other can never starve it.
"""

import math
from collections.abc import Sequence

from raycascade.engine.cluster import Node
from raycascade.engine.pool import Shape

# One CPU encoder thread is at least this many times slower than a simulator or a small predictor.
ENCODER_SLOWNESS = 8
CPU_ENCODER_THREADS = 4
# Some copy frames or pack shards while the others' are on the device.
GPU_ENCODER_THREADS = 8
# Ray counts resources in ten-thousandths.
_SLACK = 1e-4


def one_per_core(nodes: Sequence[Node]) -> list[Shape]:
    return [Shape(cpus=1)] * sum(node.cpus for node in nodes)


def beside_cpu_encoders(nodes: Sequence[Node], cores_each: int = ENCODER_SLOWNESS) -> list[Shape]:
    """These reserve nothing, so those of an absent node would crowd onto the others."""
    counts = {node.id: math.ceil(node.cpus / cores_each) for node in nodes if node.id}
    return [Shape(node=node) for node, count in counts.items() for _ in range(count)] or [Shape()]


def cpu_encoders(nodes: Sequence[Node]) -> list[Shape]:
    """Threads share one copy of torch and the weights."""
    sizes = [
        min(CPU_ENCODER_THREADS, node.cpus - taken)
        for node in nodes
        if node.id
        for taken in range(0, node.cpus, CPU_ENCODER_THREADS)
    ]
    # An autoscaler's nodes may be of any size. These give way as soon as one arrives.
    awaited = one_per_core([node for node in nodes if not node.id])
    return [Shape(cpus=size, threads=size) for size in sizes] + awaited


def gpu_slots(nodes: Sequence[Node], share: float) -> int:
    return int(1 / share + _SLACK) * sum(node.gpus for node in nodes)


def gpu_encoders(nodes: Sequence[Node], share: float) -> list[Shape]:
    return [Shape(gpus=share, threads=GPU_ENCODER_THREADS)] * gpu_slots(nodes, share)


def gpu_predictors(nodes: Sequence[Node], share: float) -> list[Shape]:
    return [Shape(gpus=share)] * sum(node.gpus for node in nodes)


def fits_beside_encoders(model_share: float, encoder_share: float) -> bool:
    return int(1 / encoder_share + _SLACK) * encoder_share + model_share < 1 + _SLACK


def enough_for(jobs: int, shapes: Sequence[Shape]) -> list[Shape]:
    """The first of `shapes` that can take all the jobs at once."""
    kept, slots = [], 0
    for shape in shapes:
        if slots < jobs:
            kept.append(shape)
            slots += shape.threads
    return kept
