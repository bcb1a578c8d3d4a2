from families import SMALL, Variant

# The caps are low, so that they bend scores and logits of the size that these weights give.
GEMMA2 = SMALL | {"model_type": "gemma2", "architectures": ["Gemma2ForCausalLM"], "num_hidden_layers": 3}
GEMMA2 |= {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 12, "sliding_window_size": 12}
GEMMA2 |= {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 4.0, "rms_norm_eps": 1e-6, "rope_theta": 1e4}
GEMMA2 |= {"hidden_act": "gelu_pytorch_tanh", "hidden_activation": "gelu_pytorch_tanh", "attention_bias": False}
GEMMA2 |= {"cache_implementation": "hybrid"}

VARIANTS = {
    "gemma2": Variant(GEMMA2, "adf1e02d85a91125", served=True),
    "gemma2-scalar": Variant(
        GEMMA2 | {"query_pre_attn_scalar": 16, "final_logit_softcapping": None},
        "16ec9954fe1d1c34",
        beyond_llama_cpp="query_pre_attn_scalar",
    ),
}
