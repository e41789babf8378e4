"""raycascade compare."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from raycascade.cli import options


class _ListAfterPair(click.Command):
    """Reads `--pair a b` as `--pair a --pair b`. click has no option with any number of values."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelt_out: list[str] = []
        for word in args:
            follows_pair_value = spelt_out[-2:-1] == ["--pair"]
            if follows_pair_value and not word.startswith("-"):
                # If the command began with an option, TABLE may be still to come.
                is_table = args[0].startswith("-") and Path(word).is_file()
                if not is_table:
                    spelt_out.append("--pair")
            spelt_out.append(word)
        return super().parse_args(ctx, spelt_out)


@click.command(cls=_ListAfterPair)
@click.argument("table", type=options.LOCAL_FILE)
@click.option(
    "--cluster",
    metavar="COL",
    multiple=True,
    help="The unit that is resampled, such as a state. Repeat it if several columns name one.  "
    "[required; with --wide, the default is each row]",
)
@click.option(
    "--arm",
    metavar="COL",
    multiple=True,
    help="What is compared, such as a model. With --wide, repeat it for each arm's column.",
)
@click.option("--value", metavar="COL", help="The measured number, or True and False.")
@click.option(
    "--wide",
    is_flag=True,
    help="The table has a column for each arm. Without --arm, all that have no other role.",
)
@click.option("--baseline", metavar="NAME", required=True, help="The arm to subtract.")
@click.option(
    "--pair",
    metavar="COL ...",
    multiple=True,
    help="Columns that must match between arms inside a cluster.  [default: row counts must]",
)
@click.option("--stratum", metavar="COL", help="Resample within these, and weight them equally.")
@click.option("--replicate", metavar="COL", help="The training seed: adds the spread across seeds.")
@click.option("--level", default=0.95, show_default=True, help="The intervals' coverage.")
@click.option("--draws", default=20_000, show_default=True, metavar="N", help="Bootstrap draws.")
@click.option("--seed", default=0, show_default=True, metavar="N", help="Decides the draws.")
@click.option(
    "--address",
    metavar="RAY_ADDRESS",
    help="Make the same draws with Ray Data on this cluster.  [default: on this machine's cores]",
)
@options.json_option
def compare(
    table: Path,
    address: str | None,
    as_json: bool,
    **settings: Any,
) -> None:
    """Compare your own results with a baseline. TABLE is CSV or Parquet."""
    from raycascade.progress import tracked
    from raycascade.stats.bootstrap import in_threads
    from raycascade.stats.comparison import compare as compare_table

    with ExitStack() as stack:
        spread: Callable[..., Any] = in_threads
        if address:
            from raycascade.engine.cluster import Cluster
            from raycascade.engine.fan_out import fan_out

            cluster = stack.enter_context(Cluster(address=address, gpus=0))
            spread = partial(fan_out, cluster)
        result = compare_table(table, **settings, fan_out=tracked(spread, "Resampling"))
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        from raycascade.report.terminal import print_comparison

        print_comparison(result)
