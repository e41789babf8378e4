"""The user's own models as Medium and Full: sealed by their hashes and by their answers."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import product

import numpy as np

from raycascade.arrays import Arrays, concatenate, prefixed, without_prefix
from raycascade.banks.bank import Bank
from raycascade.banks.shards import PHYSICAL_COLUMNS
from raycascade.engine.cluster import Cluster
from raycascade.engine.hosting import Host
from raycascade.errors import RaycascadeError
from raycascade.models.live.guest import COSTS
from raycascade.models.live.trial import TRIAL_STATES
from raycascade.progress import track
from raycascade.records import digest, json_bytes
from raycascade.routing.routers import costs_key
from raycascade.routing.scoring import MODELS, derived_columns
from raycascade.routing.stopwatch import measure_latency
from raycascade.routing.timings import TIMED_STATES, Latency
from raycascade.storage.files import Location
from raycascade.studies.config import Protocol
from raycascade.studies.development import Artifacts, Development
from raycascade.studies.fitted import Fitted
from raycascade.studies.store import arrays_to_bytes


def _host(cluster: Cluster, protocol: Protocol, model: str, pair: int, trial: Arrays) -> Host:
    world = protocol.development_banks["router"][0].world
    return Host(cluster, protocol.live(model)[pair], protocol.task_set, world, trial)


def _require_recorded(host: Host, fitted: Fitted, name: str) -> None:
    recorded = json.loads(fitted.store.read(fitted.artifacts[name]))
    changed = [key for key, value in host.profile.hashes.items() if value != recorded[key]]
    if changed or not host.profile.agrees_with(fitted.arrays(f"trial-{name}")["outputs"]):
        what = " and ".join(key.removesuffix("_sha256") for key in changed) or "answers"
        raise RaycascadeError(
            f"The model {name} is not the one that this run recorded: it differs in its {what}. "
            "Restore it, or run the study in a new folder."
        )


@contextmanager
def _recorded_host(cluster: Cluster, fitted: Fitted, model: str, pair: int) -> Iterator[Host]:
    name = f"{model}-{fitted.protocol.pairs[pair]}"
    trial = without_prefix("rows.", fitted.arrays(f"trial-{name}"))
    with _host(cluster, fitted.protocol, model, pair, trial) as host:
        _require_recorded(host, fitted, name)
        yield host


def score_live(
    cluster: Cluster, fitted: Fitted, banks: Sequence[Bank], label: str
) -> dict[Location, Arrays]:
    """Each bank's rows, with what every checkpoint says of them."""
    pairs, states = range(len(fitted.protocol.pairs)), sum(bank.manifest.states for bank in banks)
    scores = {bank.folder: bank.read(PHYSICAL_COLUMNS) for bank in banks}

    def said(model: str, pair: int) -> dict[Location, Arrays]:
        shards = (
            ((bank.folder, index), bank.manifest.world, rows)
            for bank in banks
            for index, rows in enumerate(bank.shards())
        )
        with _recorded_host(cluster, fitted, model, pair) as host:
            made = dict(host.outputs(shards, states, advance))
        return {
            bank.folder: concatenate(made[bank.folder, i] for i in range(bank.manifest.shard_count))
            for bank in banks
        }

    with track(label, len(MODELS) * len(pairs) * states, "predictions") as advance:
        for model in MODELS:
            by_pair = [said(model, pair) for pair in pairs]
            for folder, rows in scores.items():
                kind, *others = {kind for each in by_pair for kind in each[folder]}
                if others:
                    raise RaycascadeError(f"Some checkpoints of {model} predict, and others score.")
                outputs = np.stack([each[folder][kind] for each in by_pair], axis=1)
                rows[costs_key(model) if kind == COSTS else model] = outputs
    for bank in banks:
        scores[bank.folder] |= derived_columns(bank.manifest.world, scores[bank.folder])
    return scores


class LiveDevelopment(Development):
    """Nothing is trained before the routers."""

    @cached_property
    def pca(self) -> Artifacts:
        return {}

    @cached_property
    def calibrators(self) -> Artifacts:
        return self.predictors

    @cached_property
    def predictors(self) -> Artifacts:
        """What each checkpoint is. Only loading it can tell, so this is never skipped."""
        study, made = self._study, {}
        bank = self._banks_for("router")[0]
        trial = bank.head(TRIAL_STATES)
        for model, (pair, seed) in product(MODELS, enumerate(study.pairs)):
            name, reference = f"{model}-{seed}", study.live(model)[pair].reference
            with _host(self._cluster, study, model, pair, trial) as host:
                profile = host.profile
                facts = reference.model_dump(include={"target", "arguments"}) | profile.hashes
                facts["inputs"] = profile.inputs
                key = digest(facts, bank.manifest.spec, self._tasks.identity)
                answers = prefixed("rows.", trial) | {"outputs": profile.outputs}
                made[name] = self._store.ensure(name, key, partial(json_bytes, facts), "json")
                made[f"trial-{name}"] = self._store.ensure(
                    f"trial-{name}", key, partial(arrays_to_bytes, answers)
                )
                self._artifacts.update(made)
                _require_recorded(host, self._fitted, name)
        return made

    def _predict(self, use: str) -> bytes:
        label = f"Predictions for {use} states"
        scored = score_live(self._cluster, self._fitted, self._banks_for(use), label)
        return arrays_to_bytes(concatenate(scored.values()))

    def _timing_job(self) -> Callable[..., Latency]:
        bank, timed = self._banks_for("validation")[0], {}
        for model, pair in product(MODELS, range(len(self._study.pairs))):
            with _recorded_host(self._cluster, self._fitted, model, pair) as host:
                times = host.milliseconds(bank.manifest.world, bank.head(TIMED_STATES))
            timed[f"{model}_ms", pair] = times
        routers, queries = self._fitted.routers(), self._scores("validation")
        return partial(
            measure_latency, self._tasks, [], routers, queries, self._study.timing, timed
        )
