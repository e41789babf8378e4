"""The occlusion study's tables."""

from collections.abc import Iterator
from itertools import pairwise

from raycascade.report.tables import (
    SHARE,
    TEXT,
    Cell,
    Result,
    Table,
    interval_cells,
    interval_columns,
)
from raycascade.stats.verdicts import LOWER, direction
from raycascade.studies.occlusion.scores import REACH_EDGES

RATE, GAIN = ".3f", "+.3f"
PRIVILEGED, TRAINED_ON_TRUTH = " †", " ‡"
MARKS = (
    f"{PRIVILEGED.strip()} reads the true state. {TRAINED_ON_TRUTH.strip()} used it in training."
)
_BLIND = {
    "moving": "moving",
    "toward": "toward",
    "toward_if_moving": "toward, if moving",
    "displacement": "displacement",
}


def _yes(value: bool) -> str:
    return "yes" if value else "no"


def claim(comparison: Result) -> Result:
    """A row's `bound`, and whether it `clears` or `loses`. A pool's count its seeds' spread."""
    # A result that was stored without a verdict on losing is judged by its interval.
    by_interval = {"loses": direction(comparison["contact"]) == LOWER}
    return by_interval | comparison.get("across_seeds", comparison)


class SetResults:
    """One set of episodes. `context` is its audit, or the same result if it stands alone."""

    def __init__(self, played: Result, context: Result) -> None:
        self.played = played
        self.policies = played["policies"]
        self.level = context["level"]
        self.controllers = context.get("controllers", {})
        self.rival = context["strongest_memoryless"]
        first = played["first_seed"]
        low, high = played["band"]
        self.title = f"{played['episodes']:,} episodes from seed {first}, band {low:g} to {high:g}"

    def is_seed(self, name: str) -> bool:
        return name.partition("/")[0] in self.controllers and "/" in name

    def marked(self, name: str) -> str:
        label = name
        if self.policies[name]["privileged"]:
            label += PRIVILEGED
        controller = self.controllers.get(name.partition("/")[0], {})
        if controller.get("true_state"):
            label += TRAINED_ON_TRUTH
        return label

    def __iter__(self) -> Iterator[tuple[str, str, Result]]:
        """Each policy, with a controller's seeds pooled: its name, its label and its results."""
        for name, policy in self.policies.items():
            if not self.is_seed(name):
                yield name, self.marked(name), policy

    def last(self, name: str) -> float | None:
        return self.policies.get(f"{name}/last", {}).get("score", {}).get("estimate")


def _counted(policy: Result) -> tuple[Cell, ...]:
    score, contact = interval_cells(policy["score"]), interval_cells(policy["contact"])
    return policy["interceptions"], policy["visits"], *score, *contact


def headline_table(rows: SetResults) -> Table:
    columns = {"policy": TEXT, "interceptions": "d", "visits": "d"}
    columns |= interval_columns(rows.level, "score", RATE)
    columns |= {"any contact": RATE, "low": RATE, "high": RATE}
    return Table(rows.title, columns, [(label, *_counted(policy)) for _, label, policy in rows])


def seed_table(rows: SetResults) -> Table:
    columns = {
        "controller": TEXT,
        **interval_columns(rows.level, "score", RATE),
        "any contact": RATE,
        "long": RATE,
        "displacement": RATE,
        "last mean's score": RATE,
    }
    return Table(
        "Each training seed",
        columns,
        [
            (
                rows.marked(name),
                *interval_cells(policy["score"]),
                policy["contact"]["estimate"],
                policy["moves"]["long"]["score"]["estimate"],
                policy["blind"]["displacement"],
                rows.last(name),
            )
            for name, policy in rows.policies.items()
            if rows.is_seed(name) and not name.endswith("/last")
        ],
    )


