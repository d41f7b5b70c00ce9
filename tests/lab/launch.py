"""`vllm serve`, started in less time. Runs under the lab's Python, as the leader of a process group."""

import gc
import os
import signal
import sys
import threading
from importlib.metadata import version


def end_with_parent():
    """The parent holds the other end of standard input. An orphan would keep the lab's lock for ever."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def serve_quickly():
    # Imports make millions of objects and almost no garbage.
    gc.disable()
    from vllm import envs
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.logger import configure_logging_from_args
    from vllm.model_executor.models import registry
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    # vLLM spawns its engine on CPUs, and a process to inspect each new kind of model. Both import anew.
    envs.environment_variables["VLLM_WORKER_MULTIPROC_METHOD"] = lambda: "fork"
    registry._run_in_subprocess = lambda inspect: inspect()
    command = ServeSubcommand()
    parser = FlexibleArgumentParser()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    arguments = parser.parse_args()
    configure_logging_from_args(arguments)
    command.validate(arguments)
    gc.freeze()
    gc.enable()
    command.cmd(arguments)


if __name__ == "__main__":
    threading.Thread(target=end_with_parent, daemon=True).start()
    if version("vllm").startswith("0.32."):
        serve_quickly()
    else:
        from vllm.entrypoints.cli.main import main

        main()
