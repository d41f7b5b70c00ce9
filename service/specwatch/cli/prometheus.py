"""The options of the commands that ask a Prometheus."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from specwatch_probes.prometheus.api import TOKEN_VARIABLE

_Command = Callable[..., Any]

match_option = click.option(
    "--match", default="", metavar="MATCHERS", help="""Only series with these labels, such as 'job="vllm"'."""
)


def prometheus_options(prefix: str) -> Callable[[_Command], _Command]:
    file = click.Path(path_type=Path, readable=False)
    key = click.option(
        f"--{prefix}key-file",
        type=file,
        metavar="FILE",
        help=f"Prometheus's bearer token.  [default: ${TOKEN_VARIABLE}]",
    )
    header = click.option(
        f"--{prefix}header",
        multiple=True,
        metavar="'NAME: VALUE'",
        help="A header for Prometheus; repeat it.",
    )
    authority = click.option(f"--{prefix}ca-file", type=file, metavar="FILE", help="Prometheus's private CA.")
    return lambda command: key(header(authority(command)))
