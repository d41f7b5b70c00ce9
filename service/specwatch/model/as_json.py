"""Dataclasses as JSON. `asdict` copies every value first, which takes several times as long."""

import json
from dataclasses import fields
from typing import Any


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, default=_fields)


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in fields(value)}
