"""vLLM's KV cache arithmetic: from layer shapes to blocks, pages and the grid that hits land on. No I/O."""
