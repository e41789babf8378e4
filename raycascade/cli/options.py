"""Options that several commands share."""

from pathlib import Path

import click

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

workers_option = click.option(
    "--workers", type=click.IntRange(min=1), metavar="N", help="Cores to use.  [default: all]"
)
address_option = click.option(
    "--address",
    envvar="RAY_ADDRESS",
    metavar="RAY_ADDRESS",
    help="A running Ray cluster: HOST:PORT or 'auto'.  [default: a private Ray on this machine]",
)
weights_option = click.option(
    "--weights",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="RAYCASCADE_WEIGHTS",
    help="DINOv2's model.safetensors, for a machine that cannot download it.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
