"""Whether an audit's states were new, in the words that every report uses."""

from raycascade.report.tables import Result


def counted(audit: Result, count: int, unit: str) -> str:
    """Such as "400 fresh states", or "400 states seen before (in seal 0123456789abcdef)"."""
    earlier = audit.get("states_seen_under")
    if not earlier:
        return f"{count:,} fresh {unit}"
    seen = "states seen before" if unit == "states" else f"{unit} from states seen before"
    return f"{count:,} {seen} (in seal {earlier[0][:16]})"
