from datetime import date

import pytest

from specwatch.config.yaml_file import load_config
from specwatch.model.settings import Budgets, Waiver
from specwatch_probes.errors import InputError
from tests.support.pages import AS_SAVED

CONFIG = """
budgets: {total_share: 0.01}
probes_off: [long-context]
prompts: prompts.txt
waivers:
  - {check: block-blowup, reason: Patch due, until: 2027-03-01, severity: 6912}
servers:
  - url: localhost:8000/v1
  - url: https://user:hunter22@localhost:8001
    name: decode
    probe_url: localhost:9000
    headers: {X-Team: search}
    budgets: {round_seconds: 60}
    thresholds: {slowdown: 0.3}
    probes_off: []
"""


def load(folder, text, url=None):
    (folder / "prompts.txt").write_text("Hello\n")
    (folder / "config.yaml").write_bytes(text.encode())
    return load_config(folder / "config.yaml", url)


@pytest.mark.parametrize("way", AS_SAVED.values(), ids=AS_SAVED)
def test_a_server_inherits_and_overrides(tmp_path, way):
    first, second = load(tmp_path, way(CONFIG))

    assert (first.name, second.name) == ("http://localhost:8000", "decode")
    assert (first.budgets, second.budgets) == (
        Budgets(total_share=0.01),
        Budgets(total_share=0.01, round_seconds=60),
    )
    assert (first.probes_off, second.probes_off) == ({"long-context"}, set())
    assert first.waivers == second.waivers == (Waiver("block-blowup", "Patch due", date(2027, 3, 1), 6912),)
    assert first.prompts[0].prompt == "Hello"
    assert (first.thresholds.slowdown, second.thresholds.slowdown) == (0.15, 0.3)
    assert second.endpoint.probe_address.url == "http://localhost:9000"
    assert "hunter22" not in repr(second)


def test_a_url_on_the_command_line_picks_its_entry_or_takes_the_shared_settings(tmp_path):
    assert [each.name for each in load(tmp_path, CONFIG, "https://localhost:8001/")] == ["decode"]

    (unlisted,) = load(tmp_path, CONFIG, "localhost:7000")
    assert (unlisted.endpoint.headers, unlisted.budgets.total_share) == ({}, 0.01)


def test_the_url_is_all_that_is_required(tmp_path):
    assert load(tmp_path, "url: localhost:8000")[0].budgets == Budgets()
    assert load(tmp_path, "", "localhost:8000")[0].name == "http://localhost:8000"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("budgets: {round_secs: 1}", "unknown key budgets.round_secs"),
        ("servers: [{url: localhost, api_key: hunter22}]", "unknown key servers.0.api_key"),
        ("budgets: {total_share: 2}", "budgets.total_share"),
        ("budgets: {scrape_seconds: .nan}", "budgets.scrape_seconds"),
        ("probes_off: [speed]", "probes_off.0"),
        ("waivers: [{check: crash, until: 2027-03-01, severity: 1}]", "waivers.0.reason"),
        ("waivers: [{check: crash, reason: x, until: 2027-13-01, severity: 1}]", "impossible date"),
        ("servers: [{name: a}]", "needs a url"),
        ("servers: [{url: localhost}, {url: localhost/}]", "same name or url"),
        ("log: a.log\nservers: [{url: localhost}]", "log belongs under"),
        ("url: localhost\nurl: localhost:1", "a key is repeated"),
        ('headers: {X-Key: "hunter22\\n\\u00e9"}', "each of headers"),
        ("headers: {X-Key: hunter22", "not valid YAML at line 1"),
        ("- url", "top level"),
        ("a: " + "[" * 5000, "not valid YAML"),
        ("#" * 300_000, "over 256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named_and_no_value_is_repeated(tmp_path, text, cause):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, text)

    assert cause in str(refusal.value)
    assert "hunter22" not in str(refusal.value)
