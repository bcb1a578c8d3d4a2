"""Mistral 3, Qwen3-VL, Laguna and Muse Glimmer: their files as Ollama writes them, and settings that are refused."""

import json

import gguf
import numpy as np
import pytest
from families import all_variants, with_tokens, write_variant
from harness import failure
from model_tools import (
    TOLERANCE,
    convert,
    inspect,
    llama_cpp_logits,
    logits,
    relative_error,
    rewrite_gguf,
    skip_unless_known,
)
from serving import HELLO
from template_oracle import call_form, ours
from test_formats import published
from test_ollama_files import PICTURES, assert_same_model
from test_serve_tools import OFFER

VARIANTS = all_variants()


def converted(name, scratch):
    return convert(write_variant(scratch / "model", VARIANTS[name]), scratch / "plain.gguf", "--quant", "f32")


def as_ollama(plain, architecture, keys, tensors):
    keys = {f"{architecture}.{key}": value for key, value in keys.items()} | {"tokenizer.chat_template": None}
    return rewrite_gguf(plain, plain.with_name("sha256-0123"), keys, tensors)


def assert_same_prompts(template, reference, form):
    call = {"id": "call00001", "type": "function", "function": {"name": "weather", "arguments": '{"a": "b", "n": [1]}'}}
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    messages += [{"role": "assistant", "content": "Wait.", "tool_calls": [call]}]
    messages += [{"role": "tool", "tool_call_id": call["id"], "content": "Mild"}]
    messages += [{"role": "assistant", "content": "It is mild.", "reasoning_content": "Say so."}, *HELLO]
    chats = [{"messages": messages[:2]}, {"messages": messages, "tools": OFFER}]
    chats += [chats[1] | {"chat_template_kwargs": {"enable_thinking": thinks}} for thinks in (True, False)]
    tokens = {"bos": "〈|EOS|〉", "eos": "</s>"}
    got, wanted = (ours([tokens | {"template": t, "chat": chat} for chat in chats]) for t in (template, reference))
    assert [prompt["text"] for prompt in got] == [prompt["text"] for prompt in wanted]
    assert call_form(template) == form


def test_ollama_s_ministral(tmp_path):
    plain = converted("mistral3-text", tmp_path)
    keys = {f"rope.scaling.{key}": None for key in ("attn_factor", "yarn_beta_fast", "yarn_beta_slow")}
    keys |= {"rope.scaling.beta_fast": 2.0, "rope.scaling.beta_slow": 0.25, "rope.scaling.mscale": 1.0}
    keys |= {"rope.scaling.mscale_all_dim": 0.5, "attention.temperature_scale": None, "rope.scaling_beta": 0.1}
    keys |= {"vision.block_count": 1, "image_token_index": 10, "spatial_merge_size": 2, "mm.projector_bias": False}
    blob = as_ollama(plain, "mistral3", keys, PICTURES)
    assert relative_error(logits(blob, tmp_path), logits(plain, tmp_path)) < TOLERANCE
    assert_same_prompts(
        inspect(blob)["chat_template"], published("mistralai-Ministral-3-14B-Reasoning-2512"), "mistral"
    )


def test_ollama_s_mistral_small_has_empty_rope_settings(tmp_path):
    plain = converted("mistral3-small", tmp_path)
    keys = {"rope.scaling.type": "default", "rope.scaling.factor": 0.0, "rope.scaling.yarn_beta_fast": 0.0}
    assert_same_model(plain, as_ollama(plain, "mistral3", keys | {"vision.block_count": 1}, PICTURES), tmp_path)


def test_ollama_s_qwen3_vl_does_not_state_the_experts_width(tmp_path):
    plain = converted("qwen3_vl_moe", tmp_path)
    keys = dict.fromkeys(["expert_feed_forward_length", "rope.dimension_sections", "rope.dimension_count"])
    keys |= {"norm_top_k_prob": True, "rope.mrope_section": [6, 5, 5], "vision.deepstack_visual_indexes": [0]}
    assert_same_model(plain, as_ollama(plain, "qwen3vlmoe", keys, PICTURES), tmp_path)


