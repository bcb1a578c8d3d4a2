"""Writes small Hugging Face folders with random weights, without importing torch.

    folder = write_model(tmp_path / "model", "qwen3", num_hidden_layers=1)

The tokenizer is byte-level BPE. Ids 0 to 255 are the bytes; then come a few merges and the added tokens.
"""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

ARCHITECTURES = {
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "qwen2": "Qwen2ForCausalLM",
    "qwen3": "Qwen3ForCausalLM",
    "gpt2": "GPT2LMHeadModel",
    "gemma3_text": "Gemma3ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "qwen3_5_text": "Qwen3_5ForCausalLM",
    "qwen3_5_moe_text": "Qwen3_5MoeForCausalLM",
}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
HYBRID = {"head_dim": 32, "num_hidden_layers": 4, "partial_rotary_factor": 0.25, "linear_conv_kernel_dim": 4}
HYBRID |= {"linear_num_key_heads": 2, "linear_num_value_heads": 6}
HYBRID |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32}
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "num_hidden_layers": 7, "sliding_window": 12, "rope_theta": 1e6}
OWN_SETTINGS = {
    "mistral": {"sliding_window": 24},
    "qwen3": {"head_dim": 32},
    "gemma3_text": GEMMA | {"hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": True},
    "qwen3_moe": EXPERTS | {"head_dim": 32, "norm_topk_prob": True},
    "qwen3_5_text": HYBRID,
    "qwen3_5_moe_text": HYBRID | EXPERTS | {"shared_expert_intermediate_size": 64},
}
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
MERGES = ["Ġ t", "h e", "Ġt he", "i n", "e r", "Ġ a", "o n", "r e", "a t", "e n", "o r", "Ġ s"]
CONTROL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
ADDED_TOKENS = [*CONTROL_TOKENS, "<think>", "</think>"]
END_OF_TEXT, IM_START, IM_END, THINK, END_THINK = (256 + len(MERGES) + i for i in range(len(ADDED_TOKENS)))
VOCAB_SIZE = 256 + len(MERGES) + len(ADDED_TOKENS)


def write_json(path, value):
    Path(path).write_text(json.dumps(value, ensure_ascii=False, indent=1), encoding="utf-8")


def edit_json(path, **changes):
    """Sets members of a JSON file, and removes those given as None."""
    value = json.loads(Path(path).read_text(encoding="utf-8")) | changes
    write_json(path, {key: member for key, member in value.items() if key not in changes or member is not None})


def byte_characters():
    """GPT-2's printable stand-in for each byte."""
    printable = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


def write_tokenizer(folder, chat_template=CHAT_TEMPLATE):
    tokens = byte_characters() + [merge.replace(" ", "") for merge in MERGES]
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": len(tokens) + i, "content": token, "special": token in CONTROL_TOKENS, **flags}
        for i, token in enumerate(ADDED_TOKENS)
    ]
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}
    model = {"type": "BPE", "vocab": {token: i for i, token in enumerate(tokens)}, "merges": MERGES}
    parts = {"normalizer": None, "pre_tokenizer": byte_level, "post_processor": byte_level, "decoder": byte_level}
    write_json(folder / "tokenizer.json", {"version": "1.0", "added_tokens": added, **parts, "model": model})
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "bos_token": None}
    write_json(folder / "tokenizer_config.json", settings | ({"chat_template": chat_template} if chat_template else {}))


def make_config(architecture, **changes):
    config = {"architectures": [ARCHITECTURES[architecture]], "model_type": architecture, "vocab_size": VOCAB_SIZE}
    config |= {"bos_token_id": END_OF_TEXT, "eos_token_id": IM_END}
    if architecture == "gpt2":
        config |= {"n_embd": 64, "n_head": 4, "n_layer": 2, "n_positions": 512, "layer_norm_epsilon": 1e-5}
        return config | {"activation_function": "gelu_new", "tie_word_embeddings": True} | changes
    config |= {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "max_position_embeddings": 4096}
    config |= {"num_attention_heads": 4, "num_key_value_heads": 2, "hidden_act": "silu", "rms_norm_eps": 1e-5}
    config |= {"rope_theta": 10000.0, "tie_word_embeddings": False}
    return config | OWN_SETTINGS.get(architecture, {}) | changes


class Weights(dict):
    """Random tensors, at sizes where attention is uneven, logits vary, and every bias and norm matters."""

    def __init__(self, seed):
        super().__init__()
        self.random = np.random.default_rng(seed)

    def add(self, name, shape, deviation, mean=0.0):
        self[name] = (self.random.standard_normal(shape) * deviation + mean).astype(np.float32)

    def linear(self, name, outputs, inputs, bias=False, transposed=False):
        self.add(f"{name}.weight", (inputs, outputs) if transposed else (outputs, inputs), inputs**-0.5)
        if bias:
            self.add(f"{name}.bias", outputs, 0.3)

    def norm(self, name, width, bias=False, mean=1.0):
        self.add(f"{name}.weight", width, 0.2, mean)
        if bias:
            self.add(f"{name}.bias", width, 0.2)


def add_gpt2_layers(weights, config):
    width = config["n_embd"]
    inner = config.get("n_inner") or 4 * width
    weights.add("transformer.wpe.weight", (config["n_positions"], width), 0.2)
    shapes = {"attn.c_attn": (3 * width, width), "attn.c_proj": (width, width)}
    shapes |= {"mlp.c_fc": (inner, width), "mlp.c_proj": (width, inner)}
    for layer in range(config["n_layer"]):
        for name in ("ln_1", "ln_2"):
            weights.norm(f"transformer.h.{layer}.{name}", width, bias=True)
        for name, shape in shapes.items():
            weights.linear(f"transformer.h.{layer}.{name}", *shape, bias=True, transposed=True)
    weights.norm("transformer.ln_f", width, bias=True)


