"""Predictions made elsewhere, and the digest that ties them to the queries that were exported."""

from pathlib import Path
from typing import Any

import numpy as np

from raycascade.arrays import Arrays, concatenate, take
from raycascade.banks.bank import Bank
from raycascade.banks.manifest import Manifest
from raycascade.errors import RaycascadeError
from raycascade.evaluation.outputs import ModelOutputs, StoredModel
from raycascade.models.answers import CONSEQUENCES, COSTS, TRUE_FUTURES, output_shape
from raycascade.models.spec import model_fields
from raycascade.records import arrays_digest, digest, printable
from raycascade.sims.contract import Tasks
from raycascade.storage.files import Location, children, locate
from raycascade.storage.npz import read_npz


def queries_digest(manifest: Manifest, tasks: Tasks) -> str:
    """Of the starts, candidates and goals, by way of the outcome digest; then of the tasks."""
    world = manifest.world.model_dump(mode="json", exclude=set(manifest.world.simulator_fields))
    return f"{digest(manifest.outcome_digest, world)[:32]}-{tasks.identity[:16]}"


class PredictionFile(StoredModel):
    @classmethod
    def of(cls, text: str, settings: dict[str, Any]) -> "PredictionFile | None":
        """None, if `text` names code and not an .npz file or a folder of them."""
        place, fields = model_fields(text)
        if not _names_predictions(place):
            return None
        name = locate(place).resolve().name.removesuffix(".npz")
        return cls.parse({"label": name, "place": place} | fields | settings, place)

    def read(self, bank: Bank, tasks: Tasks) -> ModelOutputs:
        manifest = bank.manifest
        place = locate(self.place)
        if self.place.lower().endswith(".npz"):
            files = [place]
        else:
            files = [file for file in children(place) if _is_npz(file.name)]
        if not files or not files[0].is_file():
            raise RaycascadeError(f"There is no .npz file at {place}.")
        parts, latencies = [], []
        for file in files:
            arrays = read_npz(file)
            parts.append(_checked(file, arrays, manifest, tasks))
            if parts[-1].keys() != parts[0].keys():
                raise RaycascadeError(f"{files[0]} and {file} hold different arrays.")
            latencies += _latencies(file, arrays)
        rows = _in_bank_order(place, concatenate(parts), manifest)
        facts = {
            "latency_ms": float(np.median(latencies)) if latencies else None,
            "device": "elsewhere",
            "source": place.name,
            "predictions_sha256": arrays_digest(rows),
        }

        def outputs(index: int) -> Arrays:
            return take(rows, manifest.shard_seeds(index) - manifest.first_seed)

        return ModelOutputs(self.label, self.method, outputs, facts)


def _names_predictions(place: str) -> bool:
    if place.lower().endswith(".npz") or "://" in place:
        return True
    return ":" not in place and Path(place).expanduser().is_dir()


def _is_npz(name: str) -> bool:
    return name.lower().endswith(".npz") and not name.startswith(".")


def _latencies(file: Location, arrays: Arrays) -> list[float]:
    times = arrays.get("latency_ms", np.zeros(0)).ravel()
    if times.dtype.kind not in "iuf" or not (np.isfinite(times) & (times >= 0)).all():
        raise RaycascadeError(f"{file}: 'latency_ms' must hold times.")
    return times.tolist()


def _checked(file: Location, arrays: Arrays, manifest: Manifest, tasks: Tasks) -> Arrays:
    kinds = [kind for kind in (CONSEQUENCES, COSTS) if kind in arrays]
    if len(kinds) != 1 or not {"digest", "seed"} <= arrays.keys():
        raise RaycascadeError(
            f"{file} needs the queries' 'digest' and 'seed', and either 'consequences' or 'costs'. "
            f"It has: {printable(', '.join(arrays)) or 'nothing':.300}."
        )
    has_same_tasks = _check_digest(file, arrays, queries_digest(manifest, tasks))
    seeds = arrays["seed"]
    if seeds.ndim != 1 or seeds.dtype.kind not in "iu":
        raise RaycascadeError(f"{file}: 'seed' must be the queries' own int64 array.")
    world = manifest.world
    checked = {"seed": seeds.astype(np.int64)}
    for kind in [*kinds, *arrays.keys() & {TRUE_FUTURES}]:
        values = arrays[kind]
        axes, shape = output_shape(kind, world, tasks, len(seeds), world.candidate_count)
        if kind != CONSEQUENCES and values.shape == (shape[0], shape[2]):
            values = np.broadcast_to(values[:, None], shape)  # One cost, for every task.
        elif kind != CONSEQUENCES and not has_same_tasks:
            raise RaycascadeError(f"{file} has costs for other tasks. Give the export's --tasks.")
        if values.shape != shape or values.dtype.kind not in "iuf":
            raise RaycascadeError(
                f"{file}: '{kind}' should be numbers of shape {axes} = {shape}, not {values.dtype} "
                f"of shape {values.shape}."
            )
        finite = np.isfinite(values).all(axis=(1, 2))
        if not finite.all():
            raise RaycascadeError(f"{file} has NaN or infinity for seed {seeds[~finite][0]}.")
        checked[kind] = values.astype(np.float64)
    return checked


def _check_digest(file: Location, arrays: Arrays, expected: str) -> bool:
    """Refuses answers to other queries. Returns whether the tasks are the same too."""
    of_queries, of_tasks = expected.split("-")
    try:
        carried = {text.partition("-") for text in arrays["digest"].astype(str).ravel().tolist()}
    except (TypeError, ValueError):
        raise RaycascadeError(f"{file}: 'digest' must be the queries' own text.") from None
    if {queries for queries, _, _ in carried} != {of_queries}:
        raise RaycascadeError(
            f"{file} answers other starts, candidates or goals: its digest is not this bank's."
        )
    return {tasks for _, _, tasks in carried} == {of_tasks}


def _in_bank_order(place: Location, rows: Arrays, manifest: Manifest) -> Arrays:
    seeds, counts = np.unique(rows["seed"], return_counts=True)
    problems = {
        "are not in the bank": np.setdiff1d(seeds, manifest.seeds()),
        "are there twice": seeds[counts > 1],
        "are missing": np.setdiff1d(manifest.seeds(), seeds),
    }
    for problem, culprits in problems.items():
        if len(culprits):
            raise RaycascadeError(
                f"{place}: {len(culprits):,} seeds {problem}, first {culprits[0]}."
            )
    return take(rows, rows["seed"].argsort())
