"""What all commands share: the BIDS App form, and errors as messages with an exit status."""

import logging
import signal
import sys
from typing import Any

import click

from adpipe.api.logs import to_terminal
from adpipe.errors import AdpipeError, describe
from adpipe.workflows.startup import claim_process

log = logging.getLogger(__name__)


class Adpipe(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_bids_app = args and args[0] not in self.commands and {"participant", "group"} & set(args[2:])
        return super().parse_args(ctx, ["bids-app", *args] if is_bids_app else args)

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and turn its number of failed subjects, or its error, into an exit status."""
        claim_process()
        ctx.with_resource(to_terminal())
        # A scheduler's SIGTERM unwinds as Ctrl-C does, which stops the subjects' processes and removes scratch.
        previous = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            failed = super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            log.error("Interrupted. The same command will carry on from here.")
            ctx.exit(130)
        except Exception as error:
            log.error("%s", error if isinstance(error, AdpipeError) else describe(error))
            ctx.exit(2)
        finally:
            signal.signal(signal.SIGTERM, previous)
        ctx.exit(1 if failed else 0)
