"""The options that several commands share."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click

from specwatch.model.profile import LoadPlan
from specwatch_probes.errors import InputError

FILE = click.Path(path_type=Path, readable=False)

data_dir_option = click.option(
    "--data-dir",
    type=FILE,
    metavar="DIR",
    default=lambda: Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "specwatch",
    help="Where history is kept.  [default: $XDG_STATE_HOME/specwatch]",
)
server_name_option = click.option("--server", metavar="NAME", help="One server, by its `server` label.")


def listen_options(command: Callable[..., Any]) -> Callable[..., Any]:
    host = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
    port = click.option("--port", type=click.IntRange(0, 65_535), default=8147, show_default=True)
    return host(port(command))


def server_options(command: Callable[..., Any]) -> Callable[..., Any]:
    def file_option(name: str, text: str) -> Callable[..., Any]:
        return click.option(name, type=FILE, metavar="FILE", help=text)

    options = (
        file_option("--config", "Settings, in YAML."),
        file_option("--log", "vLLM's log."),
        file_option("--baseline", "A report saved by `check --save`, to compare with."),
        file_option("--prompts", "Fixed prompts of your own, one to a line."),
        file_option("--key-file", "The API key.  [default: $VLLM_API_KEY]"),
        click.option(
            "--long-context",
            type=click.IntRange(256, 1 << 21),
            metavar="TOKENS",
            help="The longest prompt to test the drafter with.  [default: 16384]",
        ),
        click.option("--no-probes", is_flag=True, help="Only read: send no prompts."),
        click.option("--risky", is_flag=True, help="Also send probes that may crash this server."),
    )
    for option in reversed(options):
        command = option(command)
    return command


def load_options(usual: LoadPlan, text: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The command gets `load`, which is None unless one of these is given."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @click.option("--concurrency", metavar="N,...", help=text)
        @click.option(
            "--output-tokens", type=int, metavar="N", help=f"Of each reply.  [default: {usual.output_tokens}]"
        )
        @click.option(
            "--load-seconds", type=float, metavar="N", help=f"For one profile.  [default: {usual.seconds:g}]"
        )
        @wraps(command)
        def with_load(
            *given: Any,
            concurrency: str | None,
            output_tokens: int | None,
            load_seconds: float | None,
            **rest: Any,
        ) -> Any:
            changes: dict[str, Any] = {"output_tokens": output_tokens, "seconds": load_seconds}
            if concurrency is not None:
                numbers = concurrency.replace(",", " ").split()
                if not all(each.isdecimal() and len(each) < 9 for each in numbers):
                    raise InputError("--concurrency takes numbers of streams, such as 1,8,32")
                changes["concurrency"] = tuple(sorted(set(map(int, numbers))))
            changes = {name: value for name, value in changes.items() if value is not None}
            # Only `tune` has a server of its own. Any other gets load only when that is asked for by name.
            if changes and concurrency is None and not usual.private:
                raise InputError("--output-tokens and --load-seconds belong to --concurrency")
            return command(*given, load=replace(usual, **changes) if changes else None, **rest)

        return with_load

    return decorate


require_option = click.option(
    "--require",
    metavar="BOUND",
    multiple=True,
    help="Such as 'decode>=+5%' or 'ttft@8<=+10%'. Also accept, throughput, prefill and kv-capacity.",
)
