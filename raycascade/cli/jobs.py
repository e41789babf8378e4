"""raycascade submit and fetch."""

import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from raycascade.cli import options
from raycascade.engine.request import Request
from raycascade.errors import RaycascadeError

if TYPE_CHECKING:
    from raycascade.engine.jobs import Jobs
    from raycascade.storage.files import Location

_address_option = click.option(
    "--address",
    envvar=["RAY_API_SERVER_ADDRESS", "RAY_ADDRESS"],
    metavar="URL",
    help="The cluster's dashboard, such as http://127.0.0.1:8265.",
)


@click.command()
@click.argument("job")
@_address_option
@click.option(
    "--out",
    metavar="PATH|URI",
    help="A folder here, filled at the end, or an object store.  [default: runs/JOB-job]",
)
@click.option(
    "--head-dir",
    metavar="PATH",
    help="Where the head keeps a local folder's results.  [default: under ~/raycascade-runs]",
)
@click.option("--no-wait", is_flag=True, help="Return once the job is accepted.")
@click.option("--latency", type=options.LOCAL_FILE, help="A JSON file of times to send with it.")
@click.option("--weights", type=options.LOCAL_FILE, help="DINOv2's weights, for an offline head.")
@options.cluster_options("workers", "gpus", "encoder_gpu", "model_gpu", "timeout", "patience")
def submit(
    job: str,
    address: str | None,
    out: str | None,
    head_dir: str | None,
    no_wait: bool,
    request: dict[str, Any],
    **files: Path | None,
) -> None:
    """Run JOB on a cluster. It is a spec such as jobs/pusht-dry.yaml, a preset or a study file."""
    from raycascade.api.jobs import folder_on_head, prepare_job
    from raycascade.storage.files import is_in_store, locate
    from raycascade.storage.remote import require_store_uri

    with tempfile.TemporaryDirectory() as staging:
        given = {f"--{name}": file for name, file in files.items() if file}
        prepared = prepare_job(job, given, Path(staging))
        default = f"runs/{prepared.name}-job"
        out = out or default
        replace(prepared, words=[*prepared.words, out]).require_no_secret()
        # Only the head need be able to reach a store.
        local = None if is_in_store(out) else locate(out)
        if local is None:
            require_store_uri(out)
            if head_dir:
                raise click.UsageError("--head-dir has no use when --out is an object store.")
        jobs = _connect(address)
        place = folder_on_head(local, prepared.name, head_dir) if isinstance(local, Path) else out
        words = [*prepared.words, "--out", place, *_as_options(request)]
        job_id = jobs.submit(prepared.name, words, prepared.runtime_env)

    click.echo(f"Job: {job_id}")
    target = out if local else default
    fetch_command = shlex.join(
        ["raycascade", "fetch", job_id, "--address", jobs.address, "--out", target]
    )
    if no_wait:
        click.echo(f"Follow it and get its results with: {fetch_command}")
        return
    status = _follow(jobs, job_id, fetch_command)
    if status:
        click.echo("The same command resumes its work.", err=True)
    elif local:
        with _advising_fetch(fetch_command):
            _copy_results(jobs, place, local)
    else:
        click.echo(f"Results: {place.partition('?')[0]}")
    click.get_current_context().exit(status)


@click.command()
@click.argument("source", metavar="JOB_ID|URI")
@_address_option
@click.option("--out", type=options.FOLDER, required=True, help="The folder to copy into.")
def fetch(source: str, address: str | None, out: "Location") -> None:
    """Copy a job's results here, once it has ended. Or copy a run or bank from a store."""
    from raycascade.storage.files import is_in_store

    if is_in_store(source):
        _copy_results(None, source, out)
        return

    from raycascade.api.jobs import named_output

    jobs = _connect(address)
    place = named_output(shlex.split(jobs.details(source).entrypoint))
    if place is None:
        raise RaycascadeError(f"The command of job {source} has no --out.")
    status = _follow(jobs, source, "the same command")
    _copy_results(jobs, place, out)
    click.get_current_context().exit(status)


def _as_options(request: dict[str, Any]) -> list[str]:
    """The command-line words for the fields that are not at their defaults."""
    words = []
    for name, value in request.items():
        if value != getattr(Request, name):
            words += [options.flag_for(name), str(value)]
    return words


def _connect(address: str | None) -> "Jobs":
    if address is None:
        raise click.UsageError("Give the cluster's dashboard with --address URL.")

    from raycascade.engine.jobs import Jobs

    return Jobs(address)


@contextmanager
def _advising_fetch(fetch_command: str) -> Iterator[None]:
    """Whatever happens here, the job goes on. Say how to get back to it."""
    advice = f"The job and its results are not affected. Get them with: {fetch_command}"
    try:
        yield
    except RaycascadeError as error:
        raise RaycascadeError(f"{error}\n{advice}") from None
    except KeyboardInterrupt:
        click.echo(f"\nDetached. {advice}", err=True)
        click.get_current_context().exit(130)


def _follow(jobs: "Jobs", job_id: str, fetch_command: str) -> int:
    """The job's exit status."""
    with _advising_fetch(fetch_command):
        details = jobs.follow(job_id, lambda text: click.echo(text, nl=False))
    if details.status == "SUCCEEDED":
        return 0
    code = details.driver_exit_code
    # Ray's message repeats the log, unless the command never ran.
    cause = f" with status {code}." if code else f": {details.message}"
    click.echo(f"Job {job_id} {details.status.lower()}{cause}", err=True)
    if not code:
        return 1
    if code < 0:  # Ended by a signal, which a shell reports as 128 plus its number.
        return 128 - code
    return code


def _copy_results(jobs: "Jobs | None", place: str, out: "Location") -> None:
    from raycascade.runs.retrieval import copy_from_archive, copy_from_store
    from raycascade.storage.files import is_in_store
    from raycascade.storage.remote import RemotePath

    if jobs is None or is_in_store(place):
        copy_from_store(RemotePath.from_uri(place), out)
    else:
        with tempfile.TemporaryFile() as archive:
            jobs.download(place, archive)
            copy_from_archive(archive, f"the head's {place}", out)
    click.echo(f"Results: {out}")
