from families import SMALL, Variant

SMOLLM3 = SMALL | {"model_type": "smollm3", "architectures": ["SmolLM3ForCausalLM"], "num_hidden_layers": 5}
YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 2048}

VARIANTS = {
    "smollm3": Variant(
        SMOLLM3 | {"no_rope_layers": [1, 1, 1, 0, 1], "rope_theta": 5e6}, "4d8fc8aca8bc022a", served=True
    ),
    "smollm3-long": Variant(
        SMOLLM3 | {"rope_theta": 5e6, "rope_scaling": YARN, "tie_word_embeddings": False}, "8eb68fb76346e857"
    ),
    "smollm3-interval": Variant(
        SMOLLM3 | {"no_rope_layer_interval": 2, "attention_bias": True, "mlp_bias": True},
        "bd7ab19b1a9cebaa",
        beyond_llama_cpp="no_rope_layer_interval",
    ),
    "smollm3-windows": Variant(
        SMOLLM3 | {"no_rope_layers": [0, 1, 1, 1, 0], "use_sliding_window": True, "sliding_window": 10},
        "24cd1db561e9a9de",
        beyond_llama_cpp="no_rope_layers",
    ),
}
