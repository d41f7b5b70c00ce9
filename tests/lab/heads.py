"""Trains a one-layer EAGLE-3 head and a one-layer DFlash head for SmolLM2-135M: `python heads.py LAB`.

They learn specwatch's two patterns and a little of the target's prose. That is enough for drafts that depend
on the drafter's KV cache, and says nothing about how a published drafter scores.
"""

import json
import math
import sys
import time
from pathlib import Path
from random import Random

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer

from specwatch_probes.prompts.patterns import NOUNS, filler, make_pattern
from tests.lab.models import MASK_TOKEN, SMALL

WIDTH, HEADS, KV_HEADS, HEAD, INNER, THETA = 576, 9, 3, 64, 768, 100_000
TAPS, K = (2, 15, 27), 4
STEPS, LENGTH, BATCH, ANCHORS, FAR_KEYS = 300, 112, 8, 12, 96
random = Random(0)
torch.manual_seed(0)
# Threads that wait for each other lose much when another job takes a core.
torch.set_num_threads(1)


@torch.no_grad()
def corpus(model):
    """Token ids, the target's states for them and for a long filler, and the target's embedding."""
    tokenizer = AutoTokenizer.from_pretrained(model)
    target = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)
    rows = []
    for name in ["words"] * 100 + ["counting"] * 40:
        pattern = make_pattern(name, random, LENGTH)
        lead = filler(random, 12) + "\n\n" if random.random() < 0.4 else ""
        rows.append(tokenizer.encode(lead + pattern.prompt + pattern.continuation)[:LENGTH])
    starts = torch.tensor(
        [tokenizer.encode(f"Here is a short story about the {noun} and a child.")[:10] for noun in NOUNS[:12]]
    )
    rows += target.generate(
        starts, min_new_tokens=LENGTH - 10, max_new_tokens=LENGTH - 10, do_sample=False
    ).tolist()

    def states(ids):
        layers = target.model(ids, output_hidden_states=True).hidden_states
        return torch.cat([layers[tap] for tap in TAPS], -1)

    ids = torch.tensor(rows)
    far = states(torch.tensor([tokenizer.encode(filler(random, 512))[:512]]))[0]
    return (
        ids,
        torch.cat([states(part) for part in ids.split(8)]),
        far,
        target.model.embed_tokens.weight.detach(),
    )


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


def norm(width):
    return nn.RMSNorm(width, eps=1e-5)


def rotate(x, positions):
    angles = positions[..., None, None] * THETA ** (-torch.arange(0, HEAD, 2) / HEAD)
    low, high = x.chunk(2, -1)
    return torch.cat([low * angles.cos() - high * angles.sin(), high * angles.cos() + low * angles.sin()], -1)


class Head(nn.Module):
    """Attribute names are those of vLLM's checkpoints."""

    def __init__(self, method, embedding, vocabulary):
        super().__init__()
        self.eagle = method == "eagle3"
        self.embed = lambda ids: embedding[ids]
        inputs = 2 * WIDTH if self.eagle else WIDTH
        self.fc, self.norm, self.lm_head = (
            linear(3 * WIDTH, WIDTH),
            norm(WIDTH),
            linear(WIDTH, len(vocabulary)),
        )
        self.midlayer = layer = nn.Module()
        layer.input_layernorm, layer.post_attention_layernorm = norm(WIDTH), norm(WIDTH)
        (layer if self.eagle else self).hidden_norm = norm(WIDTH)
        layer.self_attn = nn.ModuleDict(
            {
                "q_proj": linear(inputs, WIDTH),
                "o_proj": linear(WIDTH, WIDTH),
                "k_proj": linear(inputs, KV_HEADS * HEAD),
                "v_proj": linear(inputs, KV_HEADS * HEAD),
                **({} if self.eagle else {"q_norm": norm(HEAD), "k_norm": norm(HEAD)}),
            }
        )
        layer.mlp = nn.ModuleDict(
            {
                "gate_proj": linear(WIDTH, INNER),
                "up_proj": linear(WIDTH, INNER),
                "down_proj": linear(INNER, WIDTH),
            }
        )

    def project(self, kind, x, positions):
        attention = self.midlayer.self_attn
        x = attention[f"{kind}_proj"](x).unflatten(-1, (-1, HEAD))
        if kind == "v":
            return x
        return rotate(x if self.eagle else attention[f"{kind}_norm"](x), positions)

    def joined(self, hidden, next_ids):
        if not self.eagle:
            return self.hidden_norm(hidden)
        layer = self.midlayer
        return torch.cat([layer.input_layernorm(self.embed(next_ids)), layer.hidden_norm(hidden)], -1)

    def attend(self, x, residual, positions, keys, values, bias):
        query = self.project("q", x, positions)
        mixed = F.scaled_dot_product_attention(
            *(part.transpose(1, 2) for part in (query, keys, values)),
            attn_mask=bias[:, None],
            enable_gqa=True,
        )
        residual = residual + self.midlayer.self_attn["o_proj"](mixed.transpose(1, 2).flatten(2))
        mlp, x = self.midlayer.mlp, self.midlayer.post_attention_layernorm(residual)
        return residual + mlp["down_proj"](F.silu(mlp["gate_proj"](x)) * mlp["up_proj"](x))

    def forward(self, ids, states, anchors, far_states, far_positions, far_weight):
        """Logits of the K tokens after each anchor's next. `far` keys stand in for a long text before it."""
        hidden = self.fc(states)
        positions = torch.arange(LENGTH)
        context = self.joined(hidden, ids.roll(-1, 1))
        far = self.joined(self.fc(far_states), torch.randint(100, 5000, far_positions.shape))
        keys, values = (
            torch.cat(
                [
                    self.project(kind, far, far_positions).expand(BATCH, -1, -1, -1),
                    self.project(kind, context, positions),
                ],
                1,
            )
            for kind in "kv"
        )
        seen = torch.where(positions <= anchors[:, None], 0.0, -math.inf)
        bias = torch.cat([torch.full((ANCHORS, FAR_KEYS), far_weight), seen], 1)
        own = torch.eye(ANCHORS).log()
        if self.eagle:
            outputs, hidden = [], hidden[:, anchors]
            for step in range(K):
                x = self.joined(hidden, ids[:, anchors + step + 1])
                if step:
                    keys = torch.cat([keys, self.project("k", x, anchors + step)], 1)
                    values = torch.cat([values, self.project("v", x, anchors + step)], 1)
                    bias = torch.cat([bias, own], 1)
                hidden = self.attend(x, hidden, anchors + step, keys, values, bias[None])
                outputs.append(hidden)
            output = torch.stack(outputs, 2)
        else:
            block = torch.full((BATCH, ANCHORS, K + 1), MASK_TOKEN)
            block[:, :, 0] = ids[:, anchors + 1]
            residual = self.embed(block.flatten(1))
            at = (anchors[:, None] + 1 + torch.arange(K + 1)).flatten()
            x = self.midlayer.input_layernorm(residual)
            keys = torch.cat([keys, self.project("k", x, at)], 1)
            values = torch.cat([values, self.project("v", x, at)], 1)
            bias = torch.cat([bias, own.repeat_interleave(K + 1, 1)], 1).repeat_interleave(K + 1, 0)
            output = self.attend(x, residual, at, keys, values, bias[None]).unflatten(1, (ANCHORS, K + 1))[
                :, :, 1:
            ]
        return self.lm_head(self.norm(output))


