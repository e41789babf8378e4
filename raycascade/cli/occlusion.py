"""raycascade occlusion eval."""

import json
from typing import TYPE_CHECKING, Any

import click

from raycascade.cli import options

if TYPE_CHECKING:
    from raycascade.api.sessions import Resources


@click.group()
def occlusion() -> None:
    """Controllers in the paddle world, where a band hides the ball."""


@occlusion.command("eval")
@click.option("--run", type=options.EXISTING_FOLDER, help="Also play this run's controllers.")
@click.option("--controller", "controllers", multiple=True, metavar="SPEC", help="Also play yours.")
@click.option("--episodes", default=150, show_default=True, metavar="N")
@click.option("--first-seed", default=5000, show_default=True, metavar="S")
@click.option(
    "--band",
    type=(float, float),
    metavar="LOW HIGH",
    help="Its edges' heights.  [default: the run's, or 0.13 0.63]",
)
@options.json_option
@options.cluster_options("address", "workers", "patience")
def evaluate(as_json: bool, request: "Resources", **settings: Any) -> None:
    """Score controllers beside the reference policies, on identical starts."""
    from raycascade.api.controllers import evaluate_controllers

    result = evaluate_controllers(**settings, **request)
    if as_json:
        click.echo(json.dumps(result, indent=2))
        return

    from raycascade.studies.occlusion.report.summary import print_controllers

    print_controllers(result)
