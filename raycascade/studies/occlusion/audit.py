"""The stages after the seal: episodes, dreams and their statistics."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from raycascade.arrays import Arrays, FloatArray
from raycascade.artifacts import Artifact, arrays_to_bytes
from raycascade.progress import track
from raycascade.records import digest, json_bytes
from raycascade.runs.history import AuditEvent
from raycascade.runs.seal import changed_values, require_no_difference
from raycascade.seeds import as_array
from raycascade.stats.intervals import recorded_method
from raycascade.studies.occlusion.agents import Agents, play_on
from raycascade.studies.occlusion.analysis import (
    DREAMS,
    REALITY,
    analyse,
    joined,
    memoryless_choice,
)
from raycascade.studies.occlusion.dreams import real_runs, watch_dreams, watch_reality
from raycascade.studies.occlusion.seal import OcclusionRun, OcclusionSeal, occlusion_software
from raycascade.worlds.occlusion.physics import reset

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster


class OcclusionAudit:
    def __init__(self, run: OcclusionRun, seal: OcclusionSeal, cluster: "Cluster") -> None:
        seal.require_intact(run.store)
        self._run, self._seal, self._cluster = run, seal, cluster
        self._agents = Agents(run.store, seal.artifacts, seal.protocol)
        self._store = run.begin_audit(seal)

    @cached_property
    def episodes(self) -> dict[str, Artifact]:
        seal = self._seal

        def play(name: str) -> bytes:
            seeds, band = seal.episodes(name)
            rival = memoryless_choice(seal, self._run.store)["strongest"]
            labels = seal.players(name, rival)
            policies = {label: self._agents.policy(label) for label in labels}
            played = play_on(self._cluster, policies, band, seeds, f"Episodes '{name}'")
            return arrays_to_bytes(joined(played))

        artifacts = {}
        for name in seal.plan.episodes:
            stored_as = f"episodes-{name}"
            artifacts[stored_as] = self._store.ensure(stored_as, seal.digest, partial(play, name))
        return artifacts

    @cached_property
    def dreams(self) -> Artifact:
        return self._store.ensure(DREAMS, self._seal.digest, self._dream)

    def _dream(self) -> bytes:
        from raycascade.engine.tasks import run_tasks

        protocol, seeds = self._seal.protocol, self._seal.dream_seeds
        band = protocol.band
        runs = real_runs(band, as_array(seeds))
        jobs = {REALITY: partial(watch_reality, runs, band)}
        for label, (model, temperature, seed) in protocol.dreamers.items():
            make = self._agents.dreamer(model, seed)
            jobs[label] = partial(watch_dreams, make, runs, band, temperature, seeds.start)
        watched: dict[str, Arrays] = {}
        with track("Dreams", len(jobs), "models") as advance:
            for label, counts in run_tasks(self._cluster, jobs.items()):
                watched[label] = counts
                advance(1)
        return arrays_to_bytes(joined(watched))

    @cached_property
    def result(self) -> AuditEvent:
        artifacts = self.episodes | {DREAMS: self.dreams}
        software = occlusion_software()

        def make() -> bytes:
            stored = {name: self._store.arrays(each) for name, each in artifacts.items()}
            lineage = {
                "seal": self._seal.digest,
                "artifacts": {name: each.model_dump() for name, each in artifacts.items()},
                "software": software,
            }
            return json_bytes(analyse(self._seal, self._run.store, stored) | lineage)

        artifact = self._store.ensure("result", digest(artifacts), make, "json")
        return self._run.confirmed(self._seal, artifact, software, replay_audit)


def replay_audit(run: OcclusionRun, event: AuditEvent) -> str:
    """Simulate every episode again from its stored actions, and recompute every statistic."""
    seal = run.seal(event.seal)
    result = run.result(event)
    seal.require_intact(run.store)
    stored = {name: run.store.arrays(run.artifact(event, name)) for name in result["artifacts"]}
    differences = []
    episodes = 0
    for name in seal.plan.episodes:
        seeds, _ = seal.episodes(name)
        expected = reset(as_array(seeds))
        for key, starts in stored[f"episodes-{name}"].items():
            if not key.endswith(":start"):
                continue
            episodes += len(starts)
            if not _are_same_starts(starts, expected):
                differences.append(f"episodes '{name}': {key} is not what the seal's seeds give")
    methods = {name: recorded_method(each) for name, each in result["sets"].items()}
    recomputed = analyse(seal, run.store, stored, methods)
    differences += changed_values(result, result | recomputed)
    require_no_difference(event.audit, differences)
    return f"{episodes:,} episodes"


def _are_same_starts(stored: FloatArray, expected: FloatArray) -> bool:
    # A heading's sine may differ in its last bit on another platform.
    return stored.shape == expected.shape and np.allclose(stored, expected, rtol=0, atol=1e-15)
