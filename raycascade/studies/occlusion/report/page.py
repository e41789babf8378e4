"""What the occlusion study's page says and shows about one audit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from raycascade.report.figures import as_svg, new_figure
from raycascade.report.intervals import describe_intervals
from raycascade.report.tables import Result
from raycascade.report.wording import describe_states
from raycascade.runs.history import AuditEvent
from raycascade.studies.occlusion.agents import Agents
from raycascade.studies.occlusion.analysis import DREAMS, IDEAL, REALITY, parted
from raycascade.studies.occlusion.config import FRESH
from raycascade.studies.occlusion.report import films
from raycascade.studies.occlusion.report.tables import MARKS, Rows, audit_tables, claim, sets_of
from raycascade.studies.occlusion.scores import REACH_EDGES
from raycascade.studies.occlusion.seal import OcclusionRun

LEAST_BALL_FOUND, FEWEST_VISITS = 0.9, 5
LEARNED, REFERENCE, RIVAL = "#0072B2", "#888888", "#D55E00"


def _rate(values: Result) -> str:
    if values["low"] is None:
        return "too few visits to say"
    return "{estimate:.3f} [{low:.3f}, {high:.3f}]".format(**values)


def findings(audit: Result) -> Iterator[str]:
    fresh, rival = audit["sets"][FRESH], audit["strongest_memoryless"]
    judged, policies = audit["plan"]["gate"]["controller"], fresh["policies"]
    episodes = describe_states(audit, fresh["episodes"], "episodes")
    yield (
        f"On {episodes}, the share of visits with a contact is "
        f"{_rate(policies[judged]['contact'])} for {judged}, its seeds pooled; "
        f"{_rate(policies[rival]['contact'])} for the strongest memoryless policy, {rival}; and "
        f"{_rate(policies[IDEAL]['contact'])} for {IDEAL}."
    )
    claims = {name: claim(each) for name, each in fresh["comparisons"].items()}
    if clear := [name for name, each in claims.items() if each["clears"]]:
        yield f"Memory buys control here. These clear that policy, paired: {', '.join(clear)}."
    else:
        yield "No controller clears that policy, so this audit does not show that memory helps."
    if lost := [name for name, each in claims.items() if each["loses"]]:
        yield f"These are clearly worse than that policy, paired: {', '.join(lost)}."
    dreams = {name: each for name, each in audit[DREAMS]["models"].items() if name != REALITY}
    alive = [name for name, each in dreams.items() if each["alive"]]
    if not audit[DREAMS]["models"][REALITY]["alive"]:
        yield "Reality itself misses the dream-alive marks in these runs, so they say little."
    else:
        yield f"Dreams that meet the dream-alive marks: {', '.join(alive) or 'none'}."
    found = audit["models"]["autoencoder"].get("own", {}).get("ball_found")
    if found is not None and found < LEAST_BALL_FOUND:
        yield (
            f"V reconstructs the ball in only {found:.0%} of the frames that show it. It is "
            "undertrained, and the rows that depend on it say little about the published pipeline."
        )


def _colour(rows: Rows, name: str) -> str:
    return LEARNED if name in rows.controllers else RIVAL if name == rows.rival else REFERENCE


def _contacts(rows: Rows) -> str:
    shown = [row for row in rows if row[2]["contact"]["low"] is not None]
    shown.sort(key=lambda row: row[2]["contact"]["estimate"])
    figure, (axes,) = new_figure(0.9 + 0.27 * len(shown))
    for place, (name, _, policy) in enumerate(shown):
        contact, colour = policy["contact"], _colour(rows, name)
        axes.plot([contact["low"], contact["high"]], [place] * 2, color=colour, linewidth=2)
        axes.plot(contact["estimate"], place, "o", color=colour, markersize=5)
        for other, each in rows.policies.items():
            if other.rpartition("/")[0] == name and not other.endswith("/last"):
                axes.plot(each["contact"]["estimate"] or 0, place - 0.3, ".", color="#999999", ms=4)
    axes.axvline(rows.policies[rows.rival]["contact"]["estimate"] or 0, color=RIVAL, lw=1, ls=":")
    axes.set_yticks(range(len(shown)), [label for _, label, _ in shown])
    axes.set(xlabel="Share of visits with any contact", xlim=(0, 1.01))
    return as_svg(figure)


def _reach(rows: Rows) -> str:
    figure, panels = new_figure(3.6, 2, sharey=True)
    middles = np.array([0, *REACH_EDGES]) + REACH_EDGES[0] / 2
    for name, label, policy in rows:
        scores = [
            each["interceptions"] / each["visits"] if each["visits"] >= FEWEST_VISITS else np.nan
            for each in policy["reach"]
        ]
        panels[name in rows.controllers].plot(
            middles, scores, marker="o", markersize=3, label=label
        )
    for axes, title in zip(panels, ("References", "Controllers"), strict=True):
        axes.set(title=title, xlabel="Required move", xlim=(0, 0.7))
        axes.legend(
            fontsize=7, frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.2)
        )
    panels[0].set(ylabel="Score", ylim=(0, None))
    return as_svg(figure)


def section(run: OcclusionRun, event: AuditEvent, audit: Result) -> dict[str, Any]:
    seal = run.seal(event.seal)
    protocol, agents = seal.protocol, Agents(run.store, seal.artifacts, seal.protocol)
    judged = f"{seal.plan.gate.controller}/{protocol.seeds[0]}"
    shown = list(dict.fromkeys([judged, audit["strongest_memoryless"], "wait_and_see", IDEAL]))
    played = parted(run.store.arrays(run.artifact(event, f"episodes-{FRESH}")), shown)
    watched = parted(run.store.arrays(run.artifact(event, DREAMS)), list(protocol.dreamers))
    return {
        "findings": list(findings(audit)),
        "marks": MARKS,
        "tables": audit_tables(audit),
        "sets": [
            {
                "name": name,
                "intervals": describe_intervals(
                    rows.played, audit["plan"], rows.played["episodes"], "episodes"
                ),
                "counts_seeds": any(
                    "across_seeds" in c for c in rows.played["comparisons"].values()
                ),
                "contacts": _contacts(rows),
                "reach": _reach(rows),
            }
            for name, rows in sets_of(audit, own_band=True).items()
        ],
        "real_films": list(
            films.real_films(played, judged, protocol.band, seal.episodes(FRESH)[0])
        ),
        "dream_films": list(films.dream_films(seal, agents, watched)),
        "reconstructions": films.reconstructions(seal, agents) if protocol.variants else None,
    }
