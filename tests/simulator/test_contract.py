import pytest

from specwatch.simulator import Group, Profile, Simulator
from tests.support.contract import HybridContract, SpeculatingTextContract
from tests.support.simulated import serving

QUICK = {"method": "draft_model", "step_seconds": 0.003, "prefill_tokens_per_second": 1e6}


@pytest.fixture(scope="class")
def server_url(request):
    with serving(Simulator(request.cls.profile)) as url:
        yield url


class TestSpeculatingText(SpeculatingTextContract):
    profile = Profile(
        groups=(Group(128),),
        max_model_len=4096,
        prompt_tokens_details=True,
        per_request_spec_metrics="summary",
        **QUICK | {"method": "dflash"},
    )


class TestHybrid(HybridContract):
    profile = Profile(groups=(Group(384), Group(384, "mamba"), Group(1152)), k=3, **QUICK)
