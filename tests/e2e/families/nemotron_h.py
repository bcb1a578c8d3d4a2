from families import SMALL, Variant
from families.granite import with_long_memory

NEMOTRON = SMALL | {"model_type": "nemotron_h", "architectures": ["NemotronHForCausalLM"], "head_dim": 32}
NEMOTRON |= {"mamba_num_heads": 4, "mamba_head_dim": 48, "n_groups": 2, "ssm_state_size": 32, "conv_kernel": 4}
NEMOTRON |= {"layer_norm_epsilon": 1e-3, "mlp_hidden_act": "relu2", "mamba_hidden_act": "silu", "chunk_size": 16}
NEMOTRON |= {"time_step_limit": [0.0, float("inf")], "time_step_min": 0.001, "rescale_prenorm_residual": True}
NEMOTRON |= {"num_hidden_layers": 5, "sliding_window": None, "use_conv_bias": True, "use_bias": False}
MOE = NEMOTRON | {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "n_shared_experts": 1}
MOE |= {"moe_shared_expert_intermediate_size": 64, "routed_scaling_factor": 2.5, "norm_topk_prob": True}
MOE |= {"n_group": 1, "topk_group": 1, "norm_eps": 1e-3, "rope_theta": 10000, "partial_rotary_factor": 1.0}
LISTED = {key: value for key, value in MOE.items() if key != "num_hidden_layers"}

VARIANTS = {
    "nemotron_h": Variant(
        NEMOTRON | {"hybrid_override_pattern": "M-*M-", "rms_norm_eps": 1e-3},
        "e8d737271544ad06",
        served=True,
        edit_weights=with_long_memory,
    ),
    "nemotron_h-experts": Variant(
        MOE | {"hybrid_override_pattern": "MEM*E"}, "25b588c429ec9bfb", edit_weights=with_long_memory
    ),
    "nemotron_h-latent": Variant(
        LISTED | {"layers_block_type": ["mamba", "moe", "attention", "moe", "mamba"], "moe_latent_size": 32},
        "858e1bff8eae2843",
    ),
    "nemotron_h-mixed": Variant(
        LISTED
        | {"layers_block_type": ["linear_attention", "mlp", "moe", "full_attention"], "n_group": 4, "topk_group": 2}
        | {"use_bias": True, "mlp_bias": True, "use_conv_bias": False, "norm_topk_prob": False},
        "8661a44e9af2830a",
        beyond_llama_cpp="use_bias",
    ),
}
