"""The result of `compare` as tables and sentences."""

from collections.abc import Iterator

from raycascade.report.tables import (
    TEXT,
    Result,
    Table,
    interval_cells,
    interval_columns,
)
from raycascade.stats.verdicts import HIGHER, LOWER, UNCLEAR, UNTESTED

VERDICTS = {
    LOWER: "{arm} is clearly lower than {baseline}",
    HIGHER: "{arm} is clearly higher than {baseline}",
    UNCLEAR: "{arm} is not clearly different from {baseline}",
}


def comparison_findings(result: Result) -> Iterator[str]:
    baseline, comparisons = result["baseline"], result["comparisons"]
    for arm, row in comparisons.items():
        if row["verdict"] == UNTESTED:
            yield f"With one replicate, nothing can be said of {arm} and {baseline} as methods."
            continue
        counted = ["the spread across replicates"] if "replicates" in row else []
        if len(comparisons) > 1:
            counted.append(f"all {len(comparisons):,} comparisons")
        verdict = VERDICTS[row["verdict"]].format(arm=arm, baseline=baseline)
        low, high = row["simultaneous"]["low"], row["simultaneous"]["high"]
        sentence = f"{verdict}: {row['estimate']:+.6g} [{low:+.6g}, {high:+.6g}]"
        yield f"{sentence}, counting {' and '.join(counted)}." if counted else f"{sentence}."


def comparison_tables(result: Result) -> Iterator[Table]:
    """Values have no known scale, so they keep six digits."""
    level, comparisons = result["level"], result["comparisons"]
    yield Table(
        f"Each arm, over {result['clusters']:,} clusters",
        {"arm": TEXT, **interval_columns(level, "mean", ".6g")},
        [(arm, *interval_cells(own)) for arm, own in result["arms"].items()],
    )
    yield Table(
        f"Each arm minus '{result['baseline']}'",
        {
            "arm": TEXT,
            **interval_columns(level, "difference", "+.6g"),
            f"upper at {result['upper_quantile']:.4g}": "+.6g",
        },
        [(arm, *interval_cells(row), row["upper"]) for arm, row in comparisons.items()],
    )
    spreads = {arm: row["replicates"] for arm, row in comparisons.items() if "replicates" in row}
    if spreads:
        yield Table(
            "Across replicates (the crossed interval counts their spread too)",
            {
                "arm": TEXT,
                "replicates": "d",
                "lowest": "+.6g",
                "highest": "+.6g",
                "deviation": ".6g",
                "crossed low": "+.6g",
                "crossed high": "+.6g",
            },
            [
                (
                    arm,
                    len(spread["estimates"]),
                    min(spread["estimates"].values()),
                    max(spread["estimates"].values()),
                    spread["deviation"],
                    *interval_cells(spread["crossed"])[1:],
                )
                for arm, spread in spreads.items()
            ],
        )
