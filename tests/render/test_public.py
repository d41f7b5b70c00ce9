"""Nothing private reaches the Markdown, wherever in the history it lies."""

from dataclasses import fields, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specwatch.checks.signatures import SIGNATURES
from specwatch.history.database import Database
from specwatch.history.review import review_period
from specwatch.history.server_history import ServerHistory, StoredBaseline
from specwatch.model.report import Measured, Report, Server
from specwatch.model.result import ProbeRecord, Result
from specwatch.render.report_markdown import as_markdown
from specwatch.render.vocabulary import public_text
from specwatch_probes.prober import Cost

# Each private text holds one of these marks, which nothing else in a report does.
NAME, OCTET = "qxz", "219"
labels = st.from_regex(rf"[a-z]{{0,5}}{NAME}[a-z0-9]{{0,5}}", fullmatch=True)
octets = st.integers(0, 255)
FORMS = (
    *("{0}", "{0}-8", "gpu-8.{0}.example", "({0}, 29500)", "{0}:8000", "user@{0}", "{0}.internal."),
    *("tcp://{0}", "s3://{0}/ckpt", "https://example.com/{0}", "/srv/{0}/model", "C:\\{0}", "~/{0}"),
    *(
        "sk-{0}",
        "hf_{0}",
        "Bearer {0}",
        "--api-key={0}",
        "0.32.0+{0}",
        "0.32.{0}",
        "8{0}",
        "8-{0}",
        "{0}_mtp",
    ),
)
secrets = st.one_of(
    st.builds(str.format, st.sampled_from(FORMS), labels),
    st.builds(f"{{}}.{{}}.{OCTET}.{{}}".format, octets, octets, octets),
    st.builds(f"10.{OCTET}.{{}}.{{}}:8000".format, octets, octets),
    st.builds(f"[fd00::{OCTET}:{{:x}}]".format, octets),
)
surroundings = st.sampled_from(
    ["{}", "The probe failed: {}", "{} is the cache", "a ({}).", "`{}`", "the\n{}"]
)


def with_every_text(instance, text, *, but=()):
    """A field that is added later is filled too, if it can hold text."""
    textual = (each.name for each in fields(instance) if each.type in (str, str | None))
    return replace(instance, **{name: text for name in textual if name not in but})


def plant(history, text):
    server = with_every_text(Server(k=4), text)
    evidence = {text: 1, "message": "other", "plain": text, "list": [text], "nested": {text: {text: 2.5}}}
    finding = with_every_text(Result("regressed", "", evidence, id="crash"), text, but=["id"])
    measured = Measured(probe_accept_length={text: 2.0})
    for at, state in ((1000, "regressed"), (2000, "skipped"), (3000, "suspected")):
        results = [replace(finding, state=state), replace(finding, id="slowdown", state="unknown")]
        report = Report(created=at, server=server, measured=measured, checks=results)
        history.add_span(at, "down", text)
        history.add_start(at, None, server if state == "skipped" else Server())
        for result in results:
            history.add_verdict(at, result, [text, f"cold: 9 prompt tokens: {text!r}"])
        figures = {f"accept_length:{text}": at**3 / 1e9, "accept_length:prose": 2}
        history.add_probe(at, ProbeRecord("fixed", text, Cost(), figures, [text], text))
        history.add_snapshot(at, report)
        history.add_baseline(at, StoredBaseline(report, self_made=False))
    history.remember("report", report)
    history.commit()


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    database = Database(tmp_path_factory.mktemp("planted"))
    yield database
    database.close()


@settings(max_examples=120, derandomize=True, deadline=None)
@given(secrets, surroundings)
def test_no_host_address_path_or_key_reaches_the_markdown(database, secret, surrounding):
    text = surrounding.format(secret)
    history = ServerHistory(database, text)
    plant(history, text)
    review = review_period(history, 0, 4000)
    markdown = as_markdown(review)

    assert secret in review.findings[0].result.remedy and markdown.count("### crash") == 2
    assert NAME not in markdown and OCTET not in markdown


def test_a_crash_keeps_its_signature_and_loses_its_message_and_waiver(tmp_path):
    message = "the server failed to connect to (worker, 29500)"
    crash = Result(
        "regressed",
        f"vLLM crashed (other): {message}",
        {"message": message, "frames": ["/home/me/vllm/core.py in run"]},
        waived="the cache is new (until 2999-01-01)",
        id="crash",
    )
    history = ServerHistory(Database(tmp_path), "worker")
    history.add_verdict(1000, crash, [])
    history.database.close()
    markdown = as_markdown(review_period(history, 0, 2000))

    assert "vLLM crashed (other): …" in markdown
    assert [each for each in ("worker", "29500", "/home", "is new") if each in markdown] == []


@pytest.mark.parametrize("signature", SIGNATURES.values(), ids=SIGNATURES)
def test_our_own_sentences_pass_whole(signature):
    assert [public_text(text) for text in (signature.cause, signature.remedy)] == [
        signature.cause,
        signature.remedy,
    ]
