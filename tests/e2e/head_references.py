"""The heads' published methods in PyTorch, without caches: each draft is worked out from the whole text."""

import torch
import transformers
from safetensors.torch import load_file
from tiny_heads import read_config
from torch.nn import functional


class Target:
    """A model, and its hidden states over one text. The last of them is after the final norm."""

    def __init__(self, folder, ids):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).requires_grad_(
            False
        )
        self.ids = ids
        self.states = [state[0] for state in self.model(torch.tensor([ids]), output_hidden_states=True).hidden_states]
        self.embeddings = self.model.get_input_embeddings().weight


class DFlash:
    def __init__(self, folder, target):
        self.target, self.weights = target, load_file(folder / "model.safetensors")
        self.config, self.embeddings = read_config(folder), target.embeddings
        self.config |= self.config["dflash_config"]

    def linear(self, name, rows):
        return functional.linear(rows, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def norm(self, name, rows):
        return functional.rms_norm(rows, rows.shape[-1:], self.weights[f"{name}.weight"], self.config["rms_norm_eps"])

    def attention(self, layer, block, context):
        config, name, both = self.config, f"layers.{layer}.self_attn", torch.cat([context, block])
        size = config["head_dim"]
        q, k, v = (self.linear(f"{name}.{part}_proj", both).view(len(both), -1, size) for part in "qkv")
        positions = torch.arange(len(both))
        angles = positions[:, None, None] * config["rope_theta"] ** (-torch.arange(0, size, 2) / size)

        def turn(heads):
            pairs = torch.complex(*heads.chunk(2, -1)) * torch.polar(torch.ones(()), angles)
            return torch.cat([pairs.real, pairs.imag], -1)

        q, k = turn(self.norm(f"{name}.q_norm", q)), turn(self.norm(f"{name}.k_norm", k))
        k, v = (heads.repeat_interleave(q.shape[1] // heads.shape[1], 1) for heads in (k, v))
        slides = "layer_types" in config and config["layer_types"][layer] == "sliding_attention"
        behind = positions[:, None] - positions
        hidden = (behind < 0) & config.get("is_causal", slides) | (behind >= config.get("sliding_window", 0)) & slides
        scores = (torch.einsum("qhd,khd->hqk", q, k) / size**0.5).masked_fill(hidden, -torch.inf)
        mixed = torch.einsum("hqk,khd->qhd", scores.softmax(-1), v)
        return self.linear(f"{name}.o_proj", mixed.flatten(1))[len(context) :]

    def feed_forward(self, layer, block, _):
        gate, up = (self.linear(f"layers.{layer}.mlp.{part}_proj", block) for part in ("gate", "up"))
        return self.linear(f"layers.{layer}.mlp.down_proj", functional.silu(gate) * up)

    def convolved(self, name, branch, layer, block, context):
        if "conv_kernel_size" not in self.config:
            return branch(layer, block, context)
        base = self.weights[f"{name}.base_kernel"]
        own = self.linear(f"{name}.kernel_projection", block).view(len(block), *base.shape[:2], -1)
        kernels = base + own.repeat_interleave(self.config["conv_group_size"], -1)

        def mix(side, rows):
            earlier = [functional.pad(rows, (0, 0, back, -back)) for back in range(base.shape[1])]
            return (kernels[:, side] * torch.stack(earlier, 1)).sum(1)

        return mix(1, branch(layer, mix(0, block), context))

    def block_rows(self, at):
        """The output of the last norm for the block that starts at a position."""
        config, target = self.config, self.target
        taps = torch.cat([target.states[layer + 1][:at] for layer in config["target_layer_ids"]], 1)
        context = self.norm("hidden_norm", self.linear("fc", taps))
        ids = [target.ids[at]] + [config["mask_token_id"]] * (config["block_size"] - 1)
        rows = self.embeddings[ids] * config.get("input_embedding_scale", 1)
        branches = [("input", "attention", self.attention), ("post_attention", "mlp", self.feed_forward)]
        for layer in range(config["num_hidden_layers"]):
            for norm, conv, branch in branches:
                normed = self.norm(f"layers.{layer}.{norm}_layernorm", rows)
                rows = rows + self.convolved(f"layers.{layer}.{conv}_conv", branch, layer, normed, context)
        return self.norm("norm", rows)

    def draft(self, at, depth):
        """The logits and the proposals that follow the token at a position."""
        rows = self.block_rows(at)[1 : 1 + depth]
        logits = self.target.model.lm_head(rows)
        if "selector_rank" not in self.config:
            return logits, logits.argmax(1).tolist()
        return logits, self.select(rows, logits, self.target.ids[at])

    def select(self, rows, logits, previous):
        scores = logits * self.config.get("output_multiplier", 1)
        if cap := self.config.get("final_logit_softcapping"):
            scores = cap * torch.tanh(scores / cap)
        before, after = (self.weights[f"candidate_selector.{name}_codebook"] for name in ("predecessor", "successor"))
        path = [previous]
        for weights, row in zip(self.linear("candidate_selector.hidden_projection", rows), scores, strict=True):
            best, tokens = row.topk(self.config["selector_top_k"])
            path.append(tokens[(best + after[tokens] @ (before[path[-1]] * weights)).argmax()].item())
        return path[1:]


class Mtp:
    """As in vLLM. The layer and the last norm are transformers' own, as a model of one layer."""

    def __init__(self, folder, target):
        self.target, self.weights = target, load_file(folder / "model.safetensors")
        one_layer = {"num_hidden_layers": 1, "layer_types": ["full_attention"]}
        self.body = type(target.model.model)(type(target.model.config)(**read_config(folder) | one_layer))
        own = {name.removeprefix("mtp."): w for name, w in self.weights.items() if name.startswith("mtp.")}
        assert self.body.requires_grad_(False).load_state_dict(own, strict=False).missing_keys == [
            "embed_tokens.weight"
        ]

    def norm(self, name, rows):
        weight = 1 + self.weights[f"mtp.pre_fc_norm_{name}.weight"]
        return functional.rms_norm(rows, rows.shape[-1:], weight, self.body.config.rms_norm_eps)

    def draft(self, at, proposals):
        """The logits of each step, when it is followed by these proposals."""
        states, ids = self.target.states[-1][:at], self.target.ids[1 : at + 1] + proposals
        for _ in proposals:
            pairs = [self.norm("embedding", self.target.embeddings[ids[: len(states)]]), self.norm("hidden", states)]
            rows = functional.linear(torch.cat(pairs, 1), self.weights["mtp.fc.weight"])
            states = torch.cat([states, self.body(inputs_embeds=rows[None], use_cache=False).last_hidden_state[0, -1:]])
        return self.target.model.lm_head(states[at:])
