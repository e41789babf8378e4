"""report.json: the current audits' results, and the history of the folder."""

from typing import Any

from raycascade.errors import RaycascadeError
from raycascade.records import FORMAT_VERSION, differences, read_json
from raycascade.report.tables import Result
from raycascade.report.terminal import print_lines
from raycascade.runs.history import AuditEvent, Run, SealEvent
from raycascade.runs.kind import Kind
from raycascade.runs.seal import changed_values

SUMMARY_NAME = "report.json"
SEAL_LIMIT = (
    "A self-made seal shows that nothing changed after it. It cannot show that no other seal "
    "was tried, in another folder, and discarded."
)


def describe_audit(kind: Kind, run: Run[Any], event: AuditEvent) -> dict[str, Any]:
    """An audit's stored result, with the sealed settings that it is read by."""
    seal = run.seal(event.seal)
    result = kind.describe(run, event)
    return result | {
        **_seen_before(run, seal.digest),
        "plan": seal.plan.model_dump(mode="json"),
        "software_changed_since_seal": [
            name for name, _, _ in differences(seal.software, result["software"])
        ],
    }


def _seen_before(run: Run[Any], digest: str) -> dict[str, list[str]]:
    earlier = run.seen_under(run.seal(digest))
    return {"states_seen_under": earlier} if earlier else {}


def summarise(kind: Kind, run: Run[Any]) -> dict[str, Any]:
    record = run.record

    def describe_seal(event: SealEvent) -> dict[str, Any]:
        is_current = event.digest in record.current.values()
        return event.model_dump() | {"current": is_current} | _seen_before(run, event.digest)

    return {
        "format_version": FORMAT_VERSION,
        "kind": run.kind,
        "audits": {name: describe_audit(kind, run, e) for name, e in run.current_audits().items()},
        "history": {
            "seals": [describe_seal(event) for event in record.seals],
            "audits": [event.model_dump() for event in record.audits],
        },
        "limits": [*kind.limits(run), SEAL_LIMIT],
    }


def print_audit(kind: Kind, name: str, audit: Result) -> None:
    print_lines(["", f"Audit '{name}': {kind.size(audit)} under seal {audit['seal'][:16]}"])
    if changed := audit["software_changed_since_seal"]:
        print_lines([f"Changed between the seal and the audit: {', '.join(changed)}"])
    kind.print_audit(audit)


def require_faithful_summary(kind: Kind, run: Run[Any]) -> None:
    """Numbers are published from report.json, so a replay vouches for it too."""
    path = run.folder / SUMMARY_NAME
    if not path.is_file():
        return
    written = read_json(path)
    summary = summarise(kind, run)
    if isinstance(written, dict) and list(written.get("audits") or ()) == list(summary["audits"]):
        found = list(changed_values(written | {"limits": None}, summary))
    else:
        found = [f"it should hold the audits {', '.join(summary['audits'])}"]
    if found:
        raise RaycascadeError(
            f"{path} does not match the run: {found[0]}. Rewrite it with: raycascade report"
        )
