"""Small heads of each published kind with random weights, and the logits that transformers' modules give for them.

Each class writes a head for a target's folder. Its `draft` works the logits out from the whole text, without caches.
"""

import re

import numpy as np
import tiny_models
import torch
import transformers
from families import SMALL, random_values
from head_references import DFlash, Target
from model_tools import IDS, transformers_model
from safetensors.numpy import load_file
from tiny_heads import read_config, write_dflash
from tiny_models import VOCAB_SIZE, write_json, write_weights
from transformers.modeling_layers import MtpLayer, MtpLayerHC
from transformers.models.llama import modeling_llama as llama

FEWER = 200  # the size of a head's own vocabulary
KEPT_TOKENS = np.sort(np.random.default_rng(5).choice(VOCAB_SIZE, FEWER, replace=False))
TOKEN_MAP = {"d2t": KEPT_TOKENS - np.arange(FEWER), "t2d": np.isin(np.arange(VOCAB_SIZE), KEPT_TOKENS)}


def random_tensors(shapes, norms_start_at=1):
    values = {name: random_values(f"head {name}", np.full(shape, norms_start_at)) for name, shape in shapes.items()}
    return {name: tensor.astype(np.float32) for name, tensor in values.items()}


def randomise(module):
    """Gives a module random weights, and returns those."""
    floats = module.requires_grad_(False).state_dict()
    weights = random_tensors({name: tensor.shape for name, tensor in floats.items() if tensor.is_floating_point()})
    module.load_state_dict({name: torch.tensor(tensor) for name, tensor in weights.items()}, strict=False)
    return weights


def write_head(folder, config, weights):
    folder.mkdir(exist_ok=True)
    write_json(folder / "config.json", config)
    write_weights(folder, weights)
    return folder


def outputs_of(modules, run):
    """What each module gives during a call, and what the call does."""
    outputs = []
    hooks = [module.register_forward_hook(lambda _, __, output: outputs.append(output)) for module in modules]
    result = run()
    for hook in hooks:
        hook.remove()
    return outputs, result


class Stepping:
    """A head whose `step` takes the next tokens and the states, and gives the last row's logits and next state."""

    def draft(self, at, proposals):
        states, ids, logits = self.states[:at], IDS[1 : at + 1] + proposals, []
        for _ in proposals:
            row, state = self.step(torch.tensor(ids[: len(states)]), states)
            states = torch.cat([states, state[None]])
            logits.append(row)
        return torch.stack(logits)


# ---- MTP ----

DEEPSEEK_NAMES = {"enorm": "enorm", "hnorm": "hnorm", "eh_proj": "eh_proj"}
ONE_ATTENDING = {"num_hidden_layers": 1, "layer_types": ["full_attention"]}
QWEN_NORMS = {"enorm": "pre_fc_norm_embedding", "hnorm": "pre_fc_norm_hidden"}


def add_deepseeks_mtp(saved):
    """As the published ones, it has copies of the embedding and the output head."""
    shapes = {name.replace("layers.2.", "layers.3."): w.shape for name, w in saved.items() if "layers.2." in name}
    own = {"eh_proj": (64, 128), "enorm": 64, "hnorm": 64, "shared_head.norm": 64}
    copies = {"embed_tokens": saved["model.embed_tokens.weight"], "shared_head.head": saved["lm_head.weight"]}
    weights = random_tensors(shapes | {f"model.layers.3.{name}.weight": shape for name, shape in own.items()})
    return weights | {f"model.layers.3.{name}.weight": tensor.copy() for name, tensor in copies.items()}


def add_nemotrons_mtp(saved):
    shapes = {"0.eh_proj.weight": (64, 128), "0.enorm.weight": 64, "0.hnorm.weight": 64, "1.final_layernorm.weight": 64}
    for block, sign in enumerate(["mixer.q_proj.weight", "mixer.gate.weight"]):
        start = next(name.removesuffix(sign) for name in saved if name.endswith(sign))
        shapes |= {
            f"{block}.{name.removeprefix(start)}": w.shape for name, w in saved.items() if name.startswith(start)
        }
    return random_tensors({f"mtp.layers.{name}": shape for name, shape in shapes.items()})


