from families import SMALL, Variant

YARN = {
    "rope_type": "yarn",
    "factor": 32.0,
    "original_max_position_embeddings": 128,
    "beta_fast": 32.0,
    "beta_slow": 1.0,
}
GPT_OSS = SMALL | {
    "model_type": "gpt_oss",
    "architectures": ["GptOssForCausalLM"],
    "head_dim": 32,
    "rms_norm_eps": 1e-5,
}
GPT_OSS |= {"num_local_experts": 6, "num_experts_per_tok": 2, "experts_per_token": 2, "hidden_act": "silu"}
GPT_OSS |= {"sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"], "attention_bias": True}
GPT_OSS |= {"rope_theta": 150000, "rope_scaling": YARN | {"truncate": False}, "initial_context_length": 128}
GPT_OSS |= {"swiglu_limit": 7.0, "tie_word_embeddings": False}


def reach_the_clamp(weights):
    """Also makes the sinks as large as the scores that they compete with."""
    for name in weights:
        weights[name] *= 5 if name.endswith(("gate_up_proj", "sinks")) else 0.05 if name.endswith("down_proj") else 1


VARIANTS = {
    "gpt_oss": Variant(
        GPT_OSS, "c55b5eca2d13e68a", served=True, beyond_llama_cpp="truncate", edit_weights=reach_the_clamp
    ),
    # As in the published models, the experts are as wide as the model, so no shape shows that they are transposed.
    "gpt_oss-truncated": Variant(
        GPT_OSS | {"rope_scaling": YARN | {"truncate": True}, "intermediate_size": 64},
        "338dd48ab75507a6",
        edit_weights=reach_the_clamp,
    ),
    "gpt_oss-own-clamp": Variant(
        GPT_OSS | {"swiglu_limit": 2.0, "swiglu_alpha": 1.0, "attention_bias": False},
        "29882f1491a829c5",
        beyond_llama_cpp="swiglu_limit",
        edit_weights=reach_the_clamp,
    ),
}
