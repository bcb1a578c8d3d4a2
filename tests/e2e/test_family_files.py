"""The forms in which Gemma 3, expert and hybrid models are published, and what is refused of them."""

import gguf
import numpy as np
import pytest
import tiny_models
from harness import paceline, run
from model_tools import (
    ROUNDING_NOISE,
    TOLERANCE,
    convert,
    inspect,
    llama_cpp_logits,
    logits,
    relative_error,
    rewrite_gguf,
    transformers_logits,
)
from tiny_models import edit_json, make_config, make_weights, write_json, write_model, write_weights

QWEN_VISION = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 64}
GEMMA_VISION = {"num_hidden_layers": 1, "hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
MULTIMODAL = {
    "gemma3": {"vision_config": GEMMA_VISION | {"image_size": 32}, "mm_tokens_per_image": 4},
    "qwen3_5": {"vision_config": QWEN_VISION},
    "qwen3_5_moe": {"vision_config": QWEN_VISION},
}


def exact_logits(folder, scratch):
    return logits(folder, scratch, "--quant", "f32")


@pytest.mark.parametrize("model_type", MULTIMODAL)
@pytest.mark.parametrize("original_format", [True, False])
def test_the_text_part_of_what_transformers_saves_is_read(tmp_path, model_type, original_format):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

    text_folder = write_model(tmp_path / "text", f"{model_type}_text")
    text = AutoModelForCausalLM.from_pretrained(text_folder)
    config = AutoConfig.for_model(model_type, text_config=text.config.to_dict(), **MULTIMODAL[model_type])
    whole = AutoModelForImageTextToText.from_config(config)
    whole.model.language_model.load_state_dict(text.model.state_dict())
    whole.lm_head.load_state_dict(text.lm_head.state_dict())
    whole.save_pretrained(tmp_path / "whole", save_original_format=original_format)
    tiny_models.write_tokenizer(tmp_path / "whole")
    assert exact_logits(tmp_path / "whole", tmp_path).tobytes() == exact_logits(text_folder, tmp_path).tobytes()
    assert inspect(tmp_path / "whole")["end_tokens"] == [tiny_models.IM_END]


@pytest.mark.parametrize("architecture", tiny_models.ARCHITECTURES)
def test_no_member_that_transformers_writes_by_default_is_refused(tmp_path, architecture):
    from transformers import AutoConfig

    wanted = inspect(write_model(tmp_path, architecture))["parameters"]
    AutoConfig.from_pretrained(tmp_path).to_json_file(tmp_path / "config.json", use_diff=False)
    assert inspect(tmp_path)["parameters"] == wanted


def test_a_published_gemma_config_leaves_most_to_defaults(tmp_path):
    """As that of gemma-3-4b-it, whose text_config has these members and no others."""
    stated = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 6, "sliding_window": 12}
    stated |= {"model_type": "gemma3_text", "rope_scaling": {"factor": 8.0, "rope_type": "linear"}}
    implied = {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256}
    stated["vocab_size"] = tiny_models.VOCAB_SIZE  # but for this one, whose default is too large for a test
    folder = write_model(tmp_path / "model", "gemma3_text", **stated, **implied)
    write_json(folder / "config.json", stated)
    wanted = transformers_logits(folder)
    write_json(folder / "config.json", {"model_type": "gemma3", "text_config": stated})
    assert relative_error(exact_logits(folder, tmp_path), wanted) < TOLERANCE


def test_gemma_of_62_layers_scales_its_queries_as_llama_cpp_assumes(tmp_path, llama_cpp):
    folder = write_model(tmp_path / "model", "gemma3_text", num_hidden_layers=62, query_pre_attn_scalar=16)
    file = convert(folder, tmp_path / "model.gguf", "--quant", "f32")
    assert "gemma3.attention.scale" not in gguf.GGUFReader(file).fields
    ids, wanted = llama_cpp_logits(llama_cpp, file, tmp_path)
    assert relative_error(logits(file, tmp_path, ids=ids), wanted) < 4 * TOLERANCE
    assert logits(file, tmp_path).tobytes() == exact_logits(folder, tmp_path).tobytes()


