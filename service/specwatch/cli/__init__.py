"""The `specwatch` command. Imports are most of a short run, so each subcommand loads only when called."""

import io
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from specwatch.cli import commands
from specwatch_probes.errors import SpecwatchError
from specwatch_probes.text import printable

COMMANDS = [module.name for module in iter_modules(commands.__path__)]


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SpecwatchError as error:
            click.echo(f"specwatch: {printable(str(error))}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            # click would exit with 1, which here means that something regressed.
            ctx.exit(130)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="specwatch")
def main() -> None:
    """Catch silent speculative-decoding and prefix-cache regressions in vLLM."""
    # A terminal that cannot show the bars must still get the verdict.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
