"""Words that every report uses."""

from collections.abc import Iterable

from raycascade.report.tables import Result


def describe_states(audit: Result, count: int, unit: str) -> str:
    """Such as "400 fresh states", or "400 states seen before (in seal 0123456789abcdef)"."""
    earlier = audit.get("states_seen_under")
    if not earlier:
        return f"{count:,} fresh {unit}"
    seen = "states seen before" if unit == "states" else f"{unit} from states seen before"
    return f"{count:,} {seen} (in seal {earlier[0][:16]})"


def listed(items: Iterable[str]) -> str:
    *rest, last = items
    return f"{', '.join(rest)} and {last}" if rest else last