def tensors_of(file):
    return {tensor.name: np.array(tensor.data) for tensor in gguf.GGUFReader(file).tensors}


def test_a_gguf_may_hold_each_experts_gate_and_up_together(tmp_path, llama_cpp):
    file = convert(write_model(tmp_path / "model", "qwen3_5_moe_text"), tmp_path / "apart.gguf", "--quant", "f32")
    stored, changes = tensors_of(file), {}
    for layer in range(4):
        gate, up, both = (f"blk.{layer}.ffn_{name}_exps.weight" for name in ("gate", "up", "gate_up"))
        changes |= {gate: None, up: None, both: np.concatenate([stored[gate], stored[up]], axis=1)}
    fused = rewrite_gguf(file, tmp_path / "fused.gguf", tensors=changes)
    assert logits(fused, tmp_path).tobytes() == logits(file, tmp_path).tobytes()
    ids, wanted = llama_cpp_logits(llama_cpp, fused, tmp_path)
    assert relative_error(logits(fused, tmp_path, ids=ids), wanted) < TOLERANCE


def test_half_of_a_head_for_further_tokens_is_passed_over(tmp_path):
    folder = write_model(tmp_path / "model", "qwen3_5_text")
    wanted = exact_logits(folder, tmp_path).tobytes()
    projection = np.ones((64, 128), np.float32)
    write_weights(folder, make_weights(make_config("qwen3_5_text")) | {"mtp.fc.weight": projection})
    file = convert(folder, tmp_path / "model.gguf", "--quant", "f32")
    head = {name.replace("blk.3.", "blk.4."): data for name, data in tensors_of(file).items() if "blk.3." in name}
    head["blk.4.nextn.eh_proj.weight"] = projection
    keys = {"qwen35.block_count": 5, "qwen35.nextn_predict_layers": 1}
    with_head = rewrite_gguf(file, tmp_path / "head.gguf", keys, head)
    assert "left out" in paceline("convert", "-m", with_head, "-o", tmp_path / "again.gguf").stderr
    assert gguf.GGUFReader(tmp_path / "again.gguf").fields["qwen35.block_count"].contents() == 4
    for model in (file, with_head, tmp_path / "again.gguf"):
        assert logits(model, tmp_path).tobytes() == wanted


@pytest.mark.parametrize("architecture", ["gemma3_text", "qwen3_moe", "qwen3_5_text", "qwen3_5_moe_text"])
def test_files_from_llama_quantize(tmp_path, llama_cpp, architecture):
    """Every expert is used, since rounding would otherwise change which ones are."""
    wide = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2, "linear_num_value_heads": 8}
    wide |= {"sliding_window_pattern": 2, "full_attention_interval": 2, "head_dim": 64}
    if architecture == "gemma3_text":
        wide["query_pre_attn_scalar"] = 64
    if "moe" in architecture:
        wide |= {"num_experts": 3, "moe_intermediate_size": 256, "shared_expert_intermediate_size": 256}
    source = convert(write_model(tmp_path / "model", architecture, **wide), tmp_path / "f32.gguf", "--quant", "f32")
    file = tmp_path / "quantized.gguf"
    run(llama_cpp / "llama-quantize", source, file, "Q4_K_M", 1)
    assert inspect(file)["weight_type"] == "q4_k"
    ids, theirs = llama_cpp_logits(llama_cpp, file, tmp_path)
    exact = logits(rewrite_gguf(file, tmp_path / "decoded.gguf", dequantize=True), tmp_path, ids=ids)
    assert relative_error(logits(file, tmp_path, ids=ids), exact) < 2 * ROUNDING_NOISE
    assert relative_error(theirs, exact) < 2 * ROUNDING_NOISE


