"""Writes small draft heads with random weights, in the published layouts, for the models of tiny_models."""

import json
import re

import gguf
import numpy as np
import tiny_models
from model_tools import convert, rewrite_gguf
from safetensors.numpy import load_file
from tiny_models import VOCAB_SIZE, Weights, write_json, write_weights

DFLASH2 = {"conv_kernel_size": 2, "conv_group_size": 16, "selector_rank": 32, "selector_top_k": 16}
GGUF_NAMES = {
    r"^layers\.": "blk.",
    r"^hidden_norm": "enc.output_norm",
    r"^norm": "output_norm",
    r"input_layernorm": "attn_norm",
    r"post_attention_layernorm": "ffn_norm",
    r"self_attn\.o_proj": "attn_output",
    r"self_attn\.(\w)_proj": r"attn_\1",
    r"self_attn\.(\w)_norm": r"attn_\1_norm",
    r"mlp\.(\w+)_proj": r"ffn_\1",
    r"attention_conv\.": "attn_conv_",
    r"mlp_conv\.": "ffn_conv_",
    r"base_kernel": "base",
    r"kernel_projection": "proj",
    r"candidate_selector\.hidden_projection": "selector_hidden",
    r"candidate_selector\.(\w+)_codebook": r"selector_\1.weight",
}
MTP_GGUF_NAMES = {
    "fc": "eh_proj",
    "pre_fc_norm_embedding": "enorm",
    "pre_fc_norm_hidden": "hnorm",
    "norm": "shared_head_norm",
}


def read_config(folder):
    return json.loads((folder / "config.json").read_text())


def write_dflash(folder, seed=1, own=None, **changes):
    """For a target of four layers. `own` amends dflash_config, and other keywords the rest of config.json."""
    own = {"block_size": 6, "mask_token_id": VOCAB_SIZE - 1, "target_layer_ids": [2, 0]} | (own or {})
    config = tiny_models.make_config("qwen3", rope_theta=5000.0, num_target_layers=4, dflash_config=own) | changes
    config["architectures"] = ["DFlash2DraftModel" if "selector_rank" in own else "DFlashDraftModel"]
    width, weights = config["hidden_size"], Weights(seed)
    tiny_models.add_llama_layers(weights, config)
    weights.linear("fc", width, len(own["target_layer_ids"]) * width)
    weights.norm("hidden_norm", width)
    if "selector_rank" in own:
        taps, rank = own["conv_kernel_size"], own["selector_rank"]
        for layer in range(config["num_hidden_layers"]):
            for name in (f"layers.{layer}.attention_conv", f"layers.{layer}.mlp_conv"):
                weights.add(f"{name}.base_kernel", (2, taps, width), 0.3, mean=0.3)
                weights.add(
                    f"{name}.kernel_projection.weight", (2 * taps * width // own["conv_group_size"], width), 0.04
                )
        weights.linear("candidate_selector.hidden_projection", rank, width)
        for name in ("predecessor", "successor"):
            weights.add(f"candidate_selector.{name}_codebook", (config["vocab_size"], rank), 0.4)
    folder.mkdir(exist_ok=True)
    write_json(folder / "config.json", config)
    write_weights(folder, {name.removeprefix("model."): tensor for name, tensor in weights.items()})
    return folder


def write_dflash_gguf(folder, output, quantize=False):
    """As llama.cpp's converter does."""
    config = read_config(folder)
    own, writer = config["dflash_config"], gguf.GGUFWriter(output, "dflash")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_token_list([str(token) for token in range(config["vocab_size"])])
    writer.add_mask_token_id(own["mask_token_id"])
    writer.add_array("dflash.target_layers", [layer + 1 for layer in own["target_layer_ids"]])
    for name in own.keys() & {"block_size", *DFLASH2}:
        writer.add_uint32(f"dflash.{name}", own[name])
    scales = {"output_multiplier": "logit_scale", "input_embedding_scale": "embedding_scale"}
    for name in own.keys() & {"final_logit_softcapping", *scales}:
        writer.add_float32(f"dflash.{scales.get(name, name)}", own[name])
    if "is_causal" in config:
        writer.add_causal_attention(config["is_causal"])
    if "sliding_window" in config:
        writer.add_sliding_window(config["sliding_window"])
        writer.add_sliding_window_pattern([kind == "sliding_attention" for kind in config["layer_types"]])
    for name, tensor in load_file(folder / "model.safetensors").items():
        for pattern, replacement in GGUF_NAMES.items():
            name = re.sub(pattern, replacement, name)
        kind = gguf.GGMLQuantizationType.Q8_0 if quantize and tensor.ndim == 2 else None
        writer.add_tensor(name, gguf.quantize(tensor, kind) if kind else tensor, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output


def write_model_with_mtp(folder, architecture):
    config = read_config(tiny_models.write_model(folder, architecture))
    width, head = config["hidden_size"], Weights(2)
    tiny_models.add_llama_layers(head, config | {"num_hidden_layers": 1, "layer_types": ["full_attention"]})
    head.linear("model.fc", width, 2 * width)
    for name in ("embedding", "hidden"):
        tiny_models.add_norm(head, config, f"model.pre_fc_norm_{name}", width)
    head = {name.replace("model.", "mtp.", 1): tensor for name, tensor in head.items()}
    write_weights(folder, load_file(folder / "model.safetensors") | head)
    return folder


def write_gguf_with_mtp(folder, scratch):
    """The head is one more block. Its layer's tensors come from converting a model that has it as its last layer."""
    weights, layers = load_file(folder / "model.safetensors"), read_config(folder)["num_hidden_layers"]
    donor = tiny_models.write_model(scratch / "donor", read_config(folder)["model_type"])
    write_weights(donor, weights | {re.sub(r"^mtp\.layers\.0", f"model.layers.{layers - 1}", name): tensor
                                    for name, tensor in weights.items() if name.startswith("mtp.layers.")})  # fmt: skip
    reader = gguf.GGUFReader(convert(donor, scratch / "donor.gguf", "--quant", "f32"))
    last, block = f"blk.{layers - 1}.", f"blk.{layers}."
    tensors = {t.name.replace(last, block): t.data for t in reader.tensors if t.name.startswith(last)}
    for name, in_gguf in MTP_GGUF_NAMES.items():
        tensors[f"{block}nextn.{in_gguf}.weight"] = weights[f"mtp.{name}.weight"] + np.float32(name != "fc")
    name = reader.fields["general.architecture"].contents()
    keys = {f"{name}.block_count": layers + 1, f"{name}.nextn_predict_layers": 1}
    bare = convert(folder, scratch / "bare.gguf", "--quant", "f32", "--no-mtp")
    return rewrite_gguf(bare, scratch / "mtp.gguf", keys, tensors)