# For each model_type: how the names of the input's tensors start, those names by transformers' own, the settings of a
# model that has only the head's blocks, and the names that the other tensors have in such a model.
DEEPSEEK_LAYOUT = (
    "model.layers.3.",
    DEEPSEEK_NAMES,
    {"num_hidden_layers": 1, "first_k_dense_replace": 0, "mlp_layer_types": ["sparse"]},
    {r"model\.layers\.3\.shared_head\.norm": "model.norm", r"model\.layers\.3": "model.layers.0"},
)
MTP_LAYOUTS = {
    "deepseek_v3": DEEPSEEK_LAYOUT,
    "glm4_moe_lite": DEEPSEEK_LAYOUT,
    "nemotron_h": (
        "mtp.layers.0.",
        DEEPSEEK_NAMES,
        {"num_hidden_layers": 2, "hybrid_override_pattern": "*E", "layers_block_type": ["attention", "moe"]},
        {r"mtp\.layers\.1\.final_layernorm": "backbone.norm_f", "mtp": "backbone"},
    ),
    "qwen3_next": ("mtp.", QWEN_NORMS | {"eh_proj": "fc"}, ONE_ATTENDING, {"mtp": "model"}),
    "qwen4_exp_text": (
        "mtp.",
        QWEN_NORMS | {"e_proj": "fc_embedding", "h_proj": "fc_hidden"},
        ONE_ATTENDING | {"ple_layer_ids": []},
        {"mtp": "model"},
    ),
}


class Blocks(torch.nn.Module):
    """A whole model in the place of MtpLayer's block. It is given the hidden states that enter its first layer."""

    def __init__(self, body):
        super().__init__()
        self.body = body

    def forward(self, hidden, **_):
        hook = self.body.layers[0].register_forward_pre_hook(lambda _, arguments: (hidden, *arguments[1:]))
        ids = torch.zeros(hidden.shape[:2], dtype=torch.long)
        (self.last,), result = outputs_of(self.body.layers[-1:], lambda: self.body(ids, use_cache=False))
        hook.remove()
        return result.last_hidden_state


class OwnMtp(Stepping):
    """transformers' MtpLayer around a model that has the head's blocks and its last norm or mixer."""

    def __init__(self, folder, scratch):
        config, weights = read_config(folder), load_file(folder / "model.safetensors")
        start, input_names, changes, renames = MTP_LAYOUTS[config["model_type"]]
        inputs = {f"{own}.weight": torch.tensor(weights.pop(f"{start}{n}.weight")) for own, n in input_names.items()}
        alone = {name: w for name, w in weights.items() if not re.match(r"mtp\.|\w+\.layers\.", name)}
        for name, tensor in weights.items():
            if pattern := next((pattern for pattern in renames if re.match(pattern, name)), None):
                alone[re.sub(pattern, renames[pattern], name, count=1)] = tensor
        self.blocks = Blocks(transformers_model(write_head(scratch / "alone", config | changes, alone)).base_model)

        self.target = transformers_model(folder).requires_grad_(False)
        body, settings = self.target.base_model, self.target.config
        settings.rms_norm_eps = getattr(settings, "layer_norm_epsilon", None) or settings.rms_norm_eps
        norm = next(type(module) for name, module in body.layers[-1].named_modules() if name.endswith("norm"))
        self.has_streams = "e_proj" in input_names
        if self.has_streams:
            norm = type(body.hyper_connection_mixer.hc_norm)
            self.layer = MtpLayerHC(settings, lambda *_: self.blocks, norm, lambda *_, **__: torch.nn.Identity(), 0)
        else:
            self.layer = MtpLayer(settings, lambda *_: self.blocks, norm, 0, use_post_norm=False)
        assert not self.layer.requires_grad_(False).load_state_dict(inputs, strict=False).unexpected_keys
        (last,), result = outputs_of(body.layers[-1:], lambda: body(torch.tensor([IDS])))
        self.states = (last if self.has_streams else result.last_hidden_state)[0]

    def step(self, ids, states):
        embeddings = self.target.get_input_embeddings()(ids)
        row = self.layer(embeddings[None], states[None], None, None, None, None)[0, -1]
        return self.target.lm_head(row), self.blocks.last[0, -1] if self.has_streams else row


