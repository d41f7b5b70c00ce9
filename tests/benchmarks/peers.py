"""The tools that specwatch is measured against, in a virtual environment of their own."""

import subprocess
import sys
from functools import cache
from pathlib import Path

REQUIREMENTS = ("vllm-doctor==0.6.0", "fbc-cache-lint==0.1.0")


@cache
def peer(program):
    folder = Path("~/.cache/specwatch/peers").expanduser()
    # Written last, so that a broken install is made again.
    installed = folder / "installed.txt"
    if not installed.exists() or tuple(installed.read_text().split()) != REQUIREMENTS:
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        subprocess.run(
            [folder / "bin/pip", "install", "--quiet", *REQUIREMENTS], check=True, stdout=sys.stderr
        )
        installed.write_text("\n".join(REQUIREMENTS))
    return folder / "bin" / program
