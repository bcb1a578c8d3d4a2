from families import SMALL, Variant

COMMON = SMALL | {"num_hidden_layers": 4, "norm_eps": 1e-3, "conv_L_cache": 3, "conv_bias": False, "rope_theta": 1e6}
LAYERS = {"layer_types": ["conv", "conv", "full_attention", "conv"]}
LFM2 = COMMON | {"model_type": "lfm2", "architectures": ["Lfm2ForCausalLM"], "block_multiple_of": 32}
LFM2 |= {"block_auto_adjust_ff_dim": True, "block_ffn_dim_multiplier": 1.0, "block_norm_eps": 1e-3, "block_dim": 64}
LFM2 |= {"block_mlp_init_scale": 1.0, "block_out_init_scale": 1.0, "block_use_swiglu": True, "use_pos_enc": True}
LFM2 |= {"conv_dim": 64, "conv_dim_out": 64, "num_heads": 4, "block_use_xavier_init": True}
MOE = COMMON | LAYERS | {"model_type": "lfm2_moe", "architectures": ["Lfm2MoeForCausalLM"], "num_dense_layers": 1}
MOE |= {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
VISION = {"model_type": "siglip2_vision_model", "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 1, "patch_size": 2, "num_patches": 4, "vision_use_head": False}

VARIANTS = {
    "lfm2": Variant(LFM2 | LAYERS | {"block_ff_dim": 200, "tie_embedding": True}, "2d9650cfba0400d2", served=True),
    "lfm2-listed": Variant(
        LFM2
        | {"full_attn_idxs": [0, 3], "conv_L_cache": 4, "conv_bias": True, "block_ffn_dim_multiplier": 1.7}
        | {"tie_embedding": False},
        "96c4421368e2f702",
        beyond_llama_cpp="conv_bias",
    ),
    "lfm2-vl": Variant(
        {"model_type": "lfm2_vl", "architectures": ["Lfm2VlForConditionalGeneration"], "downsample_factor": 2}
        | {"projector_hidden_size": 16, "vision_config": VISION}
        | {"text_config": LFM2 | LAYERS | {"block_auto_adjust_ff_dim": False}},
        "e19dd1b2d68444fc",
    ),
    "lfm2_moe": Variant(
        MOE | {"use_expert_bias": True, "norm_topk_prob": True, "routed_scaling_factor": 1.0}, "9b8e0fa388eb32ce"
    ),
    "lfm2_moe-unbiased": Variant(
        MOE | {"use_expert_bias": False, "norm_topk_prob": False, "routed_scaling_factor": 1.5, "num_dense_layers": 0},
        "028c3770620c9115",
        beyond_llama_cpp="use_expert_bias",
    ),
}