# ---- EAGLE-3 ----

LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3_ROPE |= {"original_max_position_embeddings": 32}
EAGLE_BLOCK = SMALL | {"model_type": "llama", "num_hidden_layers": 1, "vocab_size": VOCAB_SIZE, "head_dim": 32}
EAGLE_BLOCK |= {"rms_norm_eps": 1e-5, "rope_theta": 500.0, "tie_word_embeddings": False}
EAGLE_TAPS = "eagle_aux_hidden_state_layer_ids"
SPECFORGE = EAGLE_BLOCK | {"architectures": ["LlamaForCausalLMEagle3"], "draft_vocab_size": FEWER}
SPECULATORS = {"architectures": ["Eagle3Speculator"], "speculators_model_type": "eagle3", "draft_vocab_size": FEWER}
SPECULATORS |= {"norm_before_residual": True, "norm_before_fc": True, "target_hidden_size": 64, EAGLE_TAPS: [1, 2, 5]}
SPECULATORS |= {"transformer_layer_config": EAGLE_BLOCK | {"hidden_size": 96, "rope_scaling": LLAMA3_ROPE}}

# Each config, with the blocks whose outputs it reads in a target of six.
EAGLES = {
    "specforge": (SPECFORGE, [1, 2, 2]),
    "speculators": (SPECULATORS, [0, 1, 4]),
    "nested": (SPECFORGE | {"draft_vocab_size": VOCAB_SIZE, "eagle_config": {EAGLE_TAPS: [0, 3]}}, [0, 3]),
}


class Eagle3(Stepping):
    """transformers' parts of Llama, joined as in vLLM."""

    def __init__(self, model, folder, variant):
        self.config, taps = EAGLES[variant]
        settings = transformers.LlamaConfig(**self.config.get("transformer_layer_config", self.config))
        settings._attn_implementation = "eager"
        width, self.tokens = settings.hidden_size, self.config["draft_vocab_size"]

        def norm(size):
            return llama.LlamaRMSNorm(size, settings.rms_norm_eps)

        self.block, self.rotary = llama.LlamaDecoderLayer(settings, 0), llama.LlamaRotaryEmbedding(settings)
        self.block.hidden_norm = norm(width)
        for name in ("q_proj", "k_proj", "v_proj"):
            outputs = getattr(self.block.self_attn, name).out_features
            setattr(self.block.self_attn, name, torch.nn.Linear(2 * width, outputs, bias=False))
        parts = {"fc": torch.nn.Linear(64 * len(taps), width, bias=False), "norm": norm(width)}
        if self.tokens == FEWER:
            parts["lm_head"] = torch.nn.Linear(width, FEWER, bias=False)
        if variant == "speculators":
            parts |= {"layers": torch.nn.ModuleList([self.block]), "input_norm": norm(64 * len(taps))}
            parts["embed_tokens"] = torch.nn.Embedding(VOCAB_SIZE, width)
        else:
            parts["midlayer"] = self.block
        weights = randomise(torch.nn.ModuleDict(parts))
        self.folder = write_head(folder, self.config, weights | (TOKEN_MAP if self.tokens == FEWER else {}))

        target = Target(model, IDS)
        borrowed = {"embed_tokens": target.model.get_input_embeddings(), "lm_head": target.model.lm_head}
        self.parts = borrowed | {"input_norm": torch.nn.Identity()} | parts
        self.states = parts["fc"](self.parts["input_norm"](torch.cat([target.states[tap + 1] for tap in taps], 1)))

    def step(self, ids, states):
        block, normed = self.block, self.block.hidden_norm(states)
        pairs = torch.cat([block.input_layernorm(self.parts["embed_tokens"](ids)), normed], 1)[None]
        angles = self.rotary(pairs, torch.arange(len(ids))[None])
        mask = torch.full((len(ids), len(ids)), -torch.inf).triu(1)[None, None]
        rows = block.self_attn(pairs, position_embeddings=angles, attention_mask=mask)[0][0]
        rows = rows + (normed if self.config.get("norm_before_residual") else states)
        row = (rows + block.mlp(block.post_attention_layernorm(rows)))[-1]
        return self.parts["lm_head"](self.parts["norm"](row)), row


