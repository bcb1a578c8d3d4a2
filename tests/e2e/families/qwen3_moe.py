from families import SMALL, Variant

QWEN3_MOE = SMALL | {"model_type": "qwen3_moe", "architectures": ["Qwen3MoeForCausalLM"], "head_dim": 16}
QWEN3_MOE |= {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True}

VARIANTS = {
    "qwen3_moe-dense-layers": Variant(
        QWEN3_MOE | {"num_hidden_layers": 4, "decoder_sparse_step": 2, "mlp_only_layers": [3]},
        "cdfcee1e6b161059",
        beyond_llama_cpp="dense layers",
    ),
}
