"""The result of `compare` as tables."""

from collections.abc import Iterator

from raycascade.report.tables import (
    TEXT,
    Result,
    Table,
    interval_cells,
    interval_columns,
)


def comparison_tables(result: Result) -> Iterator[Table]:
    """Values have no known scale, so they keep six digits."""
    level, comparisons = result["level"], result["comparisons"]
    yield Table(
        f"Each arm minus '{result['baseline']}', over {result['clusters']:,} clusters",
        {
            "arm": TEXT,
            "mean": ".6g",
            **interval_columns(level, "difference", "+.6g"),
            f"upper at {result['upper_quantile']:.4g}": "+.6g",
        },
        [
            (
                arm,
                mean,
                *interval_cells(comparisons.get(arm)),
                comparisons.get(arm, {}).get("upper"),
            )
            for arm, mean in result["means"].items()
        ],
    )
    spreads = {arm: row["replicates"] for arm, row in comparisons.items() if "replicates" in row}
    if spreads:
        yield Table(
            "Across replicates (crossed: with them resampled too; a sensitivity only)",
            {
                "arm": TEXT,
                "replicates": "d",
                **dict.fromkeys(("lowest", "highest"), "+.6g"),
                "deviation": ".6g",
                **dict.fromkeys(("crossed low", "crossed high"), "+.6g"),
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
