"""raycascade bank build, show, verify and export."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from raycascade.cli import options
from raycascade.errors import RaycascadeError

if TYPE_CHECKING:
    from raycascade.api.sessions import Resources
    from raycascade.banks.manifest import Encode
    from raycascade.devices.hardware import Precision
    from raycascade.storage.files import Location


@click.group()
def bank() -> None:
    """Build, inspect and verify banks. They hold every candidate's true outcome."""


@bank.command()
@click.option(
    "--env",
    metavar="WORLD",
    help="A built-in world, such as pusht or pusht-contact; gym:ID; or your simulator's SPEC.",
)
@click.option("--states", type=click.IntRange(min=1), metavar="N", help="How many start states.")
@options.starts_option
@options.candidates_option
@click.option("--goals/--no-goals", default=None, help="Give each state a goal that it can reach.")
@click.option("--horizon", type=int, help="bullet: steps after the push.  [default: 36]")
@click.option("--speed", type=float, help="bullet: the push, in m/s.  [default: 1.2]")
@click.option("--walls", type=int, help="bullet: how many of the four.  [default: 2]")
@click.option("--out", type=options.FOLDER, required=True, help="The bank's folder.")
@click.option(
    "--first-seed",
    type=click.IntRange(min=0),
    metavar="S",
    help="Seeds count up from here.  [default: random]",
)
@click.option(
    "--encode",
    type=click.Choice(["none", "current", "all"]),
    help="Frames to encode: none, each start, or each start and outcome.  "
    "[default: current for pusht and bullet, else none]",
)
@click.option("--encoder", metavar="NAME", help="A timm model.  [default: DINOv2 ViT-S/14]")
@click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16"]),
    help="The encoder's arithmetic.  [default: bfloat16 where the hardware has it]",
)
@click.option("--shard-size", type=click.IntRange(min=1), metavar="N", help="States per shard.")
@click.option("--seal", type=options.EXISTING_FILE, help="Build the audit bank that a seal fixes.")
@click.option("--bank", "bank_name", metavar="NAME", help="Which one, if the seal fixes several.")
@options.trust_option
@options.weights_option
@options.cluster_options("address", "workers", "gpus", "encoder_gpu", "timeout", "patience")
def build(
    env: str | None,
    states: int | None,
    out: "Location",
    first_seed: int | None,
    encode: "Encode | None",
    encoder: str | None,
    precision: "Precision | None",
    shard_size: int | None,
    seal: "Location | None",
    bank_name: str | None,
    trust_code: bool,
    weights: Path | None,
    request: "Resources",
    **settings: Any,
) -> None:
    """Build a bank. If it is interrupted, the same command resumes it."""
    if seal and (states is not None or first_seed is not None):
        raise click.UsageError("A seal fixes its bank's states: drop --states and --first-seed.")
    chosen = [name for name, value in {**settings, "encoder": encoder}.items() if value is not None]
    if seal and chosen:
        raise click.UsageError(f"A seal fixes its bank's world: drop --{chosen[0]}.")
    has_states = states is not None or settings["starts"]
    if not seal and (env is None or not has_states):
        raise click.UsageError("Give --env and --states, or --seal.")
    if bank_name and not seal:
        raise click.UsageError("--bank needs --seal.")

    from raycascade.api.banks import build_bank
    from raycascade.banks.writer import existing_manifest

    old = existing_manifest(out)
    finished = old is not None and old.complete
    if seal:
        from raycascade.api.sealed_banks import build_sealed_bank

        built = build_sealed_bank(
            out,
            seal,
            bank_name,
            env=env,
            encode=encode,
            precision=precision,
            weights=weights,
            shard_size=shard_size,
            trust_code=trust_code,
            **request,
        )
        if finished:
            built.require_intact()
    else:
        built = build_bank(
            out,
            env,
            states,
            settings=settings,
            first_seed=first_seed,
            encode=encode,
            encoder=encoder,
            precision=precision,
            weights=weights,
            shard_size=shard_size,
            **request,
        )
    verb = "already holds" if finished else "holds"
    manifest = built.manifest
    click.echo(f"{out} {verb} {manifest.states:,} states, outcome digest {manifest.outcome_digest}")


