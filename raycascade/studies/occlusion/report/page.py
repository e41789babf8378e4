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
from raycascade.studies.occlusion.report.tables import (
    MARKS,
    SetResults,
    audit_tables,
    claim,
    sets_of,
)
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


def _colour(rows: SetResults, name: str) -> str:
    if name in rows.controllers:
        return LEARNED
    return RIVAL if name == rows.rival else REFERENCE


def _contacts(rows: SetResults) -> str:
    contacts = {name: policy["contact"] for name, _, policy in rows}
    shown = [name for name, contact in contacts.items() if contact["low"] is not None]
    shown.sort(key=lambda name: contacts[name]["estimate"])
    figure, (axes,) = new_figure(0.9 + 0.27 * len(shown))
    for place, name in enumerate(shown):
        contact = contacts[name]
        colour = _colour(rows, name)
        axes.plot([contact["low"], contact["high"]], [place] * 2, color=colour, linewidth=2)
        axes.plot(contact["estimate"], place, "o", color=colour, markersize=5)
        for other, each in rows.policies.items():
            if other.rpartition("/")[0] == name and not other.endswith("/last"):
                axes.plot(each["contact"]["estimate"] or 0, place - 0.3, ".", color="#999999", ms=4)
    axes.axvline(rows.policies[rows.rival]["contact"]["estimate"] or 0, color=RIVAL, lw=1, ls=":")
    axes.set_yticks(range(len(shown)), [rows.marked(name) for name in shown])
    axes.set(xlabel="Share of visits with any contact", xlim=(0, 1.01))
    return as_svg(figure)


def _reach(rows: SetResults) -> str:
    figure, panels = new_figure(3.6, 2, sharey=True)
    references, controllers = panels
    middles = np.array([0, *REACH_EDGES]) + REACH_EDGES[0] / 2
    for name, label, policy in rows:
        scores = [
            each["interceptions"] / each["visits"] if each["visits"] >= FEWEST_VISITS else np.nan
            for each in policy["reach"]
        ]
        axes = controllers if name in rows.controllers else references
        axes.plot(middles, scores, marker="o", markersize=3, label=label)
    for axes, title in zip(panels, ("References", "Controllers"), strict=True):
        axes.set(title=title, xlabel="Required move", xlim=(0, 0.7))
        axes.legend(
            fontsize=7, frameon=False, ncols=3, loc="upper center", bbox_to_anchor=(0.5, -0.2)
        )
    references.set(ylabel="Score", ylim=(0, None))
    return as_svg(figure)


def _set_section(name: str, rows: SetResults, plan: Result) -> dict[str, Any]:
    played = rows.played
    return {
        "name": name,
        "intervals": describe_intervals(played, plan, played["episodes"], "episodes"),
        "counts_seeds": any("across_seeds" in each for each in played["comparisons"].values()),
        "contacts": _contacts(rows),
        "reach": _reach(rows),
    }


def section(run: OcclusionRun, event: AuditEvent, audit: Result) -> dict[str, Any]:
    seal = run.seal(event.seal)
    protocol = seal.protocol
    agents = Agents(run.store, seal.artifacts, protocol)
    judged = f"{seal.plan.gate.controller}/{protocol.seeds[0]}"
    shown = list(dict.fromkeys([judged, audit["strongest_memoryless"], "wait_and_see", IDEAL]))
    played = parted(run.store.arrays(run.artifact(event, f"episodes-{FRESH}")), shown)
    watched = parted(run.store.arrays(run.artifact(event, DREAMS)), list(protocol.dreamers))
    seeds, _ = seal.episodes(FRESH)
    sets = sets_of(audit, own_band=True)
    return {
        "findings": list(findings(audit)),
        "marks": MARKS,
        "tables": audit_tables(audit),
        "sets": [_set_section(name, rows, audit["plan"]) for name, rows in sets.items()],
        "real_films": list(films.real_films(played, judged, protocol.band, seeds)),
        "dream_films": list(films.dream_films(seal, agents, watched)),
        "reconstructions": films.reconstructions(seal, agents) if protocol.variants else None,
    }
