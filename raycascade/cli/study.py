"""raycascade run, stage, audit and preset."""

from collections.abc import Callable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from raycascade.cli import options
from raycascade.cli.results import announce
from raycascade.errors import RaycascadeError
from raycascade.runs.stages import RESULT_STAGE
from raycascade.studies.catalogue import kind_named, stages_by_kind

if TYPE_CHECKING:
    from raycascade.api.sessions import Resources
    from raycascade.storage.files import Location


STAGES = stages_by_kind()
_STAGE_NAMES = list(dict.fromkeys(chain(*STAGES.values())))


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
        _advance(RESULT_STAGE, **settings)
        return

    from raycascade.runs.plan import print_plan
    from raycascade.studies.files import load_study

    study = load_study(settings["study"])
    print_plan(kind_named(study.kind, settings["study"]).plan(study))


@click.command()
@click.argument("through", metavar="STAGE", type=click.Choice(_STAGE_NAMES))
@_study_options
def stage(**settings: Any) -> None:
    """Run one STAGE of STUDY, after any earlier ones that are missing."""
    _advance(**settings)


stage.epilog = "\n\n".join(f"{kind} stages: {', '.join(each)}." for kind, each in STAGES.items())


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

    from raycascade.api.studies import run_study

    summary = run_study(study, out, through=through, latency=latency, weights=weights, **request)
    if summary:
        stages = STAGES[summary["kind"]]
        is_audited = stages.index(through) >= stages.index(RESULT_STAGE)
        announce(out, summary, summary["audits"] if is_audited else {})
    if through != RESULT_STAGE:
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
@options.trust_option
@options.weights_option
@options.cluster_options()
def audit(
    folder: "Location",
    seal: "Location | None",
    banks: tuple["Location", ...],
    trust_code: bool,
    weights: Path | None,
    request: "Resources",
) -> None:
    """Audit a sealed run. It needs only the run's artifacts, not the study file."""
    from raycascade.api.sessions import cluster_for
    from raycascade.banks.bank import read_manifest
    from raycascade.runs.kind import Inputs
    from raycascade.runs.pipeline import audit_sealed
    from raycascade.runs.publishing import publish
    from raycascade.runs.summary import describe_audit
    from raycascade.studies.catalogue import kind_of

    kind = kind_of(folder)
    with kind.run_type.held(folder) as held:
        if trust_code:
            held.trust_code()
        seals: list[Any] = held.current_seals()
        if seal:
            seals = [held.seal(held.seal_type.load(seal).digest)]
        if not seals:
            raise RaycascadeError(f"{folder} has no seal yet. Make one with: raycascade stage seal")
        if banks and len(seals) > 1:
            # The banks say which audit is meant. If they match none, the audit refuses them.
            link = read_manifest(banks[0]).seal
            matching = [each for each in seals if link and each.digest == link.digest]
            seals = matching or seals[:1]
        with cluster_for(request, wants_gpus=kind.wants_gpus(seals[0].protocol)) as cluster:
            events = audit_sealed(kind, held, seals, cluster, Inputs(weights, banks=banks))
        audits = {event.audit: describe_audit(kind, held, event) for event in events}
        announce(folder, publish(kind, held), audits)


@click.command()
@click.argument("name")
def preset(name: str) -> None:
    """Print a packaged study. Start your own from one, such as pusht-dry."""
    from raycascade.studies.files import study_path

    click.echo(study_path(name).read_text(), nl=False)
