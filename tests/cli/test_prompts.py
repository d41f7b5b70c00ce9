"""`--prompts`: the files that it reads, and what it makes of the replies."""

import json

import pytest

from specwatch.config.prompts import load_prompts
from specwatch_probes.client.protocol import Chunk, Reply
from specwatch_probes.errors import InputError
from specwatch_probes.prompts.well_formed import parses
from tests.support.pages import AS_SAVED

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"required": ["city"]}}}]
TURNS = [
    {"role": "user", "content": [{"type": "text", "text": "Rain in Oslo?"}]},
    {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
    {"role": "tool", "tool_call_id": "1", "content": "No such city."},
]
BODY = {"model": "acme", "messages": TURNS, "tools": TOOLS, "max_tokens": 90, "top_p": 0.9, "stream": False}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "prompts").write_bytes(text.encode())
        return tmp_path / "prompts"

    return save


@pytest.mark.parametrize("way", AS_SAVED.values(), ids=AS_SAVED)
def test_a_prompts_file_as_people_save_it(saved, way):
    text = 'Write a haiku, s\'il vous plaît.\n{"name": "sql", "prompt": "SELECT\\n", "temperature": 0.5}\n'

    prompts = load_prompts(saved(way(text)))

    assert [(each.name, each.prompt, each.temperature) for each in prompts] == [
        ("own-1", "Write a haiku, s'il vous plaît.", 0),
        ("sql", "SELECT\n", 0.5),
    ]


def test_a_cut_last_prompt_is_left_out_with_a_word(saved, caplog):
    assert [each.prompt for each in load_prompts(saved('Hello\n{"prompt": "SELE'))] == ["Hello"]
    assert "cut short" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(BODY),
        json.dumps(BODY, indent=2),
        json.dumps([BODY], indent=2),
        json.dumps({"custom_id": "a 1", "method": "POST", "url": "/v1/chat/completions", "body": BODY}),
    ],
    ids=["line", "indented", "list", "batch"],
)
def test_a_real_request_keeps_what_shapes_its_reply(saved, caplog, text):
    [prompt] = load_prompts(saved(text))

    request = prompt.request(max_tokens=40, seed=1)
    assert (list(request.messages), request.max_tokens) == (TURNS, 90)
    assert request.fields == {"tools": TOOLS, "top_p": 0.9}
    assert caplog.text == ""


def test_other_tools_make_another_prompt(saved):
    one, other = load_prompts(saved(json.dumps([BODY, BODY | {"tools": []}])))
    assert one.fingerprint != other.fingerprint


def test_what_is_left_out_is_said(saved, caplog):
    text = '# Agent traffic\n```json\n{"prompt": "# Title", "temprature": 1}\n```\n// old\n'

    assert [each.prompt for each in load_prompts(saved(text))] == ["# Title"]
    assert "4 lines of comments or code fences, from line 1" in caplog.text
    assert "temprature" in caplog.text


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"url": "/v1/embeddings", "body": {"input": "x"}}, "only requests to"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "images"),
        (BODY | {"tools": [{"name": "weather"}]}, "each tool needs"),
        (BODY | {"response_format": "json"}, "JSON objects"),
        (BODY | {"max_tokens": "many"}, "max_tokens"),
    ],
)
def test_a_request_that_cannot_be_sent_is_refused_by_its_line(saved, entry, cause):
    with pytest.raises(InputError, match=f"line 3 .*{cause}"):
        load_prompts(saved(f"Hello\n\n{json.dumps(entry)}\n"))


def reply(text="", *call, **more):
    return Reply([Chunk(1, text, 0.0)], tool_calls={0: call} if call else {}, **more)


AS_JSON = {"response_format": {"type": "json_object"}}


@pytest.mark.parametrize(
    ("answer", "fields", "verdict"),
    [
        (reply("", "weather", '{"city": "Oslo"}'), {"tools": TOOLS}, True),
        (reply("", "weather", '{"city": "Oslo'), {"tools": TOOLS}, False),
        (reply("", "weather", "{}"), {"tools": TOOLS}, False),
        (reply("", "weaher", '{"city": "Oslo"}'), {"tools": TOOLS}, False),
        (reply("<tool_call><function=weather>"), {"tools": TOOLS}, False),
        (reply("Which city?"), {"tools": TOOLS}, None),
        (reply("Which city?"), {"tools": TOOLS, "tool_choice": "required"}, False),
        (reply('Hmm.{"a": 1}', thought="Hmm."), AS_JSON, True),
        (reply('{{"a": 1}'), AS_JSON, False),
        (reply("{}", failed=True), AS_JSON, False),
        (reply("{"), {}, None),
    ],
)
def test_whether_a_client_could_use_the_reply(answer, fields, verdict):
    assert parses(answer, fields) is verdict
