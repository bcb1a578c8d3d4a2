"""Logits of every architecture against transformers and llama.cpp, and of a folder against the GGUF made from it."""

import pytest
import tiny_models
from harness import run
from model_tools import (
    ROUNDING_NOISE,
    TEXT,
    TOLERANCE,
    convert,
    inspect,
    llama_cpp_logits,
    logits,
    relative_error,
    rewrite_gguf,
    transformers_logits,
)
from tiny_models import write_model, write_weights

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 64}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}
WINDOW = {"use_sliding_window": True, "sliding_window": 10}
GEMMA_ROPES = {"full_attention": YARN | {"rope_theta": 500.0}, "sliding_attention": {"rope_theta": 50.0}}
GEMMA_BY_LAYER = {"num_hidden_layers": 2, "layer_types": ["full_attention", "sliding_attention"]}
GEMMA_BY_LAYER |= {"query_pre_attn_scalar": 50, "rope_parameters": GEMMA_ROPES}
ENDS_RECURRENT = {"num_hidden_layers": 3, "full_attention_interval": 2, "linear_conv_kernel_dim": 3}
ENDS_RECURRENT |= {"linear_num_value_heads": 2, "linear_key_head_dim": 64, "linear_value_head_dim": 64}

VARIANTS = {
    "llama": ("llama", {}),
    "llama-tied": ("llama", {"tie_word_embeddings": True}),
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama-wide-heads": ("llama", {"head_dim": 48, "num_key_value_heads": 1}),
    "llama-odd-width": ("llama", {"hidden_size": 72, "intermediate_size": 100}),
    "rope-theta": ("llama", {"rope_theta": 500.0}),
    "rope-linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 3.0}}),
    "rope-llama3": ("llama", {"rope_scaling": LLAMA3}),
    "rope-yarn": ("qwen2", {"rope_scaling": YARN}),
    "rope-yarn-gain": ("qwen3", {"rope_scaling": YARN | {"attention_factor": 0.8}}),
    "rope-yarn-mscale": ("llama", {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    "rope-yarn-betas": ("llama", {"rope_scaling": YARN | {"beta_fast": 100, "beta_slow": 20, "truncate": False}}),
    "rope-parameters": ("llama", {"rope_parameters": LLAMA3 | {"rope_theta": 500.0}}),
    "mistral": ("mistral", {}),
    "mistral-no-window": ("mistral", {"sliding_window": None}),
    "qwen2": ("qwen2", {"sliding_window": 10, "use_sliding_window": False, "max_window_layers": 0}),
    "qwen2-window": ("qwen2", WINDOW | {"max_window_layers": 1}),
    "qwen3": ("qwen3", {"tie_word_embeddings": True}),
    "qwen3-window": ("qwen3", WINDOW | {"layer_types": ["sliding_attention", "full_attention"]}),
    "gpt2": ("gpt2", {}),
    "gpt2-untied": ("gpt2", {"tie_word_embeddings": False, "n_inner": 96}),
    "gemma3": ("gemma3_text", {"rope_scaling": {"rope_type": "linear", "factor": 8.0}}),
    "gemma3-period": ("gemma3_text", {"sliding_window_pattern": 2, "rope_local_base_freq": 300.0}),
    "gemma3-by-layer": ("gemma3_text", GEMMA_BY_LAYER),
    "qwen3-moe": ("qwen3_moe", {}),
    "qwen3-moe-unnormalised": ("qwen3_moe", {"norm_topk_prob": False}),
    "qwen3.5": ("qwen3_5_text", {"tie_word_embeddings": True}),
    "qwen3.5-ends-recurrent": ("qwen3_5_text", ENDS_RECURRENT),
    "qwen3.5-yarn": ("qwen3_5_text", {"rope_parameters": YARN | {"rope_theta": 500.0, "partial_rotary_factor": 0.5}}),
    "qwen3.5-moe": ("qwen3_5_moe_text", {}),
}
# Each has a setting that llama.cpp ignores.
BEYOND_LLAMA_CPP = ["mistral", "qwen2-window", "qwen3-window", "gemma3-by-layer", "qwen3-moe-unnormalised"]


def write_variant(scratch, name):
    architecture, changes = VARIANTS[name]
    return write_model(scratch / "model", architecture, **changes)


@pytest.mark.parametrize("name", VARIANTS)
def test_logits_match_transformers(tmp_path, name):
    folder = write_variant(tmp_path, name)
    assert relative_error(logits(folder, tmp_path, "--quant", "f32"), transformers_logits(folder)) < TOLERANCE


@pytest.mark.parametrize("name", VARIANTS)
def test_a_folder_and_its_gguf_give_the_same_bits(tmp_path, name):
    folder = write_variant(tmp_path, name)
    for quant in ("f32", "f16", "bf16", "q8_0", "q4_0"):
        file = convert(folder, tmp_path / "model.gguf", "--quant", quant)
        assert logits(file, tmp_path).tobytes() == logits(folder, tmp_path, "--quant", quant).tobytes(), quant


@pytest.mark.parametrize("fixture", ["gpt2_model", "chat_model"])
def test_real_weights_match_transformers(tmp_path, request, fixture):
    from tokenizers import Tokenizer

    folder = request.getfixturevalue(fixture)
    text = "The river rose through the night, and by morning the bridge at the old mill was under 3 feet of water."
    ids = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    assert relative_error(logits(folder, tmp_path, "--quant", "f32", ids=ids), transformers_logits(folder, ids)) < 1e-2


@pytest.mark.parametrize("stored", ["both", "both-different", "head-only"])
def test_a_tied_model_may_store_its_head(tmp_path, stored):
    folder = write_variant(tmp_path, "llama-tied")
    parameters = inspect(folder)["parameters"]
    weights = tiny_models.make_weights(tiny_models.make_config("llama", tie_word_embeddings=True))
    table = weights["model.embed_tokens.weight"]
    weights["lm_head.weight"] = table[::-1].copy() if stored == "both-different" else table
    if stored == "head-only":
        del weights["model.embed_tokens.weight"]
    write_weights(folder, weights)
    assert relative_error(logits(folder, tmp_path, "--quant", "f32"), transformers_logits(folder)) < TOLERANCE
    assert inspect(folder)["parameters"] == parameters + (table.size if stored == "both-different" else 0)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_what_transformers_saves_is_read(tmp_path, architecture, dtype):
    from transformers import AutoModelForCausalLM

    changes = {"rope_theta": 500.0, "rope_scaling": YARN} if architecture == "llama" else {}
    model = AutoModelForCausalLM.from_pretrained(write_model(tmp_path / "first", architecture, **changes), dtype=dtype)
    folder = tmp_path / "saved"
    model.save_pretrained(folder, max_shard_size="80KB")
    tiny_models.write_tokenizer(folder)
    assert len(list(folder.glob("*.safetensors"))) > 2
    assert relative_error(logits(folder, tmp_path, "--quant", "f32"), transformers_logits(folder)) < TOLERANCE


# ---- llama.cpp ----


@pytest.mark.parametrize("name", [name for name in VARIANTS if name not in BEYOND_LLAMA_CPP])
def test_llama_cpp_agrees_on_a_converted_model(tmp_path, llama_cpp, name):
    from tokenizers import Tokenizer

    folder = write_variant(tmp_path, name)
    file = convert(folder, tmp_path / "model.gguf", "--quant", "f32")
    ids, wanted = llama_cpp_logits(llama_cpp, file, tmp_path)
    assert ids == Tokenizer.from_file(str(folder / "tokenizer.json")).encode(TEXT).ids
    assert relative_error(logits(file, tmp_path, ids=ids), wanted) < TOLERANCE


def test_llama_cpp_agrees_on_a_real_converted_model(tmp_path, llama_cpp, chat_model):
    file = convert(chat_model, tmp_path / "model.gguf", "--quant", "f16")
    ids, wanted = llama_cpp_logits(llama_cpp, file, tmp_path)
    assert relative_error(logits(file, tmp_path, ids=ids), wanted) < 2e-2
    file.unlink()


@pytest.fixture(scope="module")
def wide_model(tmp_path_factory):
    """Rows of 256, which the K types need."""
    scratch = tmp_path_factory.mktemp("wide")
    folder = write_model(scratch / "model", "llama", hidden_size=256, intermediate_size=512)
    return convert(folder, scratch / "f32.gguf", "--quant", "f32")


QUANTIZED = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]
QUANTIZED += ["Q2_K", "Q3_K"]


@pytest.mark.parametrize("kind", [*QUANTIZED, "Q4_K_M"])
def test_files_from_llama_quantize(tmp_path, llama_cpp, wide_model, kind):
    file = tmp_path / "quantized.gguf"
    pure = ["--pure", "--token-embedding-type", kind.lower()] if kind in QUANTIZED else []
    run(llama_cpp / "llama-quantize", *pure, wide_model, file, kind, 1)
    assert inspect(file)["weight_type"] == kind.lower().removesuffix("_m")

    ids, theirs = llama_cpp_logits(llama_cpp, file, tmp_path)
    ours = logits(file, tmp_path, ids=ids)
    exact = logits(rewrite_gguf(file, tmp_path / "decoded.gguf", dequantize=True), tmp_path, ids=ids)
    assert relative_error(ours, exact) < (TOLERANCE if kind in ("F16", "BF16") else ROUNDING_NOISE)
    assert relative_error(ours, theirs) < 1.5 * ROUNDING_NOISE


@pytest.mark.parametrize("quant", ["q8_0", "q4_0"])
def test_llama_cpp_agrees_on_what_convert_quantizes(tmp_path, llama_cpp, wide_model, quant):
    file = convert(wide_model, tmp_path / "model.gguf", "--quant", quant)
    ids, wanted = llama_cpp_logits(llama_cpp, file, tmp_path)
    assert relative_error(logits(file, tmp_path, ids=ids), wanted) < 1.5 * ROUNDING_NOISE