# ---- Gemma 4's assistant ----


class Assistant:
    """transformers' Gemma4AssistantForCausalLM, called as its candidate generator calls it."""

    def __init__(self, model, folder):
        text = read_config(model)
        text = text.get("text_config", text) | {"hidden_size": 32, "num_attention_heads": 2, "num_hidden_layers": 3}
        text |= {"layer_types": ["sliding_attention", "sliding_attention", "full_attention"], "num_kv_shared_layers": 3}
        text |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": 0, "use_double_wide_mlp": False}
        text = {name: value for name, value in text.items() if name != "architectures"}
        text |= {"final_logit_softcapping": None}
        config = {"architectures": ["Gemma4AssistantForCausalLM"], "model_type": "gemma4_assistant"}
        config |= {"backbone_hidden_size": 64, "use_ordered_embeddings": False, "tie_word_embeddings": True}
        config |= {"num_centroids": 1, "centroid_intermediate_top_k": 1, "text_config": text}
        settings = transformers.AutoConfig.from_pretrained(write_head(folder, config, {}))
        weights = randomise(transformers.Gemma4AssistantForCausalLM(settings))
        del weights["lm_head.weight"]
        for name in weights:
            if name.endswith("q_norm.weight"):
                weights[name] *= len(weights[name]) ** -0.5
        self.head = transformers.Gemma4AssistantForCausalLM.from_pretrained(
            write_head(folder, config, weights), dtype=torch.float32, attn_implementation="eager"
        ).requires_grad_(False)
        clusters = {"masked_embedding.token_ordering": np.arange(VOCAB_SIZE)}
        clusters["masked_embedding.centroids.weight"] = np.ones((1, 32), np.float32)
        self.folder = write_head(folder, config | {"use_ordered_embeddings": True}, weights | clusters)
        tiny_models.write_tokenizer(folder)

        self.window, self.target = text["sliding_window"], transformers_model(model).requires_grad_(False)
        asked = {"output_hidden_states": True, "return_shared_kv_states": True, "use_cache": False}
        self.seen = self.target(torch.tensor([IDS]), **asked)

    def draft(self, at, proposals):
        starts = {"full_attention": 0, "sliding_attention": at + 1 - self.window}
        caches = self.seen.shared_kv_states
        caches = {kind: tuple(part[:, :, start:at] for part in caches[kind]) for kind, start in starts.items()}
        state, logits = self.seen.hidden_states[-1][:, at - 1 : at], []
        for token in [IDS[at], *proposals[:-1]]:
            pair = torch.cat([self.target.get_input_embeddings()(torch.tensor([[token]])), state], -1)
            result = self.head(inputs_embeds=pair, position_ids=torch.tensor([[at]]), shared_kv_states=caches)
            state = result.last_hidden_state
            logits.append(result.logits[0, 0])
        return torch.stack(logits)


# ---- Heads that draft blocks ----


