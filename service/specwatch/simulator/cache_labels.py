"""The labels of `vllm:cache_config_info`, which say less than the engine knows."""

from specwatch.simulator.profile import Profile


def cache_labels(profile: Profile, engine: int) -> dict[str, str]:
    release, groups = profile.release, profile.groups
    smallest = min(group.block for group in groups)
    # Before 0.23 the API process shows its own setting, and misses what a hybrid's workers decide.
    stale = profile.hybrid and (0, 20) <= release < (0, 23)
    labels: dict[str, object] = {
        "block_size": profile.block_size_label or (16 if stale else smallest),
        "cache_dtype": "auto",
        "enable_prefix_caching": profile.prefix_caching,
        "gpu_memory_utilization": 0.9,
        "num_gpu_blocks": profile.kv_capacity_tokens // groups[0].block * profile.engines,
        "sliding_window": None,
    }
    if release >= (0, 9):
        labels["engine"] = engine
    if release >= (0, 11, 1):
        mamba = next((group.block for group in groups if group.kind == "mamba"), None)
        labels["mamba_block_size"] = profile.max_model_len if mamba and not profile.prefix_caching else mamba
    if (0, 16) <= release < (0, 35):
        labels["mamba_cache_mode"] = "align" if profile.hybrid and profile.prefix_caching else "none"
    if release >= (0, 24):
        labels["kv_cache_size_tokens"] = profile.kv_capacity_tokens
    if release >= (0, 25):
        labels["skip_page_size_padded"] = None
    if release >= (0, 26):
        labels["prefix_match_unit"] = profile.prefix_match_unit
    if release >= (0, 29):
        labels["prefix_cache_retention_interval"] = 0
    if release >= (0, 31):
        full = {group.block for group in groups if group.kind == "full"}
        labels["effective_attention_block_size"] = full.pop() if len(full) == 1 else None
    if release >= (0, 32):
        # Only the workers' copy of the config has these two.
        labels["cache_hit_alignment_tokens"] = labels["hash_block_size"] = None
    return {name: str(value) for name, value in labels.items()}
