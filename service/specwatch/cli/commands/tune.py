"""`specwatch tune`."""

import asyncio
import signal
import sys
from pathlib import Path

import click

from specwatch.cli.options import FILE, load_options
from specwatch.cli.progress import Progress
from specwatch.config.prompts import load_prompts
from specwatch.model.profile import LoadPlan
from specwatch.model.report_file import load_report, refuse_unwritable, write_whole
from specwatch.render.terminal import render_report
from specwatch.tune.advice import K
from specwatch.tune.launch_line import read_line
from specwatch.tune.launcher import Launcher, LaunchError
from specwatch.tune.render import render_tuning, tuning_page
from specwatch.tune.search import LARGE_K, MOST_LAUNCHES, PLAN, from_saved, search
from specwatch_probes.errors import InputError
from specwatch_probes.text import printable


class TuneCommand(click.Command):
    """Keeps what follows `--` apart from the files before it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta["line"] = args[split + 1 :]
        if "serve" in args[:split]:
            raise InputError("put -- before the launch line: specwatch tune -- vllm serve MODEL ...")
        return super().parse_args(ctx, args[:split])


@click.command(cls=TuneCommand)
@click.argument("files", nargs=-1, type=FILE, metavar="[PLAIN.json SPECULATIVE.json... | -- vllm serve ...]")
@load_options(PLAN, "The loads to tune for, in streams.  [default: 1,8,32]")
@click.option("--prompts", type=FILE, metavar="FILE", help="Prompts like your users', one to a line.")
@click.option("--max-k", type=click.IntRange(1, 64), help=f"[default: {LARGE_K}, or the line's if larger]")
@click.option("--max-launches", type=click.IntRange(2, 66), default=MOST_LAUNCHES, show_default=True)
@click.option(
    "--wait",
    type=click.IntRange(1, 86_400),
    default=1800,
    metavar="SECONDS",
    help="For each start.  [default: 1800]",
)
@click.option("--output", "-o", type=FILE, metavar="FILE", help="Write a page with the curves.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@click.pass_context
def tune(
    ctx: click.Context,
    files: tuple[Path, ...],
    load: LoadPlan | None,
    prompts: Path | None,
    max_k: int | None,
    max_launches: int,
    wait: int,
    output: Path | None,
    as_json: bool,
) -> None:
    """Find whether speculation pays, and with which k at each load.

    Given a launch line after --, it starts and stops vLLM itself. Given reports saved by
    `check --concurrency`, one of them without speculation, it starts nothing.

    Exits with 0 when it has an answer, with 1 if vLLM crashed, and else with 2.
    """
    words = ctx.meta["line"]
    if bool(words) == bool(files):
        raise InputError("give either two saved profiles, or a launch line after --")
    refuse_unwritable(output, inputs=[*files, prompts])
    if files:
        if load or prompts or max_k:
            raise InputError("saved profiles have their own loads, prompts and k: leave those options out")
        tuning = from_saved({str(path): load_report(path, "report") for path in files})
    else:
        line = read_line(words)
        own_prompts = load_prompts(prompts) if prompts else ()
        widest = max_k or max(LARGE_K, int(line.config.get(K) or 0))
        # These would end this process at once, and leave vLLM running.
        for sign in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
            if signal.getsignal(sign) != signal.SIG_IGN:
                signal.signal(sign, lambda number, _: sys.exit(128 + number))
        try:
            with Progress(quiet=as_json, verbose=False) as progress:
                launcher = Launcher(line, own_prompts, wait, progress)
                tuning = asyncio.run(search(launcher, line.config, load or PLAN, widest, max_launches))
        except LaunchError as error:
            if error.crash is None:
                raise
            click.echo(error.crash.to_json() if as_json else render_report(error.crash))
            click.echo(f"specwatch: {printable(str(error))}", err=True)
            ctx.exit(1)
    click.echo(tuning.to_json() if as_json else render_tuning(tuning))
    if output:
        write_whole(output, tuning_page(tuning))
    ctx.exit(0 if tuning.settled else 2)
