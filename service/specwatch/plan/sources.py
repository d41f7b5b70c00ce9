"""Finds a model's config.json: as a file, in a folder, or on the Hugging Face Hub."""

import os
import re
from urllib.parse import quote

from specwatch.plan.fields import Fields
from specwatch_probes.errors import InputError

LARGEST_CONFIG = 16 << 20
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.json)", re.ASCII)


def load_config(name: str, revision: str | None) -> Fields:
    is_remote = HUB_NAME.fullmatch(name) and not os.path.exists(name)
    document = _fetch(name, revision or "main") if is_remote else _read(name)
    if len(document) > LARGEST_CONFIG:
        raise InputError(f"{name} is over {LARGEST_CONFIG >> 20} MiB, too large for a config.json")
    return Fields.parse(document, name)


def _read(name: str) -> bytes:
    path = os.path.join(name, "config.json") if os.path.isdir(name) else name
    try:
        with open(path, "rb") as file:
            return file.read(LARGEST_CONFIG + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _fetch(name: str, revision: str) -> bytes:
    import httpx  # Slow to import, and local files do without it.

    endpoint = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
    url = f"{endpoint.rstrip('/')}/{name}/resolve/{quote(revision, safe='')}/config.json"
    token = os.environ.get("HF_TOKEN", "").strip()
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    failure = f"{name} is no local path, and fetching its config from the Hub failed"
    document = bytearray()
    try:
        # The Hub redirects to its file cache. httpx drops the token if that is another origin.
        with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=20) as response:
            if not response.is_success:
                hint = (
                    "; a gated or private model needs HF_TOKEN" if response.status_code in (401, 403) else ""
                )
                raise InputError(f"{failure}: HTTP {response.status_code}{hint}")
            for chunk in response.iter_bytes():
                document += chunk
                if len(document) > LARGEST_CONFIG:
                    break
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        # The error's own text can quote a header, and with it the token.
        raise InputError(f"{failure}: {type(error).__name__}") from None
    return bytes(document)
