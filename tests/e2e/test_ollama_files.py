"""Files with the keys and tensor names that Ollama's converter gives Gemma 3 and Qwen3.5 are the same models."""

import json

import gguf
import numpy as np
import pytest
from harness import failure, paceline
from model_tools import convert, inspect, logits, rewrite_gguf
from tiny_models import IM_END, THINK, write_model

PICTURES = {"v.blk.0.attn_q.weight": np.ones((32, 32), np.float32), "v.patch_embd.bias": np.ones(32, np.float32)}
GEMMA_DROPS = ["rope.freq_base", "rope.freq_base_swa", "rope.scaling.type", "rope.scaling.factor"]
GEMMA_DROPS += ["rope.dimension_count", "attention.sliding_window_pattern", "vocab_size"]
SMALL = {"hidden_size": 32, "intermediate_size": 32, "rms_norm_eps": 1e-6}


def as_ollama_gemma(scratch, keys, tensors=None, **config):
    """Gives the file of `convert`, and Ollama's."""
    plain = convert(write_model(scratch / "model", "gemma3_text", **SMALL | config), scratch / "plain.gguf")
    keys = {f"gemma3.{key}": value for key, value in (dict.fromkeys(GEMMA_DROPS) | keys).items()}
    return plain, rewrite_gguf(plain, scratch / "sha256-0123", keys | {"tokenizer.chat_template": None}, tensors)


def assert_same_model(plain, blob, scratch):
    wanted = logits(plain, scratch).tobytes()
    assert logits(blob, scratch).tobytes() == wanted
    assert logits(convert(blob, scratch / "again.gguf"), scratch).tobytes() == wanted


def test_gemma_s_two_rope_bases(tmp_path):
    keys = {"rope.global.freq_base": 5000.0, "rope.local.freq_base": 300.0}
    assert_same_model(*as_ollama_gemma(tmp_path, keys, rope_theta=5000.0, rope_local_base_freq=300.0), tmp_path)


def test_gemma_1b_has_no_cap_on_its_logits_whatever_the_file_says(tmp_path):
    keys = {"rope.global.freq_base": 1e6, "rope.local.freq_base": 1e4, "final_logit_softcapping": 30.0}
    assert_same_model(*as_ollama_gemma(tmp_path, keys, num_hidden_layers=26), tmp_path)
    assert "final_logit_softcapping" in failure("inspect", "-m", as_ollama_gemma(tmp_path, keys)[1])


def test_gemma_4b_states_neither_its_epsilon_nor_its_rope(tmp_path):
    keys = {"attention.layer_norm_rms_epsilon": None, "mm.tokens_per_image": 256, "vision.block_count": 1}
    tensors = PICTURES | {"mm.mm_soft_emb_norm.weight": np.ones(32, np.float32)}
    config = {"num_hidden_layers": 34, "rope_scaling": {"rope_type": "linear", "factor": 8.0}}
    assert_same_model(*as_ollama_gemma(tmp_path, keys, tensors, **config), tmp_path)


def test_gemma_gets_its_chat_template(tmp_path):
    def logprobs(*args):
        return json.loads(paceline("run", "-m", blob, "-t", 1, "-n", 3, "--temp", 0, "--json", *args).stdout)[
            "logprobs"
        ]

    _, blob = as_ollama_gemma(tmp_path, {"rope.local.freq_base": 1e4})
    prompt = "<start_of_turn>user\nBe brief.\n\nHello<end_of_turn>\n<start_of_turn>model\n"
    assert logprobs("--system", "Be brief.", "Hello") == logprobs("--raw", prompt)


def test_gemma_s_text_gets_no_leading_space(tmp_path):
    tokens = ["<unk>", "<s>", "</s>", "▁", "a", "▁a"]
    writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "gemma3")
    writer.add_block_count(26)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert json.loads(paceline("tokenize", "-m", tmp_path / "vocabulary.gguf", stdin="a").stdout)[-1] == 4


@pytest.mark.parametrize(("architecture", "name"), [("qwen3_5_text", "qwen35"), ("qwen3_5_moe_text", "qwen35moe")])
def test_qwen3_5(tmp_path, architecture, name):
    folder = write_model(tmp_path / "model", architecture, full_attention_interval=2)
    plain = convert(folder, tmp_path / "plain.gguf")
    tensors = PICTURES | {"mtp.fc.weight": np.ones((64, 128), np.float32)}
    for tensor in gguf.GGUFReader(plain).tensors:
        if tensor.name.endswith("ssm_dt.bias"):
            tensors |= {tensor.name: None, tensor.name.removesuffix(".bias"): np.array(tensor.data)}
    keys = {"attention.head_count_kv": [0, 2, 0, 2], "full_attention_interval": None, "ssm.v_head_reordered": True}
    keys |= dict.fromkeys(["mrope_sections", "rope.mrope_section", "rope.dimension_sections"], [2, 1, 1])
    keys |= {"rope.mrope_interleaved": True, "vision.block_count": 1, "image_token_id": 5, "vision_end_token_id": 6}
    keys = {f"{name}.{key}": value for key, value in keys.items()} | {"tokenizer.ggml.eos_token_ids": [IM_END, THINK]}
    blob = rewrite_gguf(plain, tmp_path / "sha256-0123", keys, tensors)
    assert_same_model(plain, blob, tmp_path)
    assert inspect(blob)["end_tokens"] == [IM_END, THINK]
    grouped = rewrite_gguf(blob, tmp_path / "grouped.gguf", {f"{name}.ssm.v_head_reordered": False})
    assert "v_head_reordered" in failure("inspect", "-m", grouped)
