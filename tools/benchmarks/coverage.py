"""How often the default 95% interval holds the truth, and how wide it is. See docs/intervals.md."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import scipy.stats

from raycascade.arrays import FloatArray
from raycascade.stats.arms import Arm, resampled_arms
from raycascade.stats.bootstrap import Kernel
from raycascade.stats.intervals import FEWEST_CLUSTERS, Statistic, percentile_holds
from raycascade.stats.ratios import resampled_sums
from raycascade.stats.samples import Sample
from raycascade.stats.scales import RATE, Scale

LEVEL, TRIALS, DRAWS = 0.95, 4000, 1000
SIZES = (3, 5, 10, 30, 200, 500)
EXACT_SIZES = (3, 5, 10, 20, 30, 100)

Rng = np.random.Generator
Ends = tuple[float, float]


@dataclass(frozen=True)
class Trial:
    statistic: Statistic
    reference_width: float
    """Of Student's interval or, for one rate, of Wilson's."""
    checkpoints: Sample | None = None

    def ends(self) -> Ends:
        interval = self.statistic.interval(LEVEL)
        if self.checkpoints is not None:
            interval = self.statistic.crossed(interval, self.checkpoints, LEVEL) or interval
        return interval.low, interval.high


@dataclass(frozen=True)
class Case:
    truth: float
    trial: Callable[[Rng, int], Trial]


@dataclass(frozen=True)
class Found:
    coverage: float
    width_ratio: float
    """The mean width over the reference's."""
    percentile_share: float
    """Of samples that got the percentile interval."""


def _in_one_call(kernel: Kernel, draws: int) -> FloatArray:
    return kernel(np.arange(draws))


def _draws_for(clusters: int) -> int:
    """Smaller samples do not use their draws."""
    return DRAWS if clusters >= FEWEST_CLUSTERS else 1