def memory_table(rows: SetResults) -> Table:
    columns = {"controller": TEXT, **interval_columns(rows.level, "gain", GAIN)}
    columns |= {"adjusted bound": GAIN, "clears it": TEXT}
    columns |= {"long, minus ideal": GAIN, "of those seen": GAIN}

    def row(name: str, comparison: Result) -> tuple[Cell, ...]:
        claimed = claim(comparison)
        return (
            rows.marked(name),
            *interval_cells(comparison["contact"]),
            claimed["bound"],
            "no, worse" if claimed["loses"] else _yes(claimed["clears"]),
            comparison["long"]["estimate"],
            comparison["long_seen"]["estimate"],
        )

    return Table(
        f"Visits with any contact, minus those of the strongest memoryless policy ({rows.rival})",
        columns,
        [row(name, comparison) for name, comparison in rows.played["comparisons"].items()],
    )


def _by_part(rows: SetResults, title: str, parts: dict[str, str], rate: str) -> Table:
    columns = {"policy": TEXT}
    for heading in parts.values():
        columns |= {heading: RATE, f"{heading}: visits": "d"}

    def cells(policy: Result) -> Iterator[Cell]:
        for part in parts:
            yield policy["moves"][part][rate]["estimate"]
            yield policy["moves"][part]["visits"]

    return Table(title, columns, [(label, *cells(policy)) for _, label, policy in rows])


def move_table(rows: SetResults) -> Table:
    parts = {part: part for part in ("short", "medium", "long")}
    return _by_part(rows, "Score by required move", parts, "score")


def seen_table(rows: SetResults) -> Table:
    parts = {"long_seen": "long, seen", "long_never_seen": "long, unseen", "never_seen": "unseen"}
    return _by_part(rows, "Any contact, by whether the ball had ever been seen", parts, "contact")


def reach_table(rows: SetResults) -> Table:
    ranges = [f"{low:g}-{high:g}" for low, high in pairwise((0, *REACH_EDGES))]
    ranges.append(f"over {REACH_EDGES[-1]:g}")

    def cell(counts: Result) -> str:
        hits, visits = counts["interceptions"], counts["visits"]
        return f"{hits / visits:.2f} of {visits}" if visits else ""

    return Table(
        "Reach: the score, and its visits, by required move",
        dict.fromkeys(["policy", *ranges], TEXT),
        [(label, *map(cell, policy["reach"])) for _, label, policy in rows],
    )


def blind_table(rows: SetResults) -> Table:
    return Table(
        "The paddle while the ball is hidden, before moves over 0.15",
        {"policy": TEXT, **dict.fromkeys(_BLIND.values(), RATE)},
        [(label, *(policy["blind"][key] for key in _BLIND)) for _, label, policy in rows],
    )


def band_table(sets: dict[str, SetResults]) -> Table:
    level = next(iter(sets.values())).level
    columns = {"episodes": TEXT, "band": TEXT, "policy": TEXT, "visits": "d"}
    columns |= interval_columns(level, "score", RATE) | {"any contact": RATE, "displacement": RATE}
    return Table(
        "The other bands, with no retraining",
        columns,
        [
            (
                name,
                "{:g} to {:g}".format(*rows.played["band"]),
                label,
                policy["visits"],
                *interval_cells(policy["score"]),
                policy["contact"]["estimate"],
                policy["blind"]["displacement"],
            )
            for name, rows in sets.items()
            for _, label, policy in rows
        ],
    )


def _listed(title: str, first: str, columns: dict[str, tuple[str, str]], rows: Result) -> Table:
    """`columns` has each key's heading and format."""
    cells = [(name, *(row[key] for key in columns)) for name, row in rows.items()]
    return Table(title, {first: TEXT, **dict(columns.values())}, cells)


def dream_table(audit: Result) -> Table:
    dreams = audit["dreams"]
    columns = {
        "present": ("present", SHARE),
        "arrivals": ("arrivals", ".2f"),
        "height_sd": ("height sd", RATE),
        "return": ("return", SHARE),
        "alive": ("alive", TEXT),
    }
    rows = {name: row | {"alive": _yes(row["alive"])} for name, row in dreams["models"].items()}
    title = (
        f"Dream-alive: {dreams['count']:,} runs, {dreams['hidden_starts']:,} with a hidden start"
    )
    return _listed(title, "model", columns, rows)


