import numpy as np

from families import SMALL, Variant


def with_long_memory(weights):
    """Gives Mamba's heads decays that range from one position to dozens, as trained ones have."""
    for name, values in weights.items():
        if name.endswith("dt_bias"):
            weights[name] = np.linspace(-3, 1, len(values))


SCALED = SMALL | {"embedding_multiplier": 3, "attention_multiplier": 0.4, "residual_multiplier": 0.6}
SCALED |= {"logits_scaling": 2, "rms_norm_eps": 1e-5, "rope_theta": 1e7, "tie_word_embeddings": True}
EXPERTS = {"num_local_experts": 6, "num_experts_per_tok": 2, "intermediate_size": 32}
FOUR = SCALED | {"model_type": "granitemoehybrid", "architectures": ["GraniteMoeHybridForCausalLM"]}
FOUR |= {"num_local_experts": 0, "num_experts_per_tok": 0, "shared_intermediate_size": 96, "init_method": "mup"}
FOUR |= {"mamba_n_heads": 4, "mamba_d_head": 32, "mamba_d_state": 16, "mamba_n_groups": 1, "mamba_d_conv": 4}
FOUR |= {"mamba_expand": 2, "mamba_conv_bias": True, "mamba_proj_bias": False, "mamba_chunk_size": 16}
FOUR |= {"normalization_function": "rmsnorm", "position_embedding_type": "rope", "layer_types": 2 * ["attention"]}
HYBRID = FOUR | {"layer_types": ["mamba", "attention", "mamba"], "num_hidden_layers": 3}
HYBRID |= {"position_embedding_type": "nope"}

VARIANTS = {
    "granite": Variant(
        SCALED
        | {"model_type": "granite", "architectures": ["GraniteForCausalLM"], "attention_bias": True, "mlp_bias": True},
        "3c52fa6ae2dede96",
    ),
    "granitemoe": Variant(
        SCALED | EXPERTS | {"model_type": "granitemoe", "architectures": ["GraniteMoeForCausalLM"]}, "4913e3fddf0b0b2c"
    ),
    "granite4": Variant(FOUR, "733a8ac29d2e953b"),
    "granite4-hybrid": Variant(HYBRID, "ccf45ce1bd33c42d", edit_weights=with_long_memory),
    "granite4-experts": Variant(HYBRID | EXPERTS, "1e7ae3c64b3d3922", served=True, edit_weights=with_long_memory),
    "granite4-rotating": Variant(
        HYBRID
        | {"position_embedding_type": "rope", "mamba_proj_bias": True, "mamba_conv_bias": False, "mamba_d_conv": 2}
        | {"mamba_expand": 3, "mamba_d_head": "auto", "mamba_n_groups": 2, "shared_intermediate_size": 64},
        "9a24259902b3ecb6",
        beyond_llama_cpp="mamba_proj_bias",
    ),
}
