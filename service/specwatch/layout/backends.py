"""The blocks that each attention backend's kernel can run."""

from dataclasses import dataclass, replace

from specwatch.layout import versions
from specwatch.layout.launch import Launch, UnsupportedError
from specwatch.layout.models import Attention


@dataclass(frozen=True)
class Backend:
    name: str
    smallest: int
    # The kernel's only sizes; a larger block is split into these. Empty: any multiple of `smallest`.
    fixed: tuple[int, ...] = ()
    mla: bool = False
    # Whether it read padded pages before every backend did.
    reads_padding: bool = True
    # The block that it asks for in place of vLLM's default.
    preferred: int | None = None
    sparse: bool = False

    def whole_blocks(self, limit: int) -> list[int]:
        """The blocks up to `limit` that it runs without splitting them, and at least its smallest."""
        sizes = self.fixed or range(self.smallest, limit + 1, self.smallest)
        return [size for size in sizes if size <= limit] or [self.smallest]

    def splits(self, block: int) -> bool:
        return bool(self.fixed) and block not in self.fixed


GPU_BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("FLASH_ATTN", 16),
        Backend("TRITON_ATTN", 16),
        Backend("FLASHINFER", 16, fixed=(16, 32, 64)),
        Backend("FLEX_ATTENTION", 16),
        Backend("FLASH_ATTN_DIFFKV", 16),
        Backend("HPC_ATTN", 64, fixed=(64,)),
        Backend("ROCM_ATTN", 16, preferred=16),
        Backend("ROCM_AITER_FA", 16, fixed=(16, 32)),
        Backend("ROCM_AITER_UNIFIED_ATTN", 16, preferred=64),
        Backend("FLASH_ATTN_MLA", 16, mla=True),
        Backend("TRITON_MLA", 16, mla=True),
        Backend("FLASHINFER_MLA", 32, fixed=(32, 64), mla=True),
        Backend("FLASHMLA", 64, fixed=(64,), mla=True),
        Backend("CUTLASS_MLA", 128, fixed=(128,), mla=True),
        Backend("TOKENSPEED_MLA", 32, fixed=(32, 64), mla=True),
        Backend("ROCM_AITER_MLA", 1, mla=True),
        Backend("ROCM_AITER_TRITON_MLA", 1, mla=True),
        Backend("FLASHMLA_SPARSE", 64, mla=True, sparse=True),
        Backend("FLASH_ATTN_MLA_SPARSE", 64, mla=True, sparse=True),
        Backend("FLASHINFER_MLA_SPARSE", 32, mla=True, sparse=True),
        Backend("FLASHINFER_MLA_SPARSE_SM120", 64, mla=True, sparse=True),
        Backend("ROCM_AITER_MLA_SPARSE", 1, mla=True, sparse=True),
    )
}
CPU = Backend("CPU_ATTN", 32, reads_padding=False)
ASCEND = Backend("ASCEND", 128, fixed=(128,))
# A model that makes grouped-query attention sparse brings its own kernel.
SPARSE = Backend("the model's own kernel", 16, sparse=True)
# For grouped-query attention, MLA and sparse MLA.
DEFAULTS = {
    "cuda": ("FLASH_ATTN", "FLASH_ATTN_MLA", "FLASHMLA_SPARSE"),
    "rocm": ("ROCM_ATTN", "TRITON_MLA", "ROCM_AITER_MLA_SPARSE"),
}


def choose_backend(launch: Launch, layer: Attention, dtype: str, *, drafter: bool) -> Backend:
    if launch.platform == "ascend":
        return ASCEND
    if launch.platform == "cpu":
        if layer.mla:
            raise UnsupportedError("the block of MLA on a CPU depends on the processor")
        return CPU if launch.version >= versions.CPU_KERNEL_STEP_32 else replace(CPU, smallest=16)
    if layer.sparse and not layer.mla:
        return SPARSE
    for name in filter(None, (launch.draft_backend if drafter else None, launch.attention_backend)):
        if name not in GPU_BACKENDS:
            raise UnsupportedError(f"attention backend {name}; known ones are {', '.join(GPU_BACKENDS)}")
        if (GPU_BACKENDS[name].mla, GPU_BACKENDS[name].sparse) == (layer.mla, layer.sparse):
            return GPU_BACKENDS[name]
    if dtype.startswith("nvfp4") and not layer.mla:
        return GPU_BACKENDS["FLASHINFER"]
    return GPU_BACKENDS[DEFAULTS[launch.platform][layer.mla + layer.sparse]]