def train(method, ids, states, far, embedding, folder):
    vocabulary, labels = ids.unique(return_inverse=True)
    scale = states[:, 4:].square().mean((0, 1)).rsqrt()
    states, far = states * scale, far * scale
    head = Head(method, embedding, vocabulary)
    optimizer = torch.optim.AdamW(head.parameters(), betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 1.5e-3, total_steps=STEPS, pct_start=0.1, cycle_momentum=False
    )
    started = time.monotonic()
    for step in range(STEPS):
        rows, anchors = torch.randint(len(ids), (BATCH,)), torch.randint(45, LENGTH - K - 2, (ANCHORS,))
        distance = random.choice([0, 0, 300, 1000, 4000])
        far_weight = math.log(distance / FAR_KEYS) if distance else -math.inf
        far_positions = -torch.randint(1, distance + 2, (FAR_KEYS,))
        far_states = far[torch.randint(len(far), (FAR_KEYS,))]
        logits = head(ids[rows], states[rows], anchors, far_states, far_positions, far_weight)
        wanted = labels[rows][:, anchors[:, None] + 2 + torch.arange(K)]
        F.cross_entropy(logits.flatten(0, 2), wanted.flatten()).backward()
        nn.utils.clip_grad_norm_(head.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if step % 50 == 49:
            right = (logits.argmax(-1) == wanted).float().mean((0, 1)).tolist()
            print(
                method,
                step + 1,
                f"{time.monotonic() - started:.0f} s, right by position:",
                *(f"{r:.2f}" for r in right),
                flush=True,
            )
    head.fc.weight.data *= scale
    weights = {name: value.bfloat16() for name, value in head.state_dict().items()}
    config = {
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": 1,
        "head_dim": HEAD,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "rope_theta": THETA,
        "rms_norm_eps": 1e-5,
        "vocab_size": len(embedding),
        "draft_vocab_size": len(vocabulary),
        "max_position_embeddings": 8192,
        "hidden_act": "silu",
        "torch_dtype": "bfloat16",
        "tie_word_embeddings": False,
    }
    if head.eagle:
        config |= {"architectures": ["LlamaForCausalLMEagle3"], "model_type": "llama"}
    else:
        taps = {"mask_token_id": MASK_TOKEN, "target_layer_ids": [tap - 1 for tap in TAPS]}
        config |= {"architectures": ["DFlashDraftModel"], "model_type": "qwen3", "dflash_config": taps}
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights | {"d2t": vocabulary - torch.arange(len(vocabulary))}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config, indent=1))


if __name__ == "__main__":
    lab = Path(sys.argv[1])
    folders = {method: lab / "models" / f"smol-{method}" for method in ("dflash", "eagle3")}
    if not all((folder / "config.json").exists() for folder in folders.values()):
        texts = corpus(lab / SMALL)
        for method, folder in folders.items():
            train(method, *texts, folder)
