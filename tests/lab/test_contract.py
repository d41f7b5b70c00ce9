"""What the simulator is held to, asked of real vLLM, so that the two cannot drift apart."""

import pytest

from tests.lab.scenarios import EXACT_FLAGS
from tests.support.contract import HybridContract, SpeculatingTextContract

pytestmark = pytest.mark.lab


@pytest.mark.scenario("dflash", *EXACT_FLAGS)
class TestSpeculatingText(SpeculatingTextContract):
    @pytest.fixture
    def server_url(self, lab):
        return lab.start("dflash", *EXACT_FLAGS).url


@pytest.mark.scenario("hybrid-lcm")
class TestHybrid(HybridContract):
    @pytest.fixture
    def server_url(self, lab):
        return lab.start("hybrid-lcm").url
