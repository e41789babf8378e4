"""The `raycascade` command."""

import errno
import signal
from typing import Any

import click

from raycascade import __version__
from raycascade.cli.bank import bank
from raycascade.cli.compare import compare
from raycascade.cli.evaluate import check, evaluate
from raycascade.cli.jobs import fetch, submit
from raycascade.cli.occlusion import occlusion
from raycascade.cli.results import replay, report
from raycascade.cli.study import audit, preset, run, stage
from raycascade.errors import EVAL_RESUMABLE, RESUMABLE, RaycascadeError


class _Commands(click.Group):
    """Turns what a user can act on into one message, with no traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RaycascadeError as error:
            from raycascade.records import printable

            lines = map(printable, str(error).split("\n"))
            raise click.ClickException("\n".join(lines)) from None
        except OSError as error:
            if error.errno in (errno.EPIPE, None):
                raise
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror}.") from None
        except KeyboardInterrupt:
            advice = EVAL_RESUMABLE if ctx.invoked_subcommand == "eval" else RESUMABLE
            click.echo(f"\nInterrupted. {advice}", err=True)
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Measure world models by the decisions they make."""
    # A scheduler's request to stop gets the same orderly end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


for command in (
    bank,
    evaluate,
    check,
    run,
    stage,
    audit,
    preset,
    report,
    replay,
    compare,
    occlusion,
    submit,
    fetch,
):
    main.add_command(command)
