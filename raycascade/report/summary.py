"""report.json: the current audits' results, and the history of the folder."""

import json
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.records import FORMAT_VERSION, differences, read_json
from raycascade.sims.world import regime_of
from raycascade.stats.intervals import ADAPTIVE, METHOD_KEY, PERCENTILE
from raycascade.studies.closed_loop import PILOT, summarise_episodes
from raycascade.studies.history import AuditEvent
from raycascade.studies.kinds import AnyRun
from raycascade.studies.occlusion.agents import MEMORYLESS, MODELS
from raycascade.studies.occlusion.seal import OcclusionRun
from raycascade.studies.run import Run
from raycascade.studies.sealing import changed_values
from raycascade.studies.serving import SERVED
from raycascade.studies.store import Store

SUMMARY_NAME = "report.json"
LIMITS = (
    "Intervals are conditional on these tasks, banks and checkpoint pairs. They say nothing "
    "about training in general.",
    "Regret is relative to the best candidate, in a simulator. It says nothing about robots, "
    "nor by itself about closed-loop control.",
    "A lower priced cost, or escalation rate, is not a saving of time. The ledger's latency is a "
    "sum of separately timed parts, and leaves out the image encoder.",
    "The clairvoyant bound chooses between Medium and Full by their true outcomes. No router can "
    "be expected to reach it.",
)
OCCLUSION_LIMITS = (
    "Intervals count whole episodes, and are conditional on the training seeds. The seeds of a "
    "published controller share one V and one M.",
    "The memoryless policy is the strongest of those tried. A stronger one may exist.",
    "Bins of required move depend on the policy, so two policies' bins hold different visits.",
)
TRACKER_LIMIT = (
    "The tracker is hand-written physics with 13 fitted numbers, and imports the simulator's own "
    "functions for bounces and landings. It assumes two single-coloured objects, a still "
    "background, whole rows that hide them and straight flight between mirrors, and its reward "
    "is closeness at a landing. Its results say nothing about models that must learn dynamics."
)
SEAL_LIMIT = (
    "A self-made seal shows that nothing changed after it. It cannot show that no other seal "
    "was tried, in another folder, and discarded."
)


def describe_audit(run: AnyRun, event: AuditEvent) -> dict[str, Any]:
    """An audit's stored result, with the sealed settings that it is read by."""
    seal = run.seal(event.seal)
    result = _of_cascade(run, event) if isinstance(run, Run) else _of_occlusion(run, event)
    return result | {
        **_seen_before(run, seal.digest),
        "plan": seal.plan.model_dump(mode="json"),
        "software_changed_since_seal": [
            name for name, _, _ in differences(seal.software, result["software"])
        ],
    }


def _seen_before(run: AnyRun, digest: str) -> dict[str, list[str]]:
    seal: Any = run.seal(digest)
    earlier = run.seen_under(seal)
    return {"states_seen_under": earlier} if earlier else {}


def _of_occlusion(run: OcclusionRun, event: AuditEvent) -> dict[str, Any]:
    seal = run.seal(event.seal)
    return run.result(event) | {
        "band": list(seal.protocol.band),
        "level": seal.plan.level,
        "controllers": seal.protocol.described_controllers,
        **{name: json.loads(run.store.read(seal.artifacts[name])) for name in (MODELS, MEMORYLESS)},
    }


def _of_cascade(run: Run, event: AuditEvent) -> dict[str, Any]:
    seal, result = run.seal(event.seal), run.result(event)
    store = Store(run.folder, f"audits/{seal.label}")
    if timed := store.find(SERVED, seal.digest):
        result[SERVED] = _with_costs(json.loads(store.read(timed)), result, seal.protocol.prices)
    if (episodes := run.episodes(event)) is not None:
        pilot = json.loads(run.store.read(seal.artifacts[PILOT]))
        # An audit that names no method was published with percentiles, and keeps them.
        method = ADAPTIVE if METHOD_KEY in result else PERCENTILE
        result["closed_loop"] = summarise_episodes(episodes, seal.plan, method) | {PILOT: pilot}
    return result | {
        "price": seal.protocol.price,
        "regimes": {bank: regime_of(seal.bank_spec(bank).world) for bank in result["banks"]},
        "latency": seal.open(run.store).latency().model_dump(mode="json"),
    }


def _with_costs(served: dict[str, Any], result: dict[str, Any], prices: list[float]) -> Any:
    """The audit's regrets with the whole calls' times, and so with the thresholds held."""
    for name, policy in served["policies"].items():
        regret = result["policies"][name]["regret"]
        policy["costs"] = {str(price): regret + price * policy["ms"] for price in prices}
    return served


def _limits(run: AnyRun) -> list[str]:
    if isinstance(run, OcclusionRun):
        of_tracker = {TRACKER_LIMIT for seal in run.current_seals() if seal.protocol.has_tracker}
        return [*OCCLUSION_LIMITS, *of_tracker, SEAL_LIMIT]
    return [
        *LIMITS,
        SEAL_LIMIT,
        *{seal.protocol.world.traits.limit for seal in run.current_seals()},
    ]


def summarise(run: AnyRun) -> dict[str, Any]:
    record = run.record
    return {
        "format_version": FORMAT_VERSION,
        "kind": run.kind,
        "audits": {name: describe_audit(run, e) for name, e in run.current_audits().items()},
        "history": {
            "seals": [
                event.model_dump()
                | {"current": event.digest in record.current.values()}
                | _seen_before(run, event.digest)
                for event in record.seals
            ],
            "audits": [event.model_dump() for event in record.audits],
        },
        "limits": _limits(run),
    }


def require_faithful_summary(run: AnyRun) -> None:
    """Numbers are published from report.json, so a replay vouches for it too."""
    path = run.folder / SUMMARY_NAME
    if not path.is_file():
        return
    written, summary = read_json(path), summarise(run)
    if not isinstance(written, dict) or list(written.get("audits") or ()) != list(
        summary["audits"]
    ):
        found = [f"it should hold the audits {', '.join(summary['audits'])}"]
    else:
        found = list(changed_values(written | {"limits": None}, summary))
    if found:
        raise RaycascadeError(
            f"{path} does not match the run: {found[0]}. Rewrite it with: raycascade report"
        )
