"""`specwatch plan`: the cache layout that vLLM will build, from config files alone."""

import json
from typing import Any

import click

from specwatch.layout.launch import PLATFORMS
from specwatch.layout.sizes import DTYPE_BYTES
from specwatch.plan.arguments import reduce_arguments
from specwatch.plan.fields import LARGEST
from specwatch.plan.layers import LONGEST_CONTEXT, STATE_DTYPES
from specwatch.plan.render import render
from specwatch.plan.report import build_report
from specwatch.plan.settings import read_launch
from specwatch_probes.errors import InputError

SIZE = click.IntRange(1, LARGEST)
JSON: dict[str, Any] = {"default": "{}", "metavar": "JSON"}


class LaunchLineCommand(click.Command):
    """Takes the flags that it knows from a whole `vllm serve` line."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = {
            name: (names[0], not option.is_flag)
            for option in self.get_params(ctx)
            if isinstance(option, click.Option)
            for names in (option.opts, option.secondary_opts)
            for name in names
        }
        ctx.meta["arguments"] = arguments = reduce_arguments(args, options)
        try:
            return super().parse_args(ctx, arguments.kept)
        except click.UsageError as error:
            raise InputError(error.format_message()) from None


@click.command(cls=LaunchLineCommand, options_metavar="[OPTIONS] MODEL | LAUNCH LINE | -")
@click.option("--model", help="MODEL, as a flag. It overrides a pasted line's.")
@click.option("--drafter", "--spec-model", help="The drafter, in any form that MODEL takes.")
@click.option("--vllm-version", help="From 0.23. Default: the image's, else the newest known.")
@click.option("--platform", type=click.Choice(PLATFORMS), help="Default: the image's, else cuda.")
@click.option(
    "--prompt-tokens", type=click.IntRange(1, LONGEST_CONTEXT), help="Price the layout at this length."
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.option("--num-speculative-tokens", "--spec-tokens", type=click.IntRange(0, 1024))
@click.option("--spec-method")
@click.option("--speculative-config", "-sc", **JSON)
@click.option("--tensor-parallel-size", "-tp", type=SIZE, default=1)
@click.option("--decode-context-parallel-size", "-dcp", type=SIZE, default=1)
@click.option("--dtype", type=click.Choice(["auto", *DTYPE_BYTES]), default="auto")
@click.option("--kv-cache-dtype", default="auto")
@click.option("--block-size", type=SIZE)
@click.option("--mamba-block-size", type=SIZE)
@click.option("--mamba-cache-dtype", type=click.Choice(STATE_DTYPES), default="auto")
@click.option("--mamba-ssm-cache-dtype", type=click.Choice(STATE_DTYPES), default="auto")
@click.option("--mamba-cache-mode", type=click.Choice(["none", "align", "all"]))
@click.option("--prefix-match-unit", type=SIZE)
@click.option("--prefix-cache-retention-interval")
@click.option(
    "--enable-mamba-shared-prefix-checkpoint", "--enable-mamba-fine-grained-prefix-cache", is_flag=True
)
@click.option("--gdn-prefill-backend")
@click.option("--attention-backend")
@click.option("--attention-config", "-ac", **JSON)
@click.option("--enable-prefix-caching/--no-enable-prefix-caching", default=None)
@click.option("--disable-hybrid-kv-cache-manager", is_flag=True)
@click.option("--max-model-len")
@click.option("--max-num-batched-tokens")
@click.option("--kv-transfer-config", **JSON)
@click.option("--hf-overrides", **JSON)
@click.option("--hf-config-path")
@click.option("--revision")
@click.pass_context
def plan(
    ctx: click.Context,
    /,
    model: str | None,
    prompt_tokens: int | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Predict vLLM's cache layout, or its crash, before a model is loaded.

    MODEL is a config.json, a model folder or a Hugging Face name. The options without a description are
    vLLM's own. A whole `vllm serve` or `docker run` line can be pasted in, and `-` reads one, a script, a
    Compose file or a Kubernetes manifest from standard input. Nothing in it is run.

    Exit status: 0 for a sound layout, 1 for a crash, a blow-up or no hits, 2 for bad or unsupported input.
    """
    if not model:
        raise InputError("name a config.json, a model folder or a Hugging Face model")
    arguments = ctx.meta["arguments"]
    launch = read_launch(arguments.command, target=model, **options)
    report = build_report(launch, prompt_tokens, arguments)
    click.echo(json.dumps(report, indent=2) if as_json else render(report))
    ctx.exit(0 if report["verdict"] == "sound" else 1)
