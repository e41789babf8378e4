"""raycascade run, stage, audit and preset."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from raycascade.cli import options
from raycascade.cli.results import publish
from raycascade.errors import RaycascadeError
from raycascade.studies.stages import AUDIT_STAGES, DEVELOPMENT_STAGES, SEALED_STAGES

if TYPE_CHECKING:
    from raycascade.api.sessions import Resources
    from raycascade.storage.files import Location


def _study_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.cluster_options(),
        options.weights_option,
        click.option(
            "--latency",
            type=options.EXISTING_FILE,
            help="A JSON file of times to use instead of measuring them.",
        ),
        click.option("--out", type=options.FOLDER, help="The run's folder."),
        click.argument("study"),
    ):
        command = option(command)
    return command


@click.command()
@_study_options
@click.option("--plan", is_flag=True, help="Only print its stages, frames and disk needs.")
def run(plan: bool, **settings: Any) -> None:
    """Run STUDY, a preset's name or a TOML file. Finished stages are not repeated."""
    if not plan:
        _advance("bootstrap", **settings)
        return

    from raycascade.report.plan import print_plan
    from raycascade.studies.files import load_study
    from raycascade.studies.plan import Plan

    print_plan(Plan(load_study(settings["study"])))


@click.command()
@click.argument("through", metavar="STAGE", type=click.Choice([*DEVELOPMENT_STAGES, *AUDIT_STAGES]))
@_study_options
def stage(**settings: Any) -> None:
    """Run one STAGE of STUDY, after any earlier ones that are missing."""
    _advance(**settings)


stage.epilog = "Stages, in order: " + ", ".join([*DEVELOPMENT_STAGES, *AUDIT_STAGES]) + "."


def _advance(
    through: str,
    study: str,
    out: "Location | None",
    latency: "Location | None",
    weights: Path | None,
    request: "Resources",
) -> None:
    if out is None:
        raise click.MissingParameter(param_hint="'--out'", param_type="option")

    from raycascade.models.encoder_spec import load_weights
    from raycascade.records import read_json
    from raycascade.routing.timings import Latency
    from raycascade.studies.files import load_study

    settings, given = load_study(study), None
    settings.world.require_installed()
    if latency:
        given = Latency.parse(read_json(latency), latency)
        given.require_all(len(settings.pairs), settings.networks, latency)
    loaded = None if settings.encode == "none" else load_weights(weights, settings.encoder)

    from raycascade.api.sessions import cluster_for
    from raycascade.studies.pipeline import run_study
    from raycascade.studies.run import open_run

    cluster = cluster_for(request, wants_gpus=settings.predictor != "live")
    with open_run(out, create=True) as held:
        with cluster:
            run_study(settings, held, cluster, loaded, given, through)
        if through in SEALED_STAGES:
            publish(held, print_audits=through in ("bootstrap", "served"))
        if through != "bootstrap":
            click.echo(f"Stage '{through}' is done in {out}")


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER_TO_UPDATE)
@click.option(
    "--seal", type=options.EXISTING_FILE, help="One of the run's seals.  [default: all current]"
)
@click.option(
    "--bank",
    "banks",
    type=options.EXISTING_FOLDER,
    multiple=True,
    help="A bank made by 'bank build --seal'. Missing banks are built in the run.",
)
@options.weights_option
@options.cluster_options()
def audit(
    folder: "Location",
    seal: "Location | None",
    banks: tuple["Location", ...],
    weights: Path | None,
    request: "Resources",
) -> None:
    """Audit a sealed run. It needs only the run's artifacts, not the study file."""
    from raycascade.api.sessions import cluster_for
    from raycascade.banks.bank import read_manifest
    from raycascade.report.summary import describe_audit
    from raycascade.report.terminal import print_audit
    from raycascade.studies.audit import Audit
    from raycascade.studies.pipeline import keep_device
    from raycascade.studies.run import open_run
    from raycascade.studies.seal import Seal

    with open_run(folder) as held:
        seals = [held.seal(Seal.load(seal).digest)] if seal else held.current_seals()
        if not seals:
            raise RaycascadeError(f"{folder} has no seal yet. Make one with: raycascade stage seal")
        if banks:
            # The banks say which audit is meant. If they are strangers, the audit refuses them.
            link = read_manifest(banks[0]).seal
            seals = [each for each in seals if link and each.digest == link.digest] or seals[:1]
        with cluster_for(request, wants_gpus=seals[0].protocol.predictor != "live") as cluster:
            keep_device(held, cluster)
            events = [Audit(held, each, cluster, weights, banks).result for each in seals]
        for event in events:
            print_audit(event.audit, describe_audit(held, event))
        publish(held, print_audits=False)


@click.command()
@click.argument("name")
def preset(name: str) -> None:
    """Print a packaged study. Start your own from one, such as pusht-dry."""
    from raycascade.studies.files import study_path

    click.echo(study_path(name).read_text(), nl=False)
