"""What an audit shows and does not show, in sentences made from its numbers."""

from collections.abc import Iterator

from raycascade.report.tables import Result
from raycascade.report.wording import describe_states, listed
from raycascade.stats.verdicts import HIGHER, LOWER, UNCLEAR, direction

LABELS = {
    "medium": "Fixed Medium",
    "full": "Fixed Full",
    "router": "Prediction router",
    "task_only": "Task-only router",
    "image_control": "Current-image control",
    "task_regime": "Task-and-regime router",
    "task_prediction": "Task-and-prediction router",
    "margin": "Margin",
    "random": "Random",
    "clairvoyant": "Clairvoyant bound",
    "rescored_medium": "Rescored Medium",
}
# By the direction of the router's cost minus that model's.
SINGLE_MODEL_VERDICTS = {
    HIGHER: "This single model beats the cascade.",
    UNCLEAR: "The cascade does not clearly beat this single model.",
    LOWER: "In the audit, the cascade did better.",
}


def headline(audit: Result) -> str:
    criteria = audit["gate"]["criteria"]
    count = sum(bank["states"] for bank in audit["banks"].values())
    states = describe_states(audit, count, "states")
    if failed := [c for c in criteria if not c["passed"]]:
        rivals = listed(dict.fromkeys(LABELS[c["against"]] for c in failed))
        return (
            f"The gate failed. On {states} the router missed {len(failed)} of "
            f"{len(criteria)} criteria, against {rivals}."
        )
    rivals = listed(LABELS[name] for name in audit["plan"]["gate"]["upper_bound"])
    return f"The gate passed. On {states} the router had a lower cost than {rivals}."


def _recommendation(audit: Result) -> str:
    name, cost = audit["recommended"]["policy"], audit["recommended"]["cost"]
    sentences = [f"Recommended on validation states: {LABELS[name]}, which cost {cost:.5f} here."]
    if name in ("medium", "full", "rescored_medium"):
        sentences.append(SINGLE_MODEL_VERDICTS[direction(audit["comparisons"][name])])
    elif name == "router":
        sentences += _shortfalls(audit["comparisons"])
    return " ".join(sentences)


def _shortfalls(comparisons: Result) -> Iterator[str]:
    for side, words in {HIGHER: "was clearly worse than", UNCLEAR: "did not clearly beat"}.items():
        rivals = [
            LABELS[name] for name in ("medium", "full") if direction(comparisons[name]) == side
        ]
        if rivals:
            yield f"In the audit it {words} {listed(rivals)}."


def _whole_timing(policies: Result) -> str:
    own, full = policies["router"], policies["full"]
    plain = own["ms"] / full["ms"]
    encoded = own["with_encoder_ms"] / full["with_encoder_ms"]
    cheaper = sum(cost < full["costs"][price] for price, cost in own["costs"].items())
    return (
        f"Timed as one call, the cascade took {plain:.2f} times as long as Fixed Full, and cost "
        f"less at {cheaper} of {len(own['costs'])} prices. From the frame, it took {encoded:.2f} "
        "times as long."
    )


def _closed_loop(loop: Result) -> str:
    rates = {name: each["success"]["estimate"] for name, each in loop["policies"].items()}
    words = {UNCLEAR: "not clearly different from", LOWER: "lower than", HIGHER: "higher than"}
    against = []
    for rival in ("medium", "full"):
        side = direction(loop["comparisons"][rival]["success"])
        against.append(f"{words[side]} {LABELS[rival]}'s {rates[rival]:.1%}")
    return (
        f"In {loop['episodes']:,} closed loops, the cascade's success rate was "
        f"{rates['router']:.1%}: {listed(against)}. The oracle's was {rates['oracle']:.1%}, and "
        f"random's {rates['random']:.1%}."
    )


def findings(audit: Result) -> list[str]:
    policies, comparisons = audit["policies"], audit["comparisons"]
    router = policies["router"]

    def against(rival: str) -> str:
        comparison, cost = comparisons[rival], policies[rival]["cost"]
        if direction(comparison) == UNCLEAR:
            return f"not clearly different from {LABELS[rival]}'s"
        size = f"{abs(comparison['estimate']) / cost:.1%} " if cost else ""
        return f"{size}{direction(comparison)} than {LABELS[rival]}'s"

    sentences = [
        f"The router escalated {router['escalation']:.1%} of queries. Its cost was "
        f"{against('medium')} and {against('full')}.",
        f"It took {router['latency_ms']:.3f} ms a query, against "
        f"{policies['medium']['latency_ms']:.3f} ms for Fixed Medium and "
        f"{policies['full']['latency_ms']:.3f} ms for Fixed Full. An escalated query takes "
        f"κ = {audit['kappa_ms']:.3f} ms longer than Fixed Full.",
    ]
    if "rescored_medium" in policies:
        sentences.append(
            f"Outside the gate: the router's cost was {against('rescored_medium')}, which has the "
            "router's inputs and size, and never calls Full."
        )
        if direction(comparisons["rescored_medium"]) == HIGHER:
            sentences[-1] += " Correcting Medium's choice did better than escalating it."
    if "recommended" in audit:
        sentences.insert(0, _recommendation(audit))
    if "served" in audit:
        sentences.append(_whole_timing(audit["served"]["policies"]))
    if "closed_loop" in audit:
        sentences.append(_closed_loop(audit["closed_loop"]))
    if "task_regime" in policies:
        sentences.append(
            f"Which input carries the gain: the router's cost was {against('task_regime')} "
            f"(without Medium's predictions), and {against('task_prediction')} "
            "(without the regime)."
        )
    banks = audit.get("by_bank", {})
    if len(banks) > 1:
        signs = [direction(bank["comparisons"]["medium"]) for bank in banks.values()]
        sentences.append(
            f"Against Fixed Medium, its cost was clearly lower in {signs.count(LOWER)} of "
            f"{len(banks)} banks, and clearly higher in {signs.count(HIGHER)}."
        )
    random = audit["random_policies"]
    sentences.append(
        f"Of {random['count']:,} random policies with the router's escalation counts, "
        f"{random['as_good']:,} did as well (tail fraction {random['tail_fraction']:.2g}: "
        "a description, not a p-value)."
    )
    return sentences