@bank.command()
@click.argument("folder", metavar="DIR", type=options.EXISTING_FOLDER)
@click.option(
    "--preview",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.png",
    help="Also draw the first states and their outcomes.",
)
@options.trust_option
@options.json_option
def show(folder: "Location", preview: Path | None, trust_code: bool, as_json: bool) -> None:
    """Describe a bank."""
    from raycascade.banks.bank import read_manifest
    from raycascade.banks.writer import read_journal
    from raycascade.records import printable

    manifest = read_manifest(folder)
    if preview:
        if preview.suffix.lower() != ".png":
            raise click.UsageError(f"--preview writes a .png file, not {preview}.")

        from raycascade.report.preview import contact_sheet, first_rows
        from raycascade.storage.files import write_atomically
        from raycascade.usercode.reference import trust

        if trust_code:
            trust(manifest.world.user_code)
        write_atomically(preview, contact_sheet(manifest.world, first_rows(folder, manifest)))
    summary = manifest.model_dump(mode="json") | {"shards": manifest.shard_count}
    if not manifest.complete:
        summary["states_done"] = sum(shard.states for shard in read_journal(folder).values())
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    for key, value in summary.items():
        if isinstance(value, dict):
            value = ", ".join(f"{name}={inner}" for name, inner in value.items())
        if value not in (None, ""):
            click.echo(printable(f"{key:<17}{value}"))


@bank.command()
@click.argument("folder", metavar="DIR", type=options.EXISTING_FOLDER)
@click.option("--replay", metavar="N|all", help="Also re-execute this many random states.")
@options.trust_option
@options.cluster_options("address", "workers", "patience")
def verify(folder: "Location", replay: str | None, trust_code: bool, request: "Resources") -> None:
    """Check every shard against the manifest, and optionally against the simulator.

    The exit status is 3 for corruption, 4 for floating-point drift and 5 for a real mismatch.
    """
    if replay is not None and not re.fullmatch(r"all|0*[1-9]\d{0,17}", replay):
        raise RaycascadeError(f"--replay takes a positive number or 'all', not {replay!r:.60}.")

    from raycascade.banks.drift import Drift, Mismatch
    from raycascade.records import Corruption

    statuses = {Corruption: 3, Drift: 4, Mismatch: 5}
    try:
        _verify(folder, replay, trust_code, request)
    except (Corruption, Drift, Mismatch) as error:
        click.ClickException(str(error)).show()
        status = next(status for kind, status in statuses.items() if isinstance(error, kind))
        click.get_current_context().exit(status)


def _verify(folder: "Location", replay: str | None, trust_code: bool, request: "Resources") -> None:
    from raycascade.api.banks import Bank

    stored = Bank(folder, trust_code=trust_code)
    stored.require_intact()
    click.echo(f"{folder}: all {stored.manifest.shard_count:,} shards match the manifest.")
    if replay:
        from raycascade.api.sessions import cluster_for
        from raycascade.engine.reproduction import replay_bank

        with cluster_for(request, wants_gpus=False) as cluster:
            count = replay_bank(cluster, stored, None if replay == "all" else int(replay))
        click.echo(f"{folder}: {count:,} states replayed with no difference.")


@bank.command()
@click.argument("folder", metavar="DIR", type=options.EXISTING_FOLDER)
@click.option(
    "--out", type=options.OUTPUT, required=True, help="An .npz file, or a folder for many."
)
@click.option("--size", default=224, show_default=True, help="Side of each frame; 0 for none.")
@click.option("--filter", default="bilinear", show_default=True, help="How frames are shrunk.")
@click.option("--past", default=0, metavar="N", help="Also so many frames from before the start.")
@click.option(
    "--every", type=int, metavar="N", help="Actions between frames.  [default: a candidate's]"
)
@click.option("--outcomes", is_flag=True, help="For training: add outcomes and future frames.")
@options.tasks_option
@options.trust_option
@options.cluster_options("address", "workers", "patience")
def export(folder: "Location", out: "Location", request: "Resources", **content: Any) -> None:
    """Write a bank's queries, without their outcomes, as plain NumPy files."""
    from raycascade.api.banks import Bank

    stored = Bank(folder)
    stored.export(out, **content, **request)
    click.echo(f"{out} holds {len(stored):,} states.")