def is_hybrid(config):
    return config["model_type"].startswith("qwen3_5")


def add_norm(weights, config, name, width):
    """Some families hold a norm's weight less 1."""
    weights.norm(name, width, mean=0.0 if is_hybrid(config) or config["model_type"] == "gemma3_text" else 1.0)


def add_attention(weights, config, prefix):
    width, heads = config["hidden_size"], config["num_attention_heads"]
    head_dim = config.get("head_dim") or width // heads
    q_width, kv_width = heads * head_dim, config["num_key_value_heads"] * head_dim
    attention_bias = config.get("attention_bias", False)
    for name, rows in {"q": q_width * (2 if is_hybrid(config) else 1), "k": kv_width, "v": kv_width}.items():
        weights.linear(f"{prefix}.{name}_proj", rows, width, attention_bias or config["model_type"] == "qwen2")
    weights.linear(f"{prefix}.o_proj", width, q_width, attention_bias)
    for name in ("q_norm", "k_norm") if config["model_type"].startswith(("qwen3", "gemma3")) else ():
        add_norm(weights, config, f"{prefix}.{name}", head_dim)


def add_delta_net(weights, config, prefix):
    """Its heads forget at rates from a few tokens to hundreds."""
    width, heads, head_dim = config["hidden_size"], config["linear_num_value_heads"], config["linear_value_head_dim"]
    channels = (2 * config["linear_num_key_heads"] + heads) * head_dim
    for name, rows in {"qkv": channels, "z": heads * head_dim, "a": heads, "b": heads}.items():
        weights.linear(f"{prefix}.in_proj_{name}", rows, width)
    weights.add(f"{prefix}.conv1d.weight", (channels, 1, config["linear_conv_kernel_dim"]), 0.5)
    weights.add(f"{prefix}.A_log", heads, 1.5, mean=-2.0)
    weights.add(f"{prefix}.dt_bias", heads, 1.0)
    weights.norm(f"{prefix}.norm", head_dim)
    weights.linear(f"{prefix}.out_proj", width, heads * head_dim)


def add_mlp(weights, config, prefix, inner):
    width = config["hidden_size"]
    for name, shape in {"gate": (inner, width), "up": (inner, width), "down": (width, inner)}.items():
        weights.linear(f"{prefix}.{name}_proj", *shape, config.get("mlp_bias", False))


def add_experts(weights, config, prefix):
    """As published: Qwen3 holds each expert apart, and Qwen3.5 stacks them."""
    width, count, inner = config["hidden_size"], config["num_experts"], config["moe_intermediate_size"]
    weights.add(f"{prefix}.gate.weight", (count, width), 3 * width**-0.5)
    if not is_hybrid(config):
        for expert in range(count):
            add_mlp(weights, config, f"{prefix}.experts.{expert}", inner)
        return
    weights.add(f"{prefix}.experts.gate_up_proj", (count, 2 * inner, width), width**-0.5)
    weights.add(f"{prefix}.experts.down_proj", (count, width, inner), inner**-0.5)
    add_mlp(weights, config, f"{prefix}.shared_expert", config["shared_expert_intermediate_size"])
    weights.linear(f"{prefix}.shared_expert_gate", 1, width)


def is_recurrent(config, layer):
    if "layer_types" in config:
        return config["layer_types"][layer] == "linear_attention"
    return is_hybrid(config) and (layer + 1) % config.get("full_attention_interval", 4) != 0


def add_llama_layers(weights, config):
    width = config["hidden_size"]
    norms = ["input", "post_attention"]
    norms += ["pre_feedforward", "post_feedforward"] if config["model_type"] == "gemma3_text" else []
    for layer in range(config["num_hidden_layers"]):
        prefix = f"model.layers.{layer}"
        for name in norms:
            add_norm(weights, config, f"{prefix}.{name}_layernorm", width)
        if is_recurrent(config, layer):
            add_delta_net(weights, config, f"{prefix}.linear_attn")
        else:
            add_attention(weights, config, f"{prefix}.self_attn")
        if "num_experts" in config:
            add_experts(weights, config, f"{prefix}.mlp")
        else:
            add_mlp(weights, config, f"{prefix}.mlp", config["intermediate_size"])
    add_norm(weights, config, "model.norm", width)


def make_weights(config, seed=0):
    weights = Weights(seed)
    is_gpt2 = config["model_type"] == "gpt2"
    width = config["n_embd" if is_gpt2 else "hidden_size"]
    table = (config["vocab_size"], width), 2 * width**-0.5
    weights.add("transformer.wte.weight" if is_gpt2 else "model.embed_tokens.weight", *table)
    (add_gpt2_layers if is_gpt2 else add_llama_layers)(weights, config)
    if not config["tie_word_embeddings"]:
        weights.add("lm_head.weight", *table)
    return dict(weights)


def write_weights(folder, weights, shards=1):
    if shards == 1:
        save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
        return
    weight_map = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(weights)}
    for file in set(weight_map.values()):
        part = {name: tensor for name, tensor in weights.items() if weight_map[name] == file}
        save_file(part, folder / file, metadata={"format": "pt"})
    write_json(folder / "model.safetensors.index.json", {"metadata": {}, "weight_map": weight_map})


def write_model(folder, architecture="llama", *, seed=0, shards=1, chat_template=CHAT_TEMPLATE, **config_changes):
    """Writes a model and returns its folder. Other keywords replace or add members of config.json."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    config = make_config(architecture, **config_changes)
    write_json(folder / "config.json", config)
    write_tokenizer(folder, chat_template)
    write_weights(folder, make_weights(config, seed), shards)
    return folder
