"""An audit's charts, as SVG."""

from collections.abc import Sequence

import numpy as np

from raycascade.arrays import FloatArray
from raycascade.report.figures import as_svg, new_figure
from raycascade.report.tables import Result
from raycascade.studies.cascade.report.tables import sweep_titles
from raycascade.studies.cascade.report.verdict import LABELS

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = {
    "medium": "#0072B2",
    "full": "#D55E00",
    "router": "#009E73",
    "task_only": "#CC79A7",
    "image_control": "#E69F00",
    "margin": "#56B4E9",
    "random": "#888888",
    "clairvoyant": "#222222",
    "rescored_medium": "#6A3D9A",
    "task_regime": "#8C564B",
    "task_prediction": "#7A9A01",
}
MARKERS = dict(zip(COLOURS, "oosv^<>*DPX", strict=True))
EFFECT_LABEL = "Router's cost minus this policy's"


def forest(audit: Result) -> str:
    figure, (axes,) = new_figure(0.45 * len(audit["comparisons"]))
    gated = audit["plan"]["gate"]["upper_bound"]
    for row, (rival, effect) in enumerate(audit["comparisons"].items()):
        colour = COLOURS[rival]
        axes.plot([effect["low"], effect["high"]], [row, row], color=colour, linewidth=2)
        axes.plot(effect["estimate"], row, "o", color=colour, markersize=5)
        pairs = [pair["estimate"] for pair in effect["pairs"].values()]
        axes.plot(pairs, [row + 0.27] * len(pairs), ".", color="#999999", markersize=4)
        if rival in gated:
            axes.plot(effect["upper"], row, "|", color="black", markersize=11)
    names = [
        LABELS[name] + (" (in gate)" if name in gated else "") for name in audit["comparisons"]
    ]
    axes.set_yticks(range(len(names)), names)
    axes.invert_yaxis()
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"{EFFECT_LABEL} (left of zero: the router is better)")
    return as_svg(figure)


def by_bank(audit: Result) -> str:
    rivals = audit["plan"]["gate"]["upper_bound"]
    banks = audit["by_bank"]
    figure, panels = new_figure(1.2 + 0.35 * len(banks), len(rivals), sharey=True)
    for axes, rival in zip(panels, rivals, strict=True):
        for row, bank in enumerate(banks.values()):
            effect = bank["comparisons"][rival]
            axes.plot(
                [effect["low"], effect["high"]], [row, row], color=COLOURS[rival], linewidth=2
            )
            axes.plot(effect["estimate"], row, "o", color=COLOURS[rival], markersize=4)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.locator_params(axis="x", nbins=3)
        axes.set_title(LABELS[rival], fontsize=9)
    panels[0].set_yticks(range(len(banks)), list(banks))
    panels[0].invert_yaxis()
    figure.supxlabel(EFFECT_LABEL, fontsize=10)
    return as_svg(figure)


def regret_against_latency(audit: Result) -> str:
    figure, (axes,) = new_figure(3.8)
    for name, policy in audit["policies"].items():
        x, colour = policy["latency_ms"], COLOURS[name]
        axes.plot([x, x], policy["intervals"]["regret"], linewidth=1, color=colour)
        axes.plot(x, policy["regret"], MARKERS[name], label=LABELS[name], color=colour)
    axes.set_xlim(left=0)
    axes.autoscale(False)
    level = 0, audit["policies"]["router"]["cost"]
    axes.axline(level, slope=-audit["price"], color=COLOURS["router"], linestyle=":", linewidth=1)
    axes.set(xlabel="Latency (ms a query, without the encoder)", ylabel="Regret")
    figure.legend(loc="outside right center", frameon=False)
    return as_svg(figure)


def price_sweeps(audit: Result) -> str:
    figure, panels = new_figure(4.0, 2, sharey=True)
    rivals = dict.fromkeys(["medium", "full", *audit["plan"]["gate"]["upper_bound"]])
    for axes, (sweep, title) in zip(panels, sweep_titles(audit).items(), strict=True):
        points = audit["sweeps"][sweep]
        prices = [float(price) for price in points]
        for rival in rivals:
            effects = [point["comparisons"][rival] for point in points.values()]
            estimate = [effect["estimate"] for effect in effects]
            low = [effect["low"] for effect in effects]
            high = [effect["high"] for effect in effects]
            axes.plot(prices, estimate, ".-", color=COLOURS[rival], label=LABELS[rival])
            axes.fill_between(prices, low, high, color=COLOURS[rival], alpha=0.12, linewidth=0)
        axes.axhline(0, color="black", linewidth=0.8)
        axes.set_title(title, fontsize=9)
        axes.set_xlabel("Price per ms")
    panels[0].set_ylabel(EFFECT_LABEL)
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(rivals), frameon=False, fontsize=9)
    return as_svg(figure)


def who_wins(
    by_state: FloatArray, by_task: FloatArray, escalation: FloatArray, groups: Sequence[str]
) -> str:
    """Medium's regret minus Full's, per state and per task, and the router's rate on each task."""
    figure, (states, tasks) = new_figure(3.4, 2)
    reach = float(np.abs(by_state).max()) or 1.0
    bins = np.linspace(-reach, reach, 41).tolist()
    for model, won in {"medium": by_state < 0, "full": by_state > 0}.items():
        states.hist(by_state[won], bins, color=COLOURS[model], label=f"{model.title()} is better")
    states.set(xlabel="Medium's regret minus Full's, per state", ylabel="States")
    states.legend(frameon=False, fontsize=9)
    for index, group in enumerate(dict.fromkeys(groups)):
        members = np.array(groups) == group
        marker = "os^Dv<>PX"[index % 9]
        tasks.plot(by_task[members], 100 * escalation[members], marker, label=group, alpha=0.7)
    tasks.axvline(0, color="black", linewidth=0.8)
    tasks.locator_params(axis="x", nbins=5)
    tasks.set(xlabel="Medium's regret minus Full's, per task", ylabel="Router escalates (%)")
    tasks.legend(frameon=False, fontsize=8, loc="center left", bbox_to_anchor=(1, 0.5))
    return as_svg(figure)
