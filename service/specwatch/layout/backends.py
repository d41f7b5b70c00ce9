"""The blocks that each attention backend's kernel can run."""

from dataclasses import dataclass, replace

from specwatch.layout import versions
from specwatch.layout.launch import Launch, UnsupportedError


@dataclass(frozen=True)
class Backend:
    name: str
    smallest: int
    # The kernel's only sizes; a larger block is split into these. Empty: any multiple of `smallest`.
    fixed: tuple[int, ...] = ()
    mla: bool = False
    # Whether it read padded pages before every backend did.
    reads_padding: bool = True

    def whole_blocks(self, limit: int) -> list[int]:
        """The blocks up to `limit` that it runs without splitting them, and at least its smallest."""
        sizes = self.fixed or range(self.smallest, limit + 1, self.smallest)
        return [size for size in sizes if size <= limit] or [self.smallest]

    def splits(self, block: int) -> bool:
        return bool(self.fixed) and block not in self.fixed


CUDA_BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("FLASH_ATTN", 16),
        Backend("TRITON_ATTN", 16),
        Backend("FLASHINFER", 16, fixed=(16, 32, 64)),
        Backend("FLASH_ATTN_MLA", 16, mla=True),
        Backend("TRITON_MLA", 16, mla=True),
        Backend("FLASHINFER_MLA", 32, fixed=(32, 64), mla=True),
        Backend("FLASHMLA", 64, fixed=(64,), mla=True),
        Backend("CUTLASS_MLA", 128, fixed=(128,), mla=True),
    )
}
CPU = Backend("CPU_ATTN", 32, reads_padding=False)
ASCEND = Backend("ASCEND", 128, fixed=(128,))


def choose_backend(launch: Launch, *, mla: bool, drafter: bool) -> Backend:
    if launch.platform == "ascend":
        return ASCEND
    if launch.platform == "cpu":
        if mla:
            raise UnsupportedError("the block of MLA on a CPU depends on the processor")
        return CPU if launch.version >= versions.CPU_KERNEL_STEP_32 else replace(CPU, smallest=16)
    for name in filter(None, (launch.draft_backend if drafter else None, launch.attention_backend)):
        if name not in CUDA_BACKENDS:
            raise UnsupportedError(f"attention backend {name}; known ones are {', '.join(CUDA_BACKENDS)}")
        if CUDA_BACKENDS[name].mla == mla:
            return CUDA_BACKENDS[name]
    return CUDA_BACKENDS["FLASH_ATTN_MLA" if mla else "FLASH_ATTN"]
