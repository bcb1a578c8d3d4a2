"""SmolLM3 against transformers and llama.cpp."""

import pytest
from model_tools import TOLERANCE, convert, llama_cpp_logits, logits, relative_error, transformers_logits
from tiny_models import write_model

SMOLLM3 = {"model_type": "smollm3", "architectures": ["SmolLM3ForCausalLM"], "num_hidden_layers": 5, "pad_token_id": 0}
VARIANTS = {
    "published": {"no_rope_layers": [1, 1, 1, 0, 1], "tie_word_embeddings": True},
    "long": {"rope_scaling": {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 2048}},
    "interval": {"no_rope_layer_interval": 2, "attention_bias": True, "mlp_bias": True},
    "listed": {"no_rope_layers": [0, 1, 1, 1, 0], "use_sliding_window": True, "sliding_window": 10},
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_folder_and_its_gguf_match_transformers(tmp_path, name):
    folder = write_model(tmp_path / "model", **SMOLLM3 | VARIANTS[name])
    ours = logits(folder, tmp_path, "--quant", "f32")
    assert relative_error(ours, transformers_logits(folder)) < TOLERANCE
    assert logits(convert(folder, tmp_path / "model.gguf", "--quant", "f32"), tmp_path).tobytes() == ours.tobytes()


@pytest.mark.parametrize("name", ["published", "long"])
def test_llama_cpp_agrees(tmp_path, llama_cpp, name):
    folder = write_model(tmp_path / "model", **SMOLLM3 | VARIANTS[name])
    file = convert(folder, tmp_path / "model.gguf", "--quant", "f32")
    ids, wanted = llama_cpp_logits(llama_cpp, file, tmp_path)
    assert relative_error(logits(file, tmp_path, ids=ids), wanted) < TOLERANCE
