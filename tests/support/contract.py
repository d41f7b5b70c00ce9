"""What specwatch relies on in vLLM. The same tests run on the simulator and on a real server.

Subclass a contract, and give it a `server_url` fixture. Nothing else may be using that server.
"""

import json
import time
import uuid

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

COUNTING = ", ".join(map(str, range(1, 21))) + ","
SETTLE_SECONDS = 30


def samples(page):
    return [sample for family in text_string_to_metric_families(page) for sample in family.samples]


def total(page, name, **labels):
    """The sum of a vLLM series over the samples that have these labels."""
    found = [s.value for s in page if s.name == f"vllm:{name}" and labels.items() <= s.labels.items()]
    assert found, f"no {name} with {labels}"
    return sum(found)


def cache_config(page):
    return next(sample.labels for sample in page if sample.name == "vllm:cache_config_info")


def events(stream):
    *data, last = [line.removeprefix("data: ") for line in stream.splitlines() if line]
    assert last == "[DONE]"
    return [json.loads(event) for event in data]


def fresh_salt():
    return uuid.uuid4().hex


class Server:
    def __init__(self, http):
        self.http = http
        self.card = http.get("/v1/models").json()["data"][0]

    def post(self, path, **body):
        return self.http.post(path, json={"model": self.card["id"], **body})

    def tokenize(self, text):
        return self.post("/tokenize", prompt=text, add_special_tokens=False).json()["tokens"]

    def prompt_of(self, length):
        return (self.tokenize("the river runs past the old mill and ") * length)[:length]

    def complete(self, prompt, **fields):
        defaults = {"prompt": prompt, "max_tokens": 1, "temperature": 0, "cache_salt": fresh_salt()}
        return self.post("/v1/completions", **defaults | fields)

    def metrics(self, until=lambda page: True):
        """Counters can trail an answer, so this reads until the page shows what is awaited."""
        deadline = time.monotonic() + SETTLE_SECONDS
        while not until(page := samples(self.http.get("/metrics").text)):
            assert time.monotonic() < deadline, "the counters never settled"
            time.sleep(0.02)
        return page

    def counted(self, prompt, **fields):
        """A completion, and a function that gives how far it moved a counter."""
        before = self.metrics()
        response = self.complete(prompt, **fields).raise_for_status()
        finished = total(before, "request_success_total")
        after = self.metrics(lambda page: total(page, "request_success_total") > finished)
        return response, lambda name, **labels: total(after, name, **labels) - total(before, name, **labels)


class Contract:
    @pytest.fixture
    def server(self, server_url):
        with httpx.Client(base_url=server_url, timeout=120, trust_env=False, verify=False) as http:
            yield Server(http)

    def test_it_says_what_it_is(self, server):
        assert server.http.get("/health").status_code == 200
        assert server.http.get("/version").json()["version"].startswith("0.32.")
        assert server.card["parent"] is None
        assert server.card["max_model_len"] >= 4096

    def test_it_shows_its_state(self, server):
        page = server.metrics()
        assert total(page, "engine_sleep_state", sleep_state="awake", engine="0") == 1
        assert total(page, "num_requests_waiting", model_name=server.card["id"]) == 0
        assert 0 <= total(page, "kv_cache_usage_perc") <= 1
        assert total(page, "external_prefix_cache_queries_total") == 0
        assert "process_start_time_seconds" in {sample.name for sample in page}
        assert cache_config(page)["enable_prefix_caching"] == "True"
        assert cache_config(page)["cache_hit_alignment_tokens"] == "None"

    def test_tokens_turn_back_into_their_text(self, server):
        tokens = server.tokenize("Seven herons, 12 boats.")
        assert server.post("/detokenize", tokens=tokens).json()["prompt"] == "Seven herons, 12 boats."

    def test_an_unknown_model_is_not_found(self, server):
        response = server.complete("Hello", model="absent")
        assert response.status_code == response.json()["error"]["code"] == 404
        assert "`absent` does not exist" in response.json()["error"]["message"]

    def test_too_long_a_prompt_is_refused(self, server):
        response = server.complete(server.prompt_of(server.card["max_model_len"] + 1))
        assert response.status_code == 400
        assert "maximum context length is" in response.json()["error"]["message"]

    def test_a_token_outside_the_vocabulary_is_refused(self, server):
        response = server.complete([10_000_000])
        assert response.status_code == 400
        assert "out of vocabulary" in response.json()["error"]["message"]

    def test_a_salt_with_a_slash_is_refused(self, server):
        assert server.complete("Hello", cache_salt="a/b").status_code == 400

    def test_token_ids_are_used_as_they_are_and_unknown_fields_ignored(self, server):
        response, moved = server.counted(server.prompt_of(21), not_a_vllm_field=True)
        assert response.json()["usage"]["prompt_tokens"] == 21
        assert moved("prefix_cache_queries_total") == moved("prompt_tokens_total") == 21
        assert moved("prompt_tokens_by_source_total", source="local_compute") == 21
        assert moved("generation_tokens_total") == moved("time_to_first_token_seconds_count") == 1


