from families import SMALL, Variant

LATENT = SMALL | {"num_attention_heads": 3, "num_key_value_heads": 3, "num_hidden_layers": 3, "q_lora_rank": 160}
LATENT |= {"kv_lora_rank": 64, "qk_nope_head_dim": 32, "qk_rope_head_dim": 16, "v_head_dim": 96}
LATENT |= {"n_routed_experts": 8, "num_experts_per_tok": 3, "moe_intermediate_size": 32, "n_shared_experts": 1}
LATENT |= {"first_k_dense_replace": 1, "topk_method": "noaux_tc", "scoring_func": "sigmoid", "norm_topk_prob": True}

YARN = {"type": "yarn", "factor": 40, "original_max_position_embeddings": 128, "beta_fast": 32, "beta_slow": 1}
YARN |= {"mscale": 1.0, "mscale_all_dim": 1.0}
DEEPSEEK = LATENT | {"model_type": "deepseek_v3", "architectures": ["DeepseekV3ForCausalLM"], "rope_scaling": YARN}
DEEPSEEK |= {"n_group": 4, "topk_group": 2, "routed_scaling_factor": 2.5, "num_nextn_predict_layers": 1}
DEEPSEEK |= {"max_position_embeddings": 5120, "moe_layer_freq": 1, "ep_size": 1, "rope_theta": 10000}

GLM = LATENT | {"model_type": "glm4_moe_lite", "architectures": ["Glm4MoeLiteForCausalLM"], "rms_norm_eps": 1e-5}
GLM |= {"n_group": 1, "topk_group": 1, "routed_scaling_factor": 1.8, "num_nextn_predict_layers": 0}
GLM |= {"rope_theta": 1e6, "rope_scaling": None, "partial_rotary_factor": 1.0}

# Kimi K2's beta_fast, Moonlight's direct queries and two shared experts, and what else transformers can be told.
OTHERS = {"q_lora_rank": None, "n_shared_experts": 2, "first_k_dense_replace": 0, "norm_topk_prob": False}
OTHERS |= {"rope_scaling": YARN | {"beta_fast": 1.0, "mscale": 1.3, "mscale_all_dim": 0.707}, "num_hidden_layers": 2}
OTHERS |= {"rope_interleave": False, "attention_bias": True, "rms_norm_eps": 0.05, "tie_word_embeddings": True}

VARIANTS = {
    "deepseek_v3": Variant(DEEPSEEK, "43d7b226cb1ab9e4", served=True),
    "deepseek_v3-others": Variant(DEEPSEEK | OTHERS, "ae2fc178a41cdc6a", beyond_llama_cpp="rope_interleave"),
    "glm4_moe_lite": Variant(GLM, "f106c37ed7e7ad13"),
}
