"""What an evaluation shows, in sentences made from its verdicts."""

from collections.abc import Iterator

from raycascade.evaluation.inference import BETTER, WORSE
from raycascade.report.tables import Result
from raycascade.report.wording import listed
from raycascade.stats.verdicts import UNCLEAR

AGAINST_BASELINES = {WORSE: "decides worse than", UNCLEAR: "is not clearly better than"}


def findings(result: Result) -> list[str]:
    sentences = [*_of_methods(result["methods"]), *_of_models(result["models"])]
    for label, model in result["models"].items():
        sentences += _against_baselines(label, model["minus"]["baselines"])
        if truth := result["true_futures"].get(label):
            added = model["minus"]["true_futures"][label]
            sentences.append(
                f"Shown the true futures, {label}'s cost leaves a regret of {truth['regret']:.3g}. "
                f"Its predictions add {_with_interval(added['estimate'], added)} to that."
            )
    sentences.append(f"All candidates tie in {result['tied_share']:.1%} of states.")
    return sentences


def _with_interval(estimate: float, interval: Result) -> str:
    return f"{estimate:.3g} [{interval['low']:.3g}, {interval['high']:.3g}]"


def _against_baselines(label: str, differences: Result) -> Iterator[str]:
    for verdict, words in AGAINST_BASELINES.items():
        if names := [name for name, each in differences.items() if each["verdict"] == verdict]:
            yield f"{label} {words} {listed(names)}."


def _ranking(rows: Result, kind: str) -> Iterator[tuple[str, str, str]]:
    """The row with the lowest regret, each other row, and a sentence that compares the two."""
    ranked = sorted(rows, key=lambda label: rows[label]["regret"])
    for label in ranked[1:]:
        best = ranked[0]
        is_clear = rows[best]["minus"][kind][label]["verdict"] == BETTER
        words = "decides better than" if is_clear else "is not clearly different from"
        gap = rows[label]["minus"][kind][best]
        size = _with_interval(gap["estimate"], gap["simultaneous"])
        yield best, label, f"{best} {words} {label}: its regret is lower by {size}."


def _all_pairs(rows: Result, kind: str) -> Iterator[str]:
    if len(rows) > 2:
        yield f"These verdicts and their intervals count all pairs of the {len(rows)} {kind}."


def _of_methods(methods: Result) -> Iterator[str]:
    tested = {name: each for name, each in methods.items() if len(each["checkpoints"]) > 1}
    for _, _, sentence in _ranking(tested, "methods"):
        yield f"The method {sentence}"
    yield from _all_pairs(tested, "methods")
    if untested := [name for name in methods if name not in tested]:
        noun = "methods" if len(untested) > 1 else "method"
        yield (
            "One checkpoint cannot show how a method's training varies, so there is no verdict on "
            f"the {noun} {listed(untested)}."
        )


def _of_models(models: Result) -> Iterator[str]:
    for best, label, sentence in _ranking(models, "models"):
        yield sentence + _price_of_time(models[best], models[label], best)
    yield from _all_pairs(models, "models")


def _price_of_time(best: Result, other: Result, best_label: str) -> str:
    """What the better model's time buys, if both were timed here."""
    gap = other["minus"]["models"][best_label]
    if gap["verdict"] != WORSE or "elsewhere" in (best["device"], other["device"]):
        return ""
    extra = best["latency_ms"] - other["latency_ms"]
    if extra <= 0:
        return " It is no slower."
    return (
        f" It takes {extra:.3g} ms longer, which pays if a millisecond is worth less than "
        f"{gap['estimate'] / extra:.2g} in regret."
    )
