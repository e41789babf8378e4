"""Recomputing a run's decisions and statistics from its artifacts, with no simulator or encoder."""

from collections.abc import Iterator
from typing import Any

from raycascade.arrays import Arrays
from raycascade.banks.shards import RowSums, bank_digests, from_parquet
from raycascade.runs.history import AuditEvent
from raycascade.runs.seal import changed_values, require_no_difference
from raycascade.stats.bootstrap import in_threads
from raycascade.stats.intervals import recorded_method
from raycascade.studies.cascade.analysis import analyse
from raycascade.studies.cascade.ledgers import ledger_table
from raycascade.studies.cascade.routing.routers import router_outputs
from raycascade.studies.cascade.routing.scoring import derived_columns
from raycascade.studies.cascade.run import CascadeRun


def _same_bits(a: Any, b: Any) -> bool:
    if a.dtype.kind in "OU":
        return a.tolist() == b.tolist()
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def _unequal(label: str, stored: Arrays, recomputed: Arrays) -> Iterator[str]:
    for name, array in stored.items():
        if name not in recomputed or not _same_bits(array, recomputed[name]):
            yield f"{label}: {name}"


def replay_audit(run: CascadeRun, event: AuditEvent) -> int:
    """Confirm one audit bit for bit. Returns the number of decisions that were recomputed."""
    seal = run.seal(event.seal)
    result = run.result(event)
    artifacts = seal.open(run.store)
    tasks = seal.protocol.task_set
    thresholds = artifacts.select_thresholds()
    found = list(_unequal("thresholds", artifacts.arrays("thresholds"), thresholds))

    recomputed = {}
    for bank, scores in run.scores(event).items():
        spec = seal.bank_spec(bank)
        if scores["seed"].tolist() != spec.seeds().tolist():
            found.append(f"bank {bank}: its seeds are not those that the seal gives")
        digest = bank_digests([RowSums.of(scores)])["outcome_digest"]
        if digest != result["banks"][bank]["outcome_digest"]:
            found.append(f"bank {bank}: the scored outcomes are not the bank's")
        again = scores | derived_columns(spec.world, scores)
        recomputed[bank] = again | router_outputs(tasks, artifacts.routers(), again)
        found += _unequal(f"scores of {bank}", scores, recomputed[bank])

    ledgers = seal.ledgers(run.store, recomputed)
    decisions = 0
    for bank, ledger in ledgers.items():
        masks = run.store.arrays(run.artifact(event, f"decisions-{bank}"))
        found += _unequal(f"decisions on {bank}", masks, ledger.masks())
        decisions += sum(mask.size for mask in masks.values() if mask.ndim == 3)

    table = from_parquet(run.store.read(run.artifact(event, "ledger")))
    found += _unequal("ledger", table, ledger_table(ledgers))
    statistics = analyse(seal, artifacts, ledgers, in_threads, recorded_method(result))
    found += changed_values(result, result | statistics)
    require_no_difference(event.audit, found)
    return decisions
