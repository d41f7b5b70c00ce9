"""Builds a Launch from the command's options and the configs that they name."""

import re
from dataclasses import replace
from typing import Any

from specwatch.layout import versions
from specwatch.layout.launch import PLATFORMS, Launch, UnsupportedError
from specwatch.layout.reuse import EAGLE_METHODS
from specwatch.plan.fields import Fields
from specwatch.plan.launch_line import Command
from specwatch.plan.layers import LONGEST_CONTEXT
from specwatch.plan.model_config import read_model
from specwatch.plan.sources import load_config
from specwatch_probes.errors import InputError

CACHELESS_METHODS = ("ngram", "ngram_gpu", "suffix", "medusa", "mlp_speculator")
LENGTH_UNITS = {"": 1, "k": 10**3, "m": 10**6, "K": 1 << 10, "M": 1 << 20}


def read_launch(
    command: Command,
    *,
    target: str,
    hf_config_path: str | None,
    platform: str | None,
    revision: str | None,
    hf_overrides: str,
    vllm_version: str | None,
    max_model_len: str | None,
    max_num_batched_tokens: str | None,
    prefix_cache_retention_interval: str | None,
    attention_backend: str | None,
    attention_config: str,
    kv_transfer_config: str,
    speculative_config: str,
    drafter: str | None,
    spec_method: str | None,
    num_speculative_tokens: int | None,
    **as_given: Any,
) -> Launch:
    platform = platform or command.platform or "cuda"
    if platform not in PLATFORMS:
        raise UnsupportedError(f"the image is for {platform}; known platforms are {', '.join(PLATFORMS)}")
    config = load_config(command.on_host(hf_config_path or target), revision)
    overrides = Fields.parse(hf_overrides, "--hf-overrides")
    attention = Fields.parse(attention_config, "--attention-config")
    for name in ("backend_per_kind", "hisparse_config"):
        if attention.has(name):
            raise UnsupportedError(f"{name} in --attention-config")
    launch = Launch(
        target=read_model(replace(config, values=_merged(config.values, overrides.values))),
        version=_version(vllm_version or command.version, platform),
        platform=platform,
        max_model_len=None if max_model_len in ("auto", "-1") else _tokens(max_model_len, "--max-model-len"),
        max_num_batched_tokens=_tokens(max_num_batched_tokens, "--max-num-batched-tokens"),
        prefix_cache_retention_interval=_retention(prefix_cache_retention_interval),
        attention_backend=_backend(attention_backend or attention.text("backend")),
        connectors=_connectors(Fields.parse(kv_transfer_config, "--kv-transfer-config")),
        **as_given,
    )
    speculation = Fields.parse(speculative_config, "--speculative-config")
    flags = {"model": drafter, "method": spec_method, "num_speculative_tokens": num_speculative_tokens}
    speculation.values.update({name: value for name, value in flags.items() if value is not None})
    if drafter := speculation.text("model"):
        speculation.values["model"] = command.on_host(drafter)
    return _with_speculation(launch, speculation) if speculation.values else launch


def _merged(values: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = values | overrides
    for name, override in overrides.items():
        if isinstance(override, dict) and isinstance(values.get(name), dict):
            merged[name] = values[name] | override
    return merged


def _version(text: str | None, platform: str) -> versions.Version:
    if text is None:
        return versions.NEWEST_ASCEND if platform == "ascend" else versions.NEWEST
    if match := re.match(r"v?(\d{1,3})\.(\d{1,3})(?!\d)", text):
        return int(match[1]), int(match[2])
    raise InputError("--vllm-version must look like 0.32 or 0.32.0")


def _tokens(text: str | None, flag: str) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,10}(?:\.\d+)?)([kKmM]?)", text)
    length = round(float(match[1]) * LENGTH_UNITS[match[2]]) if match else 0
    if not 1 <= length <= LONGEST_CONTEXT:
        raise InputError(f"{flag} must be up to {LONGEST_CONTEXT} tokens, like 32768 or 32K")
    return length


def _retention(text: str | None) -> int | None:
    special = {"None": -1, "": -1, "0": 0}
    return special[text] if text in special else _tokens(text, "--prefix-cache-retention-interval")


def _backend(name: str | None) -> str | None:
    return name.upper() if name and name.lower() != "auto" else None


def _connectors(transfer: Fields) -> tuple[str, ...]:
    names = [transfer.text("kv_connector")]
    extra = transfer.section("kv_connector_extra_config")
    if names == ["MultiConnector"] and extra.has("connectors"):
        names += [
            Fields(inner, extra.source).text("kv_connector") for inner in extra.items("connectors", dict)
        ]
    return tuple(filter(None, names))


def _with_speculation(launch: Launch, speculation: Fields) -> Launch:
    name, method = speculation.text("model"), speculation.text("method")
    if name in ("ngram", "[ngram]"):
        method = "ngram"
    if method is None and name is None:
        method = "mtp" if launch.target.mtp_layers else "ngram"
    if method and method.endswith("_mtp"):
        method = "mtp"
    if method not in (None, "draft_model", *EAGLE_METHODS, *CACHELESS_METHODS):
        raise UnsupportedError(f"speculative method {method}")

    drafter, is_built_in = None, method == "mtp" or (method == "dspark" and bool(launch.target.compressed))
    if name and method not in CACHELESS_METHODS:
        config = load_config(name, speculation.text("revision"))
        if str(config.text("model_type")).endswith("_assistant"):
            # Gemma 4's drafter reads the target's cache, and has none of its own.
            method, is_built_in = "mtp", True
        else:
            method, drafter = method or _detect_method(config), read_model(config)
            drafter = None if is_built_in and drafter == launch.target else drafter
    elif method == "mtp" and not launch.target.mtp_layers:
        raise InputError("method mtp needs num_nextn_predict_layers or mtp_num_hidden_layers in the config")
    if drafter is None and not is_built_in and method not in CACHELESS_METHODS:
        raise InputError(f"method {method} needs --drafter, or a model in --speculative-config")

    draft_tokens = speculation.optional_number("num_speculative_tokens", least=0, most=1024)
    if draft_tokens is None and launch.target.recurrent:
        raise InputError("a mamba state grows with the draft length: pass --num-speculative-tokens")
    if draft_tokens == 0:
        if name:
            raise speculation.error("num_speculative_tokens", "at least 1 with a drafter")
        return launch
    return replace(
        launch,
        drafter=drafter,
        method=method,
        draft_tokens=draft_tokens or 0,
        draft_backend=_backend(speculation.text("attention_backend")),
        draft_kv_cache_dtype=speculation.text("kv_cache_dtype"),
        draft_tensor_parallel_size=speculation.optional_number("draft_tensor_parallel_size"),
        disable_eagle_block_drop=speculation.switch("disable_eagle_block_drop"),
        disable_lookahead_block_hashes=speculation.switch("disable_lookahead_block_hashes"),
    )


def _detect_method(config: Fields) -> str:
    architectures = config.items("architectures", str) if config.has("architectures") else []
    model_name = config.source.removesuffix("/config.json").rstrip("/").rpartition("/")[2]
    hints = " ".join([config.text("speculators_model_type") or "", *architectures, model_name]).lower()
    return next((name for name in ("dspark", "dflash", "eagle3", "eagle") if name in hints), "draft_model")
