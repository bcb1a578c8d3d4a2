"""A DFlash head in PyTorch, and its checkpoint."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional

NORM_EPS = 1e-6
ROPE_THETA = 10000.0


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    ffn_width: int
    block: int
    taps: list[int]
    mask_token: int
    target_layers: int
    vocab: int


class Attention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.head_dim = shape.head_dim
        self.q_proj = nn.Linear(shape.width, shape.heads * shape.head_dim, bias=False)
        self.k_proj = nn.Linear(shape.width, shape.kv_heads * shape.head_dim, bias=False)
        self.v_proj = nn.Linear(shape.width, shape.kv_heads * shape.head_dim, bias=False)
        self.o_proj = nn.Linear(shape.heads * shape.head_dim, shape.width, bias=False)
        self.q_norm = nn.RMSNorm(shape.head_dim, NORM_EPS)
        self.k_norm = nn.RMSNorm(shape.head_dim, NORM_EPS)

    def split(self, rows: Tensor) -> Tensor:
        return rows.view(len(rows), -1, self.head_dim).transpose(0, 1).float()

    def forward(self, blocks: Tensor, context: Tensor, turns: Tensor, visible: Tensor) -> Tensor:
        """Keys are the context's rows, then the blocks'. `turns` has the rotary angles of each."""
        both = torch.cat([context, blocks])
        q = rotate(self.q_norm(self.split(self.q_proj(blocks))), turns[len(context) :])
        k = rotate(self.k_norm(self.split(self.k_proj(both))), turns)
        v = self.split(self.v_proj(both))
        mixed = functional.scaled_dot_product_attention(q[None], k[None], v[None], visible, enable_gqa=True)
        out: Tensor = self.o_proj(mixed[0].transpose(0, 1).flatten(1))
        return out


def rotate(heads: Tensor, turns: Tensor) -> Tensor:
    low, high = heads.chunk(2, -1)
    cos, sin = turns.cos(), turns.sin()
    return torch.cat([low * cos - high * sin, high * cos + low * sin], -1)


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(shape.width, shape.ffn_width, bias=False)
        self.up_proj = nn.Linear(shape.width, shape.ffn_width, bias=False)
        self.down_proj = nn.Linear(shape.ffn_width, shape.width, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        out: Tensor = self.down_proj(functional.silu(self.gate_proj(rows)) * self.up_proj(rows))
        return out


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.input_layernorm = nn.RMSNorm(shape.width, NORM_EPS)
        self.self_attn = Attention(shape)
        self.post_attention_layernorm = nn.RMSNorm(shape.width, NORM_EPS)
        self.mlp = FeedForward(shape)

    def forward(self, rows: Tensor, context: Tensor, turns: Tensor, visible: Tensor) -> Tensor:
        rows = rows + self.self_attn(self.input_layernorm(rows), context, turns, visible)
        out: Tensor = rows + self.mlp(self.post_attention_layernorm(rows))
        return out


class Head(nn.Module):
    """Parameters have the names of the published checkpoints."""

    tap_scale: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.fc = nn.Linear(len(shape.taps) * shape.width, shape.width, bias=False)
        self.hidden_norm = nn.RMSNorm(shape.width, NORM_EPS)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.RMSNorm(shape.width, NORM_EPS)
        # A few channels of a residual stream are hundreds of times the rest. This evens them out, and ends up in `fc`.
        self.register_buffer("tap_scale", torch.ones(len(shape.taps) * shape.width))

    def forward(self, taps: Tensor, anchors: Tensor, embedded: Tensor) -> Tensor:
        """Runs many blocks of one sequence at once: [anchors, block, width] in and out.

        The block at an anchor sees itself, and the taps of the positions before the anchor."""
        count, block = embedded.shape[:2]
        known = torch.arange(len(taps), device=taps.device)
        positions = (anchors[:, None] + torch.arange(block, device=taps.device)).flatten()
        owner = torch.arange(count, device=taps.device).repeat_interleave(block)
        visible = torch.cat([known < anchors[owner, None], owner == owner[:, None]], 1)
        rates = ROPE_THETA ** -(torch.arange(0, self.shape.head_dim, 2, device=taps.device) / self.shape.head_dim)
        turns = torch.cat([known, positions])[:, None] * rates

        context = self.hidden_norm(self.fc(taps * self.tap_scale).float())
        rows = embedded.flatten(0, 1).float()
        for layer in self.layers:
            rows = layer(rows, context, turns, visible)
        out: Tensor = self.norm(rows)
        return out.view_as(embedded)

    def export(self, folder: Path) -> None:
        shape, weights = self.shape, self.state_dict()
        weights["fc.weight"] = weights["fc.weight"] * weights.pop("tap_scale")
        save_file({name: w.to("cpu", torch.bfloat16) for name, w in weights.items()}, folder / "model.safetensors")
        config = {
            "architectures": ["DFlashDraftModel"],
            "model_type": "qwen3",
            "dtype": "bfloat16",
            "block_size": shape.block,
            "dflash_config": {"mask_token_id": shape.mask_token, "target_layer_ids": shape.taps},
            "num_target_layers": shape.target_layers,
            "vocab_size": shape.vocab,
            "hidden_size": shape.width,
            "intermediate_size": shape.ffn_width,
            "num_hidden_layers": shape.layers,
            "layer_types": ["full_attention"] * shape.layers,
            "num_attention_heads": shape.heads,
            "num_key_value_heads": shape.kv_heads,
            "head_dim": shape.head_dim,
            "hidden_act": "silu",
            "attention_bias": False,
            "rms_norm_eps": NORM_EPS,
            "rope_theta": ROPE_THETA,
        }
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
