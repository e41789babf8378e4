"""Timing each part of a decision on its own: one state, one task, all candidates."""

import platform
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import cycle, islice
from time import perf_counter_ns
from typing import Any

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name

from raycascade.arrays import Arrays, FloatArray, take
from raycascade.devices.batches import use_one_thread
from raycascade.sims.contract import Tasks
from raycascade.studies.cascade.predictors.checkpoints import Pair
from raycascade.studies.cascade.predictors.predictor import Predictor, Views
from raycascade.studies.cascade.routing.policies import escalates
from raycascade.studies.cascade.routing.routers import THRESHOLDED, Routers, Visible, margin
from raycascade.studies.cascade.routing.scoring import MODELS
from raycascade.studies.cascade.routing.timings import Latency, Overheads, TimingRecipe

Call = Callable[[], object]
PartOfPair = tuple[str, int]
"""The name of a timed part, and the index of a checkpoint pair."""

_QUANTILES = (0.5, 0.9)


def _forward_calls(predictors: dict[str, Predictor], query: Arrays) -> dict[str, Call]:
    return {
        f"{model}_ms": predictor.forward_call(query[predictor.reads], query["action_inputs"])
        for model, predictor in predictors.items()
    }


def _routing_calls(routers: Routers, task: Tasks, visible: Visible) -> dict[str, Call]:
    """Each part's work on one query, through the code that the audit runs."""
    losses = visible.losses(task)
    threshold = np.zeros(1, np.float32)

    def route(kind: str) -> object:
        output = routers.output(kind, task, visible)
        return escalates(output, threshold) if kind in THRESHOLDED else output.argmin(axis=-1)

    return {
        "decision_ms": lambda: visible.losses(task).argmin(axis=-1),
        **{kind: partial(route, kind) for kind in routers.networks},
        "margin": lambda: margin(losses) < threshold,
    }


def hardware_name(device: str) -> str:
    thread = f"one {platform.machine()} ({get_host_cpu_name()}) CPU thread"
    return f"{torch.cuda.get_device_name()} and {thread}" if device == "cuda" else thread


def milliseconds(calls: Sequence[Call], repeats: int) -> FloatArray:
    times = np.empty(repeats)
    for repeat, call in enumerate(islice(cycle(calls), repeats)):
        started = perf_counter_ns()
        call()
        times[repeat] = perf_counter_ns() - started
    return times / 1e6


def _time_in_rounds(
    calls: Mapping[PartOfPair, Sequence[Call]], recipe: TimingRecipe
) -> dict[PartOfPair, FloatArray]:
    """Each part's `_QUANTILES`, as medians over the rounds."""
    for part_calls in calls.values():
        milliseconds(part_calls, recipe.warmups)
    # Parts take turns, so that a slow spell of the machine falls on all of them.
    rounds = [
        [np.quantile(milliseconds(each, recipe.repeats), _QUANTILES) for each in calls.values()]
        for _ in range(recipe.rounds)
    ]
    return dict(zip(calls, np.median(rounds, axis=0), strict=True))


def _timings(measured: Mapping[PartOfPair, FloatArray], quantile: float) -> dict[str, Any]:
    """The fields of `Timings`, at one of the `_QUANTILES`."""
    index = _QUANTILES.index(quantile)
    parts: dict[str, list[float]] = {}
    for (part, _), values in measured.items():
        parts.setdefault(part, []).append(float(values[index]))
    overheads = {name: parts.pop(name) for name in Overheads.model_fields if name in parts}
    return {**parts, "overhead_ms": overheads}


@torch.inference_mode()
def measure_latency(
    tasks: Tasks,
    views: Views | None,
    pairs: Sequence[Pair],
    routers: Sequence[Routers],
    scores: Arrays,
    recipe: TimingRecipe,
    timed: Mapping[PartOfPair, FloatArray] | None = None,
    *,
    device: str,
) -> Latency:
    """Per part, the median over rounds of each round's median and 90th percentile.

    Users' models have no `views` or `pairs`: their calls come `timed`, by part and pair.
    """
    use_one_thread()
    bounds = len(scores["action_inputs"]), len(tasks)
    queries = np.random.default_rng(0).integers(bounds, size=(recipe.queries, 2)).tolist()
    calls: dict[PartOfPair, list[Call]] = {}
    for pair, own_routers in enumerate(routers):
        predictors: dict[str, Predictor] = {}
        if views:
            predictors = {model: pairs[pair][model].load(views, device) for model in MODELS}
        for state, task in queries:
            query = take(scores, slice(state, state + 1))
            visible = Visible.of(query, pair).only(task)
            parts = _forward_calls(predictors, query)
            parts |= _routing_calls(own_routers, tasks.at(query).only(task), visible)
            for part, call in parts.items():
                calls.setdefault((part, pair), []).append(call)

    measured = _time_in_rounds(calls, recipe)
    if timed:
        measured |= {part: np.quantile(times, _QUANTILES) for part, times in timed.items()}

    median = _timings(measured, 0.5)
    p90 = _timings(measured, 0.9)
    on_device = not pairs or any(each.device != "cpu" for each in predictors.values())
    hardware = hardware_name(device if on_device else "cpu")
    return Latency.model_validate({**median, "p90": p90, "hardware": hardware})
