"""Whether a client could use the tool calls or the JSON that its request asked for."""

import json
import re
from collections.abc import Mapping
from typing import Any

from specwatch_probes.client.protocol import Reply

# What models write around a call. In the reply's text it means that the tool parser missed one.
_CALL_MARKUP = re.compile(
    r"""<[^\s>]*(?:tool|function|invoke)|\[TOOL_CALLS|<\|python_tag|"(?:arguments|parameters)":"""
)


def wants_json(fields: Mapping[str, Any]) -> bool:
    constraint = fields.get("structured_outputs") or {}
    return bool(
        (fields.get("response_format") or {}).get("type") in ("json_object", "json_schema")
        or fields.get("guided_json")
        or constraint.get("json")
        or constraint.get("json_object")
    )


def parses(reply: Reply, fields: Mapping[str, Any]) -> bool | None:
    """Of a reply that has ended. None if it owed nothing: a model may answer in words and call no tool."""
    if reply.failed:
        return False
    text = reply.text.removeprefix(reply.thought)
    tools = {tool["function"]["name"]: tool["function"] for tool in fields.get("tools") or ()}
    if reply.tool_calls:
        return all(name in tools and _fits(given, tools[name]) for name, given in reply.tool_calls.values())
    if tools and (fields.get("tool_choice") not in (None, "auto", "none") or _CALL_MARKUP.search(text)):
        return False
    return _loaded(text) is not None if wants_json(fields) else None


def _fits(arguments: str, function: Mapping[str, Any]) -> bool:
    given = _loaded(arguments or "{}")
    required = (function.get("parameters") or {}).get("required") or ()
    return isinstance(given, dict) and all(str(name) in given for name in required)


def _loaded(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