class MuseAssistant:
    """transformers' MuseGlimmerAssistantModel, which is a DFlash head."""

    def __init__(self, model, folder):
        self.config = SMALL | {"model_type": "muse_glimmer_assistant", "architectures": ["MuseGlimmerAssistantModel"]}
        self.config |= {"head_dim": 32, "rms_norm_eps": 1e-5, "block_size": 6, "mask_token_id": 9}
        self.config |= {"sliding_window": 4096, "layer_types": ["sliding_attention"] * 2, "target_layer_ids": [0, 2]}
        self.config |= {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}
        settings = transformers.AutoConfig.from_pretrained(write_head(folder, self.config, {}))
        self.head, self.target = transformers.MuseGlimmerAssistantModel(settings), Target(model, IDS)
        self.folder = write_head(folder, self.config, randomise(self.head))

    def draft(self, at, proposals):
        context = torch.cat([self.target.states[tap + 1][:at] for tap in self.config["target_layer_ids"]], 1)
        block = self.target.embeddings[[IDS[at]] + [self.config["mask_token_id"]] * (self.config["block_size"] - 1)]
        sees_all = {"sliding_attention": torch.zeros(1, 1, len(block), at + len(block))}
        rows = self.head(block[None], context[None], sees_all).last_hidden_state[0]
        return self.target.model.lm_head(rows[1 : 1 + len(proposals)])


class DSpark(DFlash):
    """`variant` is deepspec, whose first row guesses too; lfm2, which also rotates neighbours; or speculators."""

    def __init__(self, model, folder, variant):
        self.folder, is_nested = write_dflash(folder), variant == "speculators"
        self.tokens, self.first_row = (FEWER, 1) if is_nested else (VOCAB_SIZE, 0)
        shapes = {"markov_head.markov_w1.weight": (VOCAB_SIZE, 32), "markov_head.markov_w2.weight": (self.tokens, 32)}
        shapes |= {"confidence_head.proj.weight": (1, 96), "confidence_head.proj.bias": 1}
        if is_nested:
            shapes |= {"lm_head.weight": (FEWER, 64), "embed_tokens.weight": (VOCAB_SIZE, 64)}
        weights = load_file(folder / "model.safetensors") | random_tensors(shapes)
        weights["markov_head.markov_w1.weight"] *= 6
        write_weights(folder, weights)
        super().__init__(folder, Target(model, IDS))
        self.embeddings = self.weights.get("embed_tokens.weight", self.embeddings)

        block = read_config(folder)
        del block["architectures"]
        own = block.pop("dflash_config") | {"markov_rank": 32, "markov_head_type": "vanilla"}
        config = block | own | {"architectures": ["Qwen3DSparkModel"], "enable_confidence_head": True}
        if is_nested:
            own["aux_hidden_state_layer_ids"] = [tap + 1 for tap in own.pop("target_layer_ids")]
            config = own | {"architectures": ["DSparkSpeculator"], "speculators_model_type": "dspark"}
            config |= {"draft_vocab_size": FEWER, "transformer_layer_config": block}
        if variant == "lfm2":
            config["rope_is_neox_style"] = False
            for name, tensor in weights.items():
                if re.search(r"\.[qk]_(proj|norm)\.", name):
                    halves = tensor.reshape(-1, 2, block["head_dim"] // 2, *tensor.shape[1:])
                    weights[name] = halves.swapaxes(1, 2).reshape(tensor.shape).copy()
        write_head(folder, config, weights | (TOKEN_MAP if is_nested else {}))

    def draft(self, at, proposals):
        """The block's logits, and then the Markov head's biases."""
        rows = self.block_rows(at)[self.first_row :][: len(proposals)]
        logits = self.linear("lm_head", rows) if self.tokens == FEWER else self.target.model.lm_head(rows)
        before = self.weights["markov_head.markov_w1.weight"][[IDS[at], *proposals[:-1]]]
        return torch.cat([logits, self.linear("markov_head.markov_w2", before)])
