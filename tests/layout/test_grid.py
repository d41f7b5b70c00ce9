import pytest

from specwatch.layout.grid import explain_blowup, is_blowup, predict_alignment
from specwatch.layout.reuse import Group, Rules


@pytest.mark.parametrize(
    ("alignment", "block", "expected"),
    [(13824, 1536, True), (1152, 384, True), (4480, 2240, False), (512, 16, False), (384, 1536, False)],
)
def test_blowup(alignment, block, expected):
    assert is_blowup(alignment, block) is expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 384),
        ({"version": None}, 384),
        ({"prefix_match_unit": 128}, 128),
        ({"version": (0, 25)}, 13824),
        ({"mamba_block": None}, 13824),
        ({"fine_grained_disabled": True}, 13824),
    ],
)
def test_alignment(changes, expected):
    facts = {
        "version": (0, 32),
        "mamba_block": 1536,
        "prefix_match_unit": None,
        "fine_grained_disabled": False,
    }
    assert predict_alignment([1536, 1536, 3456], **facts | changes) == expected


def test_remedy_suits_what_is_known():
    def remedy(version, window):
        groups = (Group(1536), Group(1536, has_states=True), Group(3456, window))
        return explain_blowup(Rules(groups, 13824, version), 1536, 30_000).remedy

    assert "upgrade to vLLM 0.30" in remedy((0, 29), 2048)
    assert "upgrade" not in remedy((0, 32), 2048).lower()
    assert "--prefix-match-unit" not in remedy((0, 32), 2048)
    assert "Upgrade to vLLM 0.26 or later and pass --prefix-match-unit 128" in remedy((0, 23), None)
    assert "52804" in remedy((0, 36), 2048)


def test_a_flag_that_makes_a_shared_prefix_worse_is_not_the_first_remedy():
    rules = Rules((Group(1536), Group(1536, has_states=True), Group(3456)), 13824, (0, 32))

    remedy = explain_blowup(rules, 1536, 53_000).remedy

    assert remedy.index("52804") < remedy.index("--prefix-match-unit") < remedy.index("shared prefix worse")
