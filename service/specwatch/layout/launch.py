"""Everything about a vLLM start that bears on its cache layout. None leaves the choice to vLLM."""

from dataclasses import dataclass

from specwatch.layout import versions
from specwatch.layout.models import Model
from specwatch_probes.errors import InputError

PLATFORMS = ("cuda", "rocm", "cpu", "ascend")


class UnsupportedError(InputError):
    """vLLM may well run this, but by rules that are not known here."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"unsupported: {reason}")


@dataclass(frozen=True)
class Launch:
    target: Model
    version: versions.Version = versions.NEWEST
    platform: str = "cuda"
    tensor_parallel_size: int = 1
    decode_context_parallel_size: int = 1
    dtype: str = "auto"
    kv_cache_dtype: str = "auto"
    mamba_cache_dtype: str = "auto"
    mamba_ssm_cache_dtype: str = "auto"
    block_size: int | None = None
    mamba_block_size: int | None = None
    mamba_cache_mode: str | None = None
    prefix_match_unit: int | None = None
    attention_backend: str | None = None
    enable_prefix_caching: bool | None = None
    disable_hybrid_kv_cache_manager: bool = False
    max_model_len: int | None = None
    max_num_batched_tokens: int | None = None
    # -1 stands for vLLM's `None`, which keeps every state.
    prefix_cache_retention_interval: int | None = None
    enable_mamba_shared_prefix_checkpoint: bool = False
    gdn_prefill_backend: str | None = None
    connectors: tuple[str, ...] = ()

    # From the speculative config. A built-in MTP head is a method without a drafter.
    drafter: Model | None = None
    method: str | None = None
    draft_tokens: int = 0
    draft_backend: str | None = None
    draft_kv_cache_dtype: str | None = None
    draft_tensor_parallel_size: int | None = None
    disable_eagle_block_drop: bool = False
    disable_lookahead_block_hashes: bool = False

    @property
    def caching(self) -> bool:
        if self.enable_prefix_caching is not None:
            return self.enable_prefix_caching
        return self.target.recurrent is None or self.version >= versions.HYBRIDS_CACHE_BY_DEFAULT

    @property
    def max_length(self) -> int | None:
        return self.max_model_len or self.target.max_length

    @property
    def on_gpu(self) -> bool:
        return self.platform in ("cuda", "rocm")

    @property
    def batch_tokens(self) -> int:
        """The default is that of an H100. vLLM takes 2048 on smaller GPUs, and 16384 on larger ones."""
        default = 8192 if self.on_gpu else 2048 * (self.tensor_parallel_size if self.platform == "cpu" else 1)
        return self.max_num_batched_tokens or default

    @property
    def saves_every(self) -> int | None:
        """The steps at which the default prefill kernel can save a state inside a chunk."""
        if self.mamba_mode != "align" or self.platform == "ascend":
            return None
        family, version, on_cuda = self.target.states[0].family, self.version, self.platform == "cuda"
        if family == "Mamba2":
            return 1 if version >= versions.MAMBA2_SAVES_STATES else None
        if not self.on_gpu:
            plain = family == "GDN" and not self.draft_tokens and self.dtype in ("auto", "bfloat16")
            return 64 if plain and version >= versions.CPU_SAVES_STATES else None
        if family == "convolution":
            return 1 if version >= versions.CPU_SAVES_STATES else None
        if self.target.is_kimi_k3 and on_cuda and version >= versions.KDA_SAVES_STATES:
            return 16
        since = versions.FLASHINFER_SAVES_STATES if self.saves_on_blocks else versions.TRITON_SAVES_STATES
        return 64 if version >= since and self.gdn_prefill_backend != "cutedsl" else None

    @property
    def saves_on_blocks(self) -> bool:
        """FlashInfer, the default for GDN on Hopper and Blackwell, saves states only where a hit can end."""
        flashinfer = self.platform == "cuda" and self.gdn_prefill_backend in (None, "auto", "flashinfer")
        return flashinfer and self.target.states[0].family == "GDN"

    @property
    def fits_draft_page(self) -> bool:
        return self.target.is_kimi_k3 and self.version >= versions.KIMI_FITS_DRAFT_PAGE

    @property
    def mamba_mode(self) -> str:
        """Where states are kept: `none`, `align` (at the ends of prefill chunks) or `all` (every block)."""
        recurrent = self.target.recurrent
        if recurrent is None or not self.caching:
            return "none"
        keeps_all = self.mamba_cache_mode == "all" or (
            self.mamba_cache_mode != "align" and self.version < versions.ALIGN_MODE_BY_DEFAULT
        )
        return "all" if keeps_all and recurrent.family == "Mamba2" else "align"