class SpeculatingTextContract(Contract):
    """A text model with a sound draft model: k = 4, blocks of 128, and both optional flags."""

    def test_it_continues_counting_and_the_drafter_keeps_up(self, server):
        answer = server.complete(COUNTING, max_tokens=24).json()
        assert answer["choices"][0]["text"].startswith(" 21, 22, 23, 24,")
        assert answer["choices"][0]["finish_reason"] == "length"
        assert answer["metrics"]["speculative_decoding"]["mean_acceptance_length"] > 3

    def test_chunks_counters_and_request_figures_agree(self, server):
        streaming = {"stream": True, "return_token_ids": True, "stream_options": {"include_usage": True}}
        response, moved = server.counted("Once upon a time", max_tokens=14, ignore_eos=True, **streaming)
        *chunks, summary = events(response.text)
        sizes = [len(chunk["choices"][0]["token_ids"]) for chunk in chunks]
        figures = summary["metrics"]["speculative_decoding"]

        assert chunks[0]["choices"][0]["prompt_token_ids"] == server.tokenize("Once upon a time")
        assert summary["choices"] == []
        assert sizes[0] == 1
        assert sum(sizes) == summary["usage"]["completion_tokens"] == moved("generation_tokens_total") == 14
        assert len(sizes) - 1 == figures["num_spec_steps"] == moved("spec_decode_num_drafts_total")
        assert figures["num_draft_tokens"] == moved("spec_decode_num_draft_tokens_total")
        assert figures["num_accepted_draft_tokens"] == moved("spec_decode_num_accepted_tokens_total")
        # Accepted tokens are counted before `max_tokens` cuts the last chunk.
        assert 0 <= figures["num_accepted_draft_tokens"] - (sum(sizes) - len(sizes)) <= 4
        for position in range(4):
            counted = moved("spec_decode_num_accepted_tokens_per_pos_total", position=str(position))
            assert counted == sum(figures["acceptance_histogram"][position + 1 :])

    def test_a_replay_hits_whole_blocks_under_its_own_salt_only(self, server):
        prompt, salt = server.prompt_of(384), fresh_salt()
        answers = [server.complete(prompt, cache_salt=each).json() for each in (salt, salt, fresh_salt())]
        # The last token is always computed, so the third block cannot hit. DFlash drops the second.
        assert [a["usage"]["prompt_tokens_details"]["cached_tokens"] for a in answers] == [0, 128, 0]
        assert cache_config(server.metrics())["block_size"] == "128"

    def test_a_prefilled_chat_reply_is_continued(self, server):
        response = server.post(
            "/v1/chat/completions",
            messages=[
                {"role": "user", "content": "Count to 100."},
                {"role": "assistant", "content": COUNTING},
            ],
            continue_final_message=True,
            add_generation_prompt=False,
            max_tokens=8,
            temperature=0,
        )
        assert response.json()["choices"][0]["message"]["content"].strip().startswith("21, 22")

    def test_leaving_a_stream_aborts_its_request(self, server):
        before = total(server.metrics(), "generation_tokens_total")
        body = {"model": server.card["id"], "prompt": COUNTING, "max_tokens": 3000, "ignore_eos": True}
        with server.http.stream("POST", "/v1/completions", json=body | {"stream": True}) as response:
            lines = response.iter_lines()
            next(lines)
            server.metrics(lambda page: total(page, "num_requests_running") == 1)
        page = server.metrics(lambda page: total(page, "num_requests_running") == 0)
        assert total(page, "generation_tokens_total") - before < 3000


class HybridContract(Contract):
    """A hybrid with group blocks of 384, 384 and 1152, a draft model, and no optional flags."""

    def test_the_labels_hide_the_grid(self, server):
        labels = cache_config(server.metrics())
        assert labels["block_size"] == labels["mamba_block_size"] == "384"
        assert labels["effective_attention_block_size"] == "None"

    @pytest.mark.parametrize(
        ("length", "hits"), [(1100, [0, 0, 0]), (1155, [0, 1152, 1152]), (3000, [0, 0, 2304])]
    )
    def test_hits_land_on_the_common_multiple(self, server, length, hits):
        prompt, salt = server.prompt_of(length), fresh_salt()
        for hit in hits:
            response, moved = server.counted(prompt, cache_salt=salt)
            assert moved("prefix_cache_queries_total") == length
            assert moved("prefix_cache_hits_total") == hit
            assert moved("prompt_tokens_by_source_total", source="local_cache_hit") == hit
            assert response.json()["usage"].get("prompt_tokens_details") is None
            assert response.json().get("metrics") is None
