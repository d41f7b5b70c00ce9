"""Finds a model's config.json: as a file, in a folder, or on the Hugging Face Hub."""

import logging
import os
import re

from specwatch.plan.fields import Fields
from specwatch_probes.errors import InputError

LARGEST_CONFIG = 16 << 20
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.json)", re.ASCII)


def load_config(name: str, revision: str | None) -> Fields:
    if "://" in name:
        # It may hold a password or a signature, so it is not repeated.
        raise InputError("the model is a URL, which is not fetched: give its config.json with --model")
    is_remote = HUB_NAME.fullmatch(name) and not os.path.exists(name)
    document = _read(_fetch(name, revision) if is_remote else name)
    if len(document) > LARGEST_CONFIG:
        raise InputError(f"{name} is over {LARGEST_CONFIG >> 20} MiB, too large for a config.json")
    return Fields.parse(document, name)


def _read(name: str) -> bytes:
    path = os.path.join(name, "config.json") if os.path.isdir(name) else name
    try:
        with open(path, "rb") as file:
            return file.read(LARGEST_CONFIG + 1)
    except (OSError, ValueError) as error:
        hint = "; the input does not set that variable" if "$" in name else ""
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}{hint}") from None


def _fetch(name: str, revision: str | None) -> str:
    """The path of the config in the Hub's local cache."""
    # Slow to import, and local files do without it.
    from huggingface_hub import errors, hf_hub_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        with disable_progress_bars():
            return hf_hub_download(name, "config.json", revision=revision)
    except errors.LocalEntryNotFoundError:
        reason = "it is not in the local cache, and the Hub was not reached or HF_HUB_OFFLINE is set"
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        hint = "; a gated or private model needs `hf auth login` or HF_TOKEN" if status in (401, 403) else ""
        reason = f"HTTP {status}{hint}"
    except Exception as error:
        # The error's own text can quote a header, and with it the token.
        reason = type(error).__name__
    raise InputError(f"{name} is no local path, and fetching its config from the Hub failed: {reason}")
