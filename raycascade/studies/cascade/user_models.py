"""The user's own models as Medium and Full: sealed by their hashes and by their answers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product

import numpy as np

from raycascade.arrays import Arrays, concatenate
from raycascade.banks.bank import Bank
from raycascade.banks.shards import PHYSICAL_COLUMNS
from raycascade.engine.cluster import Cluster
from raycascade.engine.model_runner import ModelRunner
from raycascade.errors import RaycascadeError
from raycascade.models.answers import COSTS
from raycascade.models.trial import disagreement
from raycascade.progress import track
from raycascade.storage.files import Location
from raycascade.studies.cascade.artifacts import CascadeArtifacts
from raycascade.studies.cascade.protocol import CascadeProtocol
from raycascade.studies.cascade.recorded import RecordedModel, not_recorded
from raycascade.studies.cascade.routing.routers import costs_key
from raycascade.studies.cascade.routing.scoring import MODELS, derived_columns


def runner_for(
    cluster: Cluster, protocol: CascadeProtocol, model: str, pair: int, trial: Arrays
) -> ModelRunner:
    world = protocol.development_banks["router"][0].world
    return ModelRunner(cluster, protocol.user_models(model)[pair], protocol.task_set, world, trial)


@contextmanager
def recorded_runner(
    cluster: Cluster, artifacts: CascadeArtifacts, model: str, pair: int
) -> Iterator[ModelRunner]:
    recorded = RecordedModel.of(artifacts, model, pair)
    with runner_for(cluster, artifacts.protocol, model, pair, recorded.trial) as runner:
        recorded.require_same(runner.profile)
        yield runner


def _outputs(
    runner: ModelRunner, banks: Sequence[Bank], advance: Callable[[int], None]
) -> dict[Location, Arrays]:
    shards = (
        ((bank.folder, index), bank.manifest.world, rows)
        for bank in banks
        for index, rows in enumerate(bank.shards())
    )
    states = sum(bank.manifest.states for bank in banks)
    made = dict(runner.outputs(shards, states, advance))
    return {
        bank.folder: concatenate(made[bank.folder, i] for i in range(bank.manifest.shard_count))
        for bank in banks
    }


def _column(model: str, kind: str) -> str:
    return costs_key(model) if kind == COSTS else model


def require_recorded_answers(
    cluster: Cluster, artifacts: CascadeArtifacts, use: str, banks: Sequence[Bank]
) -> None:
    """On every state of these banks, since a change may show in a few only."""
    stored = artifacts.arrays(f"predictions-{use}")
    pairs = artifacts.protocol.pairs
    total = len(MODELS) * len(pairs) * len(stored["seed"])
    with track(f"Checking the models on {use} states", total, "predictions") as advance:
        for model, (pair, seed) in product(MODELS, enumerate(pairs)):
            with recorded_runner(cluster, artifacts, model, pair) as runner:
                kind, tolerance = runner.profile.kind, runner.profile.tolerance
                answers = concatenate(_outputs(runner, banks, advance).values())[kind]
            row = disagreement(stored[_column(model, kind)][:, pair], answers, kind, tolerance)
            if row is not None:
                raise not_recorded(f"{model}-{seed}", f"answer on seed {stored['seed'][row]}")


def score_user_models(
    cluster: Cluster, artifacts: CascadeArtifacts, banks: Sequence[Bank], label: str
) -> dict[Location, Arrays]:
    """Each bank's rows, with what every checkpoint says of them."""
    pairs = range(len(artifacts.protocol.pairs))
    states = sum(bank.manifest.states for bank in banks)
    scores = {bank.folder: bank.read(PHYSICAL_COLUMNS) for bank in banks}

    def outputs_of(model: str, pair: int) -> dict[Location, Arrays]:
        with recorded_runner(cluster, artifacts, model, pair) as runner:
            return _outputs(runner, banks, advance)

    with track(label, len(MODELS) * len(pairs) * states, "predictions") as advance:
        for model in MODELS:
            by_pair = [outputs_of(model, pair) for pair in pairs]
            for folder, rows in scores.items():
                kinds = {kind for each in by_pair for kind in each[folder]}
                if len(kinds) > 1:
                    raise RaycascadeError(f"Some checkpoints of {model} predict, and others score.")
                (kind,) = kinds
                outputs = np.stack([each[folder][kind] for each in by_pair], axis=1)
                rows[_column(model, kind)] = outputs
    for bank in banks:
        scores[bank.folder] |= derived_columns(bank.manifest.world, scores[bank.folder])
    return scores
