"""report.json: the current audits' results, and the history of the folder."""

import json
from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.records import FORMAT_VERSION, differences, json_bytes, read_json
from raycascade.sims.world import regime_of
from raycascade.storage.files import write_atomically
from raycascade.studies.closed_loop import PILOT, summarise_episodes
from raycascade.studies.replay import changed_values
from raycascade.studies.run import AuditEvent, Run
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
    "A self-made seal shows that nothing changed after it. It cannot show that no other seal "
    "was tried, in another folder, and discarded.",
)


def describe_audit(run: Run, event: AuditEvent) -> dict[str, Any]:
    """An audit's stored result, with the sealed settings that it is read by."""
    seal, result = run.seal(event.seal), run.result(event)
    store = Store(run.folder, f"audits/{seal.label}")
    if timed := store.find(SERVED, seal.digest):
        result[SERVED] = _with_costs(json.loads(store.read(timed)), result, seal.protocol.prices)
    if (episodes := run.episodes(event)) is not None:
        pilot = json.loads(run.store.read(seal.artifacts[PILOT]))
        result["closed_loop"] = summarise_episodes(episodes, seal.plan) | {PILOT: pilot}
    return result | {
        "price": seal.protocol.price,
        "plan": seal.plan.model_dump(mode="json"),
        "regimes": {bank: regime_of(seal.bank_spec(bank).world) for bank in result["banks"]},
        "latency": seal.open(run.store).latency().model_dump(mode="json"),
        "software_changed_since_seal": [
            name for name, _, _ in differences(seal.software, result["software"])
        ],
    }


def _with_costs(served: dict[str, Any], result: dict[str, Any], prices: list[float]) -> Any:
    """The audit's regrets with the whole calls' times, and so with the thresholds held."""
    for name, policy in served["policies"].items():
        regret = result["policies"][name]["regret"]
        policy["costs"] = {str(price): regret + price * policy["ms"] for price in prices}
    return served


def summarise(run: Run) -> dict[str, Any]:
    record = run.record
    return {
        "format_version": FORMAT_VERSION,
        "audits": {name: describe_audit(run, e) for name, e in run.current_audits().items()},
        "history": {
            "seals": [
                event.model_dump() | {"current": event.digest in record.current.values()}
                for event in record.seals
            ],
            "audits": [event.model_dump() for event in record.audits],
        },
        "limits": [*LIMITS, *{seal.protocol.world.traits.limit for seal in run.current_seals()}],
    }


def write_summary(run: Run) -> dict[str, Any]:
    summary = summarise(run)
    write_atomically(run.folder / SUMMARY_NAME, json_bytes(summary))
    return summary


def require_faithful_summary(run: Run) -> None:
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