def gate_table(audit: Result) -> Table:
    gate, plan = audit["gate"], audit["plan"]["gate"]
    wording = {
        "clears_memoryless": "the bound on the gain over the memoryless policy is above 0",
        "least_contact": f"the share of visits with a contact is at least {plan['least_contact']}",
        "long_margin": f"long moves are at most {plan['long_margin']} below ideal_memory",
        "dream_marks": "the dreams' arrivals, shown, and height sd are within the marks",
        "return_margin": f"their return rate is within {plan['return_margin']} of reality's",
    }
    return Table(
        f"Gate on {plan['controller']}: {'passed' if gate['passed'] else 'failed'}. "
        f"Seeds that meet every criterion: {gate['seeds_met']}, of {gate['seeds_needed']} needed",
        {"seed": TEXT, "criterion": TEXT, "value": GAIN, "met": TEXT},
        [
            (seed, wording[each["criterion"]], each["value"], _yes(each["passed"]))
            for seed, criteria in gate["seeds"].items()
            for each in criteria
        ],
    )


def development_tables(audit: Result) -> dict[str, Table]:
    models, choice = audit["models"], audit["memoryless"]
    searches = {
        "smoothed_correlation": ("r, smoothed", "+.2f"),
        "correlation": ("r", "+.2f"),
        "checks": ("checks", "d"),
        "final_fitness": ("final fitness", ".2f"),
    }
    of_v = {
        "mse": ("MSE", ".5f"),
        "kl": ("KL", ".2f"),
        "ball_found": ("ball found", SHARE),
        "ball_error": ("its median error", ".4f"),
    }
    of_m = {
        "nll": ("NLL", RATE),
        "reward_r2": ("reward R²", ".2f"),
        "hidden_x_r2": ("hidden-x probe R²", ".2f"),
    }
    bands = {"{:g} to {:g}".format(*row["band"]): row for row in models["autoencoder"].values()}
    return {
        "searches": _listed(
            "Fitness against real score", "controller", searches, audit["searches"]
        ),
        "reconstruction": _listed("V on held-out frames", "band", of_v, bands),
        "prediction": _listed("M on held-out episodes", "variant", of_m, models["memory"]),
        "memoryless": Table(
            f"Memoryless policies on {choice['episodes']:,} development episodes",
            {"policy": TEXT, "any contact": RATE},
            sorted(choice["contact"].items(), key=lambda row: -row[1]),
        ),
        "true-state": Table(
            "Uses of the true state in training",
            {"controller": TEXT, "use": TEXT},
            [
                (name, use)
                for name, each in audit["controllers"].items()
                for use in each["true_state"] or ["none: pixels and actions alone"]
            ],
        ),
    }


def set_tables(rows: SetResults) -> dict[str, Table]:
    return {
        "headline": headline_table(rows),
        "seeds": seed_table(rows),
        "memory": memory_table(rows),
        "moves": move_table(rows),
        "seen": seen_table(rows),
        "reach": reach_table(rows),
        "blind": blind_table(rows),
    }


def sets_of(audit: Result, *, own_band: bool) -> dict[str, SetResults]:
    return {
        name: SetResults(played, audit)
        for name, played in audit["sets"].items()
        if (played["band"] == audit["band"]) == own_band
    }


def audit_tables(audit: Result) -> dict[str, Table]:
    """Those that have any rows."""
    tables = {"gate": gate_table(audit), "dreams": dream_table(audit), **development_tables(audit)}
    for name, rows in sets_of(audit, own_band=True).items():
        tables |= {f"{name}-{kind}": table for kind, table in set_tables(rows).items()}
    if others := sets_of(audit, own_band=False):
        tables["bands"] = band_table(others)
    return {name: table for name, table in tables.items() if table.rows}
