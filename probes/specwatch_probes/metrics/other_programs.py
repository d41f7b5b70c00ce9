"""Programs whose URL or page is easily taken for vLLM's, each with what to do instead."""

PROMETHEUS = "is a Prometheus: use `specwatch audit` on it, or `specwatch serve --discover prometheus:URL`"
_BEHIND = "give one engine's own URL, or follow them all with `specwatch serve --discover dns:NAME:PORT`"
ROUTER = f"is production-stack's router, and no engine: {_BEHIND}"
LITELLM = f"is a LiteLLM proxy, and no engine: {_BEHIND}"

# The router has gauges under some of vLLM's own names.
_ROUTER_SERIES = ("vllm:healthy_pods_total", "vllm:current_qps", "vllm:num_incoming_requests")
_SIGNS = {"\nlitellm_": LITELLM, "\nprometheus_build_info": PROMETHEUS, "\nthanos_build_info": PROMETHEUS}


def is_router(page: str) -> bool:
    return "cache_config_info" not in page and any(name in page for name in _ROUTER_SERIES)


def program_behind(page: str) -> str | None:
    """For a page that has no engine's series."""
    return ROUTER if is_router(page) else next((what for sign, what in _SIGNS.items() if sign in page), None)