def test_inspect_counts_experts_and_state(tmp_path):
    folder = write_model(tmp_path, "qwen3_5_moe_text")
    report = inspect(folder, "--kv-type", "f16")
    assert (report["experts"], report["experts_used"], report["recurrent_layers"]) == (8, 3, 3)
    assert report["parameters"] == sum(tensor.size for tensor in make_weights(make_config("qwen3_5_moe_text")).values())
    assert report["memory"]["kv_bytes_per_token"] == 2 * 2 * 32 * 2  # of one layer
    assert "8 of width 32, 3 for each token, and a shared one of 64" in paceline("inspect", "-m", folder).stdout


@pytest.mark.parametrize(
    ("architecture", "changes", "words"),
    [
        ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3_text", {"hidden_activation": "silu"}, "activation silu"),
        ("gemma3_text", {"rope_parameters": {"sliding_attention": {"rope_type": "yarn"}}}, "sliding attention"),
        ("gemma3_text", {"model_type": "gemma3"}, "text_config is missing"),
        ("gemma3_text", {"model_type": "gemma3n"}, "gemma3n is not supported"),
        ("qwen3_moe", {"mlp_only_layers": [-1]}, "mlp_only_layers"),
        ("qwen3_moe", {"mlp_layer_types": ["sparse"]}, "mlp_layer_types"),
        ("qwen3_moe", {"moe_layer_freq": 2}, "moe_layer_freq"),
        ("qwen3_moe", {"scoring_func": "sigmoid"}, "scoring_func"),
        ("qwen3_moe", {"num_experts_per_tok": 9}, "9 of 8 experts"),
        ("qwen3_moe", {"moe_intermediate_size": 48}, "multiples of 32"),
        ("qwen3_moe", {"moe_intermediate_size": 64}, "experts.0.gate_proj.weight has the shape [32, 64]"),
        ("qwen3_5_moe_text", {"moe_intermediate_size": 64}, "gate_up_proj has the shape [8, 64, 64]"),
        ("qwen3_5_moe_text", {"model_type": "qwen3_next", "mlp_only_layers": [1]}, "mlp_only_layers"),
        ("qwen3_5_moe_text", {"model_type": "qwen3_next"}, "linear_attn.in_proj_ba.weight is missing"),
        ("qwen3_5_text", {"linear_num_key_heads": 4}, "6 value heads cannot share 4"),
        ("qwen3_5_text", {"linear_value_head_dim": 64}, "linear_value_head_dim"),
        ("qwen3_5_text", {"linear_conv_kernel_dim": 9}, "linear_conv_kernel_dim"),
        ("qwen3_5_text", {"full_attention_interval": 5}, "both full and linear"),
        ("qwen3_5_text", {"partial_rotary_factor": 0.1}, "cannot rotate"),
    ],
)
def test_what_cannot_be_run_is_named(tmp_path, architecture, changes, words):
    edit_json(write_model(tmp_path, architecture) / "config.json", **changes)
    assert words in paceline("inspect", "-m", tmp_path, expect=1).stderr


def test_a_missing_expert_is_named(tmp_path):
    weights = make_weights(make_config("qwen3_moe"))
    name = "model.layers.1.mlp.experts.5.up_proj.weight"
    del weights[name]
    write_weights(write_model(tmp_path, "qwen3_moe"), weights)
    assert f"{name} is missing" in paceline("inspect", "-m", tmp_path, expect=1).stderr


def test_convert_says_what_a_gguf_or_llama_cpp_cannot_follow(tmp_path):
    def attempt(architecture, expect, **changes):
        folder = write_model(tmp_path / architecture, architecture, **changes)
        return paceline("convert", "-m", folder, "-o", tmp_path / "model.gguf", expect=expect).stderr

    irregular = ["full_attention"] + ["linear_attention"] * 3
    assert "order of layer types" in attempt("qwen3_5_text", 1, layer_types=irregular)
    assert "ignores this model's norm_topk_prob" in attempt("qwen3_moe", 0, norm_topk_prob=False)
    assert "ignores this model's query_pre_attn_scalar" in attempt("gemma3_text", 0, query_pre_attn_scalar=50)
    assert "ignores" not in attempt("gemma3_text", 0)