def _arm(values: FloatArray, baseline: FloatArray, strata: int = 1) -> Arm:
    """As `compare` makes it."""
    means = np.array([baseline, values], np.float64)[:, None]
    sizes = [len(values) // strata] * strata
    is_rate = bool(((means == 0) | (means == 1)).all())
    return resampled_arms(means, 0, sizes, [is_rate] * 2, _draws_for(len(values)), 0, _in_one_call)[
        1
    ]


@cache
def _student_quantile(freedom: int) -> float:
    return float(scipy.stats.t.ppf((1 + LEVEL) / 2, freedom))


def _student_width(values: FloatArray) -> float:
    return 2 * _student_quantile(len(values) - 1) * values.std(ddof=1) / np.sqrt(len(values))


@cache
def _wilson_width(successes: int, count: int) -> float:
    low, high = scipy.stats.binomtest(successes, count).proportion_ci(LEVEL, "wilson")
    return high - low


def one_mean(values: FloatArray) -> Trial:
    return Trial(_arm(values, values).own, _student_width(values))


def one_rate(successes: FloatArray) -> Trial:
    width = _wilson_width(int(successes.sum()), len(successes))
    return Trial(_arm(successes, successes).own, width)


def paired(values: FloatArray, baseline: FloatArray) -> Trial:
    return Trial(_arm(values, baseline).minus_baseline, _student_width(values - baseline))


def ratio(totals: FloatArray, counts: FloatArray, scale: Scale) -> Trial:
    """As for the visits of episodes, or their states. The reference is the delta method's t."""
    sums = resampled_sums({0: totals, 1: counts}, _draws_for(len(counts)), 0, _in_one_call)
    quotient = sums[0] / sums[1]
    residuals = (totals - quotient.values[0] * counts) / counts.mean()
    statistic = Statistic(quotient.values[0], quotient.values[1:], quotient.sample, scale)
    return Trial(statistic, _student_width(residuals))


def _successes(rng: Rng, count: int, rate: float) -> FloatArray:
    return (rng.random(count) < rate).astype(np.float64)


def _regrets(rng: Rng, count: int, share: float) -> FloatArray:
    return _successes(rng, count, share) * rng.exponential(size=count)


def _regret(rng: Rng, count: int) -> Trial:
    regrets = _regrets(rng, count, 0.3)
    worst = np.maximum(regrets, rng.exponential(2, count)).max()
    return ratio(regrets, np.ones(count), Scale(worst, low=0))


def _mostly_tied(rng: Rng, count: int) -> Trial:
    shared = rng.exponential(size=count)
    differ = _successes(rng, count, 0.2)
    return paired(shared + differ * rng.normal(0.5, 1, count), shared)


def _unequal_episodes(rng: Rng, count: int) -> Trial:
    states = rng.integers(1, 31, count).astype(np.float64)
    means = rng.normal(size=count) + rng.normal(size=count) / np.sqrt(states)
    return ratio(means * states, states, Scale(span=1))


def _few_long_episodes(rng: Rng, count: int) -> Trial:
    states = np.ceil(rng.lognormal(2, 1.5, count))
    return ratio(rng.normal(size=count) * states, states, Scale(span=1))


def _visits(rng: Rng, count: int) -> Trial:
    visits = rng.integers(1, 6, count)
    contacts = rng.binomial(visits, rng.beta(1.9, 0.1, count))
    return ratio(contacts.astype(np.float64), visits.astype(np.float64), RATE)


def _two_strata(rng: Rng, count: int) -> Trial:
    values = np.concatenate([rng.normal(-5, 1, count), rng.normal(5, 4, count)])
    statistic = _arm(values, np.zeros(2 * count), strata=2).minus_baseline
    low, high = scipy.stats.ttest_ind(*np.split(values, 2), equal_var=False).confidence_interval()
    return Trial(statistic, (high - low) / 2)


def _two_methods(rng: Rng, count: int) -> Trial:
    """`count` checkpoints each, on 200 states whose own noise is the smaller."""
    first, second = rng.lognormal(0, 0.6, (2, count))
    gaps = first.mean() - second.mean() + rng.normal(0, 0.3, 200)
    statistic = _arm(gaps, np.zeros(200)).minus_baseline
    low, high = scipy.stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    return Trial(statistic, high - low, Sample.of_unpaired_difference(first, second))


def _rate(rate: float) -> Case:
    return Case(rate, lambda rng, n: one_rate(_successes(rng, n, rate)))


def _two_rates(rate: float, baseline: float) -> Case:
    def trial(rng: Rng, count: int) -> Trial:
        return paired(_successes(rng, count, rate), _successes(rng, count, baseline))

    return Case(rate - baseline, trial)


CASES = {
    "Normal": Case(0, lambda rng, n: paired(*rng.normal(size=(2, n)))),
    "Gamma, skewness 1": Case(4, lambda rng, n: one_mean(rng.gamma(4, size=n))),
    "Lognormal, skewness 1.75": Case(
        np.exp(0.125), lambda rng, n: one_mean(rng.lognormal(0, 0.5, n))
    ),
    "Exponential, skewness 2": Case(1, lambda rng, n: one_mean(rng.exponential(size=n))),
    "Exponential minus a smaller one": Case(
        0.5, lambda rng, n: paired(rng.exponential(1, n), rng.exponential(0.5, n))
    ),
    "Lognormal, skewness 6": Case(np.exp(0.5), lambda rng, n: one_mean(rng.lognormal(size=n))),
    "Return near 100, but 0 in a fifth of episodes": Case(
        80, lambda rng, n: one_mean(_successes(rng, n, 0.8) * rng.normal(100, 3, n))
    ),
    "Regret that is 0 in 70% of states": Case(0.3, _regret),
    "Arms that tie in 80% of clusters": Case(0.1, _mostly_tied),
    "Episodes of 1 to 30 states": Case(0, _unequal_episodes),
    "Episodes of very unequal lengths": Case(0, _few_long_episodes),
    "Two strata of this size": Case(0, _two_strata),
    "Two methods with so many checkpoints": Case(0, _two_methods),
    "Rate 0.5": _rate(0.5),
    "Rate 0.9": _rate(0.9),
    "Rate 0.98": _rate(0.98),
    "Rate 0.995": _rate(0.995),
    "Rate 0.7 against 0.4": _two_rates(0.7, 0.4),
    "Rate 0.98 against 1": _two_rates(0.98, 1),
    "Rate 0.95 against 0.95": _two_rates(0.95, 0.95),
    "Rate 0.9, saved as 0 and 100": Case(
        90, lambda rng, n: one_mean(100 * _successes(rng, n, 0.9))
    ),
    "Rate 0.95 of 1 to 5 visits an episode": Case(0.95, _visits),
}


def simulate(case: Case, clusters: int, trials: int = TRIALS) -> Found:
    rng = np.random.default_rng(clusters)
    made = [case.trial(rng, clusters) for _ in range(trials)]
    low, high = np.array([trial.ends() for trial in made]).T
    covered = (low <= case.truth) & (case.truth <= high)
    reference = np.mean([trial.reference_width for trial in made])
    percentiles = [percentile_holds(trial.statistic.sample) for trial in made]
    return Found(covered.mean(), (high - low).mean() / reference, np.mean(percentiles))


def lowest_for_one_rate(count: int) -> float:
    """The exact coverage at the worst of 2,001 rates from 0 to 1."""
    successes = np.arange(count + 1)
    trials = (one_rate(1.0 * (np.arange(count) < each)) for each in successes)
    low, high = np.array([trial.ends() for trial in trials]).T
    rates = np.linspace(0, 1, 2001)[:, None]
    chances = scipy.stats.binom.pmf(successes, count, rates)
    return float((chances * ((low <= rates) & (rates <= high))).sum(axis=1).min())


def lowest_for_two_rates(count: int) -> float:
    """The exact coverage at the worst chances that a cluster is won, and lost, by the arm."""
    outcomes = [(won, lost) for won in range(count + 1) for lost in range(count + 1 - won)]
    place = np.arange(count)
    trials = (paired(1.0 * (place < won), 1.0 * (place >= count - lost)) for won, lost in outcomes)
    low, high = np.array([trial.ends() for trial in trials]).T
    counts = [(won, lost, count - won - lost) for won, lost in outcomes]
    grid = [*np.linspace(0, 0.05, 21)[:-1], *np.linspace(0.05, 0.975, 38)]

    def exact(winning: float, losing: float) -> float:
        chances = scipy.stats.multinomial.pmf(
            counts, count, [winning, losing, 1 - winning - losing]
        )
        return float(chances[(low <= winning - losing) & (winning - losing <= high)].sum())

    return min(exact(*each) for each in product(grid, grid) if sum(each) < 0.999)


def _print_table(headings: Sequence[object], rows: Mapping[str, Sequence[str]]) -> None:
    print(f"\n| {' | '.join(map(str, headings))} |")
    print("|---" * len(headings) + "|")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def coverage() -> None:
    """The default interval's coverage and width, by the number of clusters."""
    shares, widths = {}, {}
    for name, case in CASES.items():
        found = [simulate(case, size) for size in SIZES]
        shares[name] = [f"{100 * each.coverage:.1f}" for each in found]
        shares[name].append(f"{found[-1].percentile_share:.0%}")
        widths[name] = [f"{each.width_ratio:.2f}" for each in found]
    _print_table(["Coverage, %", *SIZES, f"Percentile at {SIZES[-1]}"], shares)
    _print_table(["Width ratio", *SIZES], widths)
    exact = {"One rate": lowest_for_one_rate, "Two paired rates": lowest_for_two_rates}
    lowest = {
        name: [f"{100 * at_worst(size):.1f}" for size in EXACT_SIZES]
        for name, at_worst in exact.items()
    }
    _print_table(["Lowest coverage, %", *EXACT_SIZES], lowest)
