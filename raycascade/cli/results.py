"""raycascade report and replay."""

from typing import TYPE_CHECKING, Any

import click

from raycascade.cli import options
from raycascade.errors import RaycascadeError

if TYPE_CHECKING:
    from raycascade.storage.files import Location


def announce(folder: "Location", summary: dict[str, Any], audits: dict[str, Any]) -> None:
    """Print these audits and the run's history, and say where its report is."""
    from raycascade.report.tables import history_table
    from raycascade.report.terminal import print_table
    from raycascade.runs.publishing import PAGE_NAME
    from raycascade.runs.summary import SUMMARY_NAME, print_audit
    from raycascade.studies.catalogue import kind_named

    for name, result in audits.items():
        print_audit(kind_named(summary["kind"], folder), name, result)
    print_table(history_table(summary["history"]))
    click.echo(f"\nNumbers: {folder / SUMMARY_NAME}")
    click.echo(f"Report: {folder / PAGE_NAME}")


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER_TO_UPDATE)
@options.trust_option
def report(folder: "Location", trust_code: bool) -> None:
    """Write a run's HTML report. Its tables also go to CSV, Markdown and LaTeX."""
    from raycascade.runs.publishing import publish
    from raycascade.studies.catalogue import kind_of

    kind = kind_of(folder)
    with kind.run_type.held(folder) as run:
        if trust_code:
            run.trust_code()
        summary = publish(kind, run)
    announce(folder, summary, summary["audits"])


@click.command()
@click.argument("folder", metavar="DIR", type=options.EXISTING_FOLDER)
@options.trust_option
def replay(folder: "Location", trust_code: bool) -> None:
    """Confirm a run bit for bit. Every decision and statistic is recomputed."""
    from raycascade.runs.summary import require_faithful_summary
    from raycascade.studies.catalogue import kind_of

    kind = kind_of(folder)
    run = kind.run_type(folder)
    if trust_code:
        run.trust_code()
    if not run.record.audits:
        raise RaycascadeError(f"{folder} has no finished audit to replay.")
    failures = []
    for event in run.record.audits:
        try:
            what = kind.replay(run, event)
        except RaycascadeError as error:
            failures.append(str(error))
            continue
        click.echo(
            f"Audit '{event.audit}', seal {event.seal[:16]}: {what} "
            "and all statistics are identical."
        )
    if failures:
        raise RaycascadeError("\n".join(failures))
    require_faithful_summary(kind, run)