def test_ollama_s_laguna(tmp_path):
    plain = converted("laguna-own-gain", tmp_path)
    tensors = {}
    for tensor in gguf.GGUFReader(plain).tensors:
        if "attn_gate" in tensor.name:
            tensors |= {tensor.name: None, tensor.name.replace("attn_gate", "attn_g"): np.array(tensor.data)}
    keys = dict.fromkeys(["rope.freq_base_swa", "rope.dimension_count_swa", "rope.scaling.yarn_beta_fast"])
    keys |= {"rope.scaling.beta_fast": 4.0, "rope.scaling.attn_factor": 1.0, "rope.partial_rotary_factor": 0.5}
    keys |= {"rope.swa.freq_base": 100.0, "rope.swa.dimension_count": 24, "rope.swa.partial_rotary_factor": 0.75}
    keys |= {"rope.swa.scaling.type": "default", "rope.swa.scaling.factor": 1.0, "attention.gating_type": 1}
    keys |= {"attention.layer_types": [1, 0, 1], "attention.qk_norm": True, "attention.sink_enabled": False}
    keys |= {"expert_shared_count": 1, "decoder_sparse_step": 1, "dense_layers": [0]}
    blob = as_ollama(plain, "laguna", keys, tensors)
    assert_same_model(plain, blob, tmp_path)
    template = inspect(blob)["chat_template"]
    assert_same_prompts(template, published("poolside-Laguna-XS-2.1"), "glm")
    assert_same_prompts(
        template.replace("compact = false", "compact = true"), published("poolside-Laguna-S-2.1"), "glm"
    )
    assert "sink_enabled" in failure(
        "inspect", "-m", as_ollama(plain, "laguna", keys | {"attention.sink_enabled": True}, tensors)
    )


def test_muse_s_head_norms_are_interleaved_with_the_heads(tmp_path, llama_cpp):
    weights = {f"blk.0.attn_{part}_norm.weight": np.linspace(0.2, 2, 32, dtype=np.float32) for part in "qk"}
    tuned = rewrite_gguf(converted("muse_glimmer", tmp_path), tmp_path / "tuned.gguf", tensors=weights)
    skip_unless_known(llama_cpp, tuned)
    ids, wanted = llama_cpp_logits(llama_cpp, tuned, tmp_path)
    assert relative_error(logits(tuned, tmp_path, ids=ids), wanted) < TOLERANCE


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("mistral3", {"model_type": "mistral4"}, "mistral4 is not supported"),
        ("mistral3", {"model_type": "mistral"}, "llama_4_scaling_beta"),
        ("mistral3", {"rope_parameters": None}, "rope_parameters is missing"),
        ("laguna", {"gating": False}, "gating is not supported"),
        ("laguna", {"gating_types": ["per_head", "per_element", "per_head"]}, "gating_types"),
        ("laguna", {"num_attention_heads_per_layer": [4, 6]}, "num_attention_heads_per_layer"),
        ("laguna", {"num_attention_heads_per_layer": [4, 6, 5]}, "5 heads cannot share"),
        ("laguna", {"moe_router_logit_softcapping": 5.0}, "moe_router_logit_softcapping"),
        ("laguna", {"moe_apply_router_weight_on_input": True}, "moe_apply_router_weight_on_input"),
        ("laguna", {"swa_attention_sink_enabled": True}, "swa_attention_sink_enabled"),
        ("laguna", {"rope_parameters": {"rope_theta": 1e4}}, "full_attention"),
        ("muse_glimmer", {"layer_rope_theta": [500.0, 900.0, 500.0, 0]}, "layer_rope_theta"),
        ("muse_glimmer", {"attn_logit_softcapping": 50.0}, "attn_logit_softcapping"),
    ],
)
def test_a_setting_is_refused_from_the_config_alone(tmp_path, name, change, words):
    config = with_tokens(VARIANTS[name].config)
    config.get("text_config", config).update(change)
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert words in failure("inspect", "-m", tmp_path)
