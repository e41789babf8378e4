"""Controllers beside the references, on identical starts in the paddle world."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from raycascade.arrays import Arrays
from raycascade.errors import RaycascadeError
from raycascade.progress import track
from raycascade.stats.intervals import ADAPTIVE, METHOD_KEY
from raycascade.studies.occlusion.agents import Agents, play_on
from raycascade.studies.occlusion.analysis import comparisons, memoryless_choice, pools_of
from raycascade.studies.occlusion.config import OcclusionProtocol
from raycascade.studies.occlusion.controllers.contract import Controller, MakeController, play_all
from raycascade.studies.occlusion.controllers.references import PRIVILEGED, REFERENCES, RULES
from raycascade.studies.occlusion.scores import DRAWS, LEVEL, Result, Scores
from raycascade.studies.occlusion.seal import OcclusionRun
from raycascade.studies.occlusion.visits import strongest
from raycascade.worlds.occlusion.geometry import Band

if TYPE_CHECKING:
    from raycascade.engine.cluster import Cluster

OnRay = tuple[OcclusionRun, "Cluster"]


def _play_here(
    policies: Mapping[str, MakeController], band: Band, seeds: range
) -> dict[str, Arrays]:
    played = {}
    with track("Playing", len(policies) * len(seeds), "episodes") as advance:
        for name, make in policies.items():
            played[name] = play_all(make, band, seeds)
            advance(len(seeds))
    return played


def _rival(band: Band, learned: Mapping[str, MakeController], run: OnRay | None) -> str:
    """Of the rules and a run's memoryless controllers, on development episodes."""
    seeds = OcclusionProtocol().used_seeds["development"]
    played = _play_here(RULES, band, seeds)
    if run and learned:
        _, cluster = run
        played |= play_on(cluster, learned, band, seeds, "Memoryless controllers")
    rival, _ = strongest(played, band)
    return rival


def _always(controller: Controller) -> MakeController:
    return lambda *_: controller


def evaluate_controllers(
    own: Mapping[str, Controller],
    band: Band,
    seeds: range,
    run: OnRay | None,
) -> Result:
    """A run's controllers play on its cluster, and all others in this process."""
    trained: dict[str, MakeController] = {}
    memory_rows = [name for name, controller in own.items() if not controller.privileged]
    rival = None
    facts: Result = {}
    if run:
        sealed, cluster = run
        seal = sealed.served_seal()
        seal.require_intact(sealed.store)
        seal.require_unused(seeds)
        protocol = seal.protocol
        agents = Agents(sealed.store, seal.artifacts, protocol)
        trained = {label: agents.policy(label) for label in protocol.trained}
        memory_rows = protocol.memory_rows + memory_rows
        if band == protocol.band:
            rival = memoryless_choice(seal, sealed.store)["strongest"]
        facts = {"seal": seal.digest, "controllers": protocol.described_controllers}
    reserved = {*REFERENCES, *RULES, *trained, *facts.get("controllers", ())}
    if taken := own.keys() & reserved:
        raise RaycascadeError(f"The name '{min(taken)}' is taken. Give yours a label=NAME.")

    played = _play_here({name: _always(each) for name, each in own.items()}, band, seeds)
    if memory_rows and not rival:
        memoryless = {label: make for label, make in trained.items() if label not in memory_rows}
        rival = _rival(band, memoryless, run)
    references = dict(REFERENCES)
    if rival in RULES:
        references[rival] = RULES[rival]
    played = _play_here(references, band, seeds) | played
    pools = {}
    if run:
        played |= play_on(cluster, trained, band, seeds, "The run's controllers")
        pools = pools_of(protocol, played)

    scores = Scores(played, band, pools)
    privileged = [name for name, controller in own.items() if controller.privileged]
    return {
        "episodes": len(seeds),
        "first_seed": seeds.start,
        "band": list(band),
        METHOD_KEY: ADAPTIVE,
        "draws": DRAWS,
        "level": LEVEL,
        "policies": scores.policies([*PRIVILEGED, *privileged]),
        "strongest_memoryless": rival,
        "comparisons": comparisons(scores, memory_rows, rival) if rival else {},
        **facts,
    }
