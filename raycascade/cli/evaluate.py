"""raycascade eval and check."""

import json
from typing import TYPE_CHECKING, Any

import click

from raycascade.cli import options
from raycascade.engine.request import ONE_PER_GPU

if TYPE_CHECKING:
    from raycascade.api.sessions import Resources
    from raycascade.storage.files import Location


@click.command("eval")
@click.argument("bank", type=options.EXISTING_FOLDER)
@click.option(
    "--model",
    "models",
    multiple=True,
    required=True,
    metavar="SPEC",
    help="[LABEL=]file.py:name or package.module:name, then any ,method=NAME,code=FOLDER and "
    ",argument=value. Or an .npz file of predictions, or a folder of them.",
)
@click.option("--out", type=options.FOLDER, help="A folder for the report.")
@click.option(
    "--resume",
    is_flag=True,
    help="Reuse the outputs in --out. Only if no model, nor a file that it reads, has changed.",
)
@click.option(
    "--trained-on",
    type=options.EXISTING_FOLDER,
    multiple=True,
    help="A bank that the models learnt from, and that must share no state with BANK.",
)
@options.tasks_option
@click.option("--draws", default=10_000, show_default=True, help="Of the bootstrap.")
@click.option("--level", default=0.95, show_default=True, help="Of the intervals.")
@click.option("--seed", default=0, show_default=True, help="Of the bootstrap.")
@options.trust_option
@options.json_option
@options.cluster_options(
    "address", "workers", "gpus", "model_gpu", "timeout", "patience", model_gpu=ONE_PER_GPU
)
def evaluate(
    bank: "Location",
    models: tuple[str, ...],
    out: "Location | None",
    as_json: bool,
    request: "Resources",
    **settings: Any,
) -> None:
    """Measure your own models by their decisions on BANK."""
    from raycascade.engine.own_process import started_ahead

    with started_ahead("raycascade.engine.local_models", sees_gpus=bool(request["gpus"])):
        from raycascade.api import evaluating

        result = evaluating.evaluate(bank, models, out=out, **settings, **request)
    if as_json:
        click.echo(json.dumps(result, indent=2))
        return

    from raycascade.report import evaluation, evaluation_findings
    from raycascade.report.terminal import print_lines, print_table

    for table in evaluation.main_tables(result).values():
        print_table(table)
    where = f"Report: {out / 'report.html'}" if out else "Give --out DIR for the full report."
    print_lines(["", *evaluation_findings.findings(result), "", where])


@click.command()
@click.argument("env", metavar="SPEC")
@click.option("--states", type=click.IntRange(2, 1000), default=6, show_default=True)
@click.option("--first-seed", type=click.IntRange(0, 2**62), default=0, show_default=True)
@options.starts_option
@options.candidates_option
def check(env: str, states: int, first_seed: int, **settings: Any) -> None:
    """Test a simulator for exact resets. SPEC is anything that --env takes."""
    from raycascade.api.checking import findings

    for start, finding in findings(env, settings, states, first_seed):
        finding.require_passed(start)
        click.echo(f"ok: from {start}, {finding.test}")
