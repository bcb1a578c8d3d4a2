from families import SMALL, Variant

PHI3 = SMALL | {"model_type": "phi3", "architectures": ["Phi3ForCausalLM"], "rope_theta": 500.0}
MINI = PHI3 | {"partial_rotary_factor": 0.75, "tie_word_embeddings": True, "sliding_window": 8192, "mlp_bias": False}
MINI |= {"attention_bias": False, "lm_head_bias": False, "full_attn_mod": 1, "interpolate_factor": 1}
FACTORS = {"short_factor": [1.0, 1.2, 1.5, 1.9, 2.4, 3.0], "long_factor": [1.1, 2.5, 6.0, 14.0, 30.0, 48.0]}

# Every input of the tests is longer than 16 tokens, and no context that they ask for is longer than 256.
VARIANTS = {
    "phi3-window": Variant(
        PHI3 | {"num_key_value_heads": 4, "sliding_window": 23, "rope_scaling": None},
        "377efece08f670ad",
        beyond_llama_cpp="sliding_window",
    ),
    "phi3-long-factors": Variant(
        MINI | {"original_max_position_embeddings": 16, "rope_scaling": {"type": "longrope"} | FACTORS},
        "ae623cf2885dc860",
        served=True,
    ),
    "phi3-short-factors": Variant(
        MINI | {"original_max_position_embeddings": 256, "rope_scaling": {"type": "longrope"} | FACTORS},
        "bfc9c251a0f15c99",
    ),
}
