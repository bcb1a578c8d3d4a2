from families import SMALL, Variant

# llama.cpp passes over attention_factor, so this is the one that YaRN would have anyway, as in Laguna 2.1.
YARN = {"rope_type": "yarn", "rope_theta": 500.0, "factor": 32.0, "original_max_position_embeddings": 128}
YARN |= {"beta_fast": 4.0, "beta_slow": 1.0, "attention_factor": 1.3465735902799727, "partial_rotary_factor": 0.5}
WINDOW_ROPE = {"rope_type": "default", "rope_theta": 100.0, "partial_rotary_factor": 1.0}
LAGUNA = SMALL | {"model_type": "laguna", "architectures": ["LagunaForCausalLM"], "head_dim": 32}
LAGUNA |= {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "norm_topk_prob": True}
LAGUNA |= {"shared_expert_intermediate_size": 64, "moe_routed_scaling_factor": 2.5, "num_hidden_layers": 3}
LAGUNA |= {"moe_router_logit_softcapping": 0.0, "moe_apply_router_weight_on_input": False, "rms_norm_eps": 1e-6}
XS = LAGUNA | {"gating": True, "sliding_window": 11, "num_attention_heads_per_layer": [4, 6, 6]}
XS |= {"layer_types": ["full_attention", "sliding_attention", "sliding_attention"], "partial_rotary_factor": 0.5}
XS |= {"mlp_layer_types": ["dense", "sparse", "sparse"], "mlp_only_layers": [0]}
XS |= {"rope_parameters": {"full_attention": YARN, "sliding_attention": WINDOW_ROPE}}
XS["rope_parameters"]["original_max_position_embeddings"] = 128  # XS.2 has this beside the two ropes
M = LAGUNA | {"gating": "per-element", "gating_types": ["per_element"] * 3, "sliding_window": 0}
M |= {"mlp_layer_types": ["dense", "dense", "sparse"], "mlp_only_layers": [0, 1], "decoder_sparse_step": 1}
M |= {"rope_parameters": {"full_attention": YARN | {"partial_rotary_factor": 1.0}}, "partial_rotary_factor": 1.0}
OWN_GAIN = {"full_attention": YARN | {"attention_factor": 1.0}}
OWN_GAIN |= {"sliding_attention": WINDOW_ROPE | {"partial_rotary_factor": 0.75}}

VARIANTS = {
    "laguna": Variant(XS, "d7bb0979041eb846", served=True),
    "laguna-m": Variant(M, "03654b29d951062f"),
    "laguna-own-gain": Variant(
        XS
        | {"rope_parameters": OWN_GAIN, "layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
        | {"gating": "per-head", "gating_types": ["per_head"] * 3},
        "2ed588e1ef090bad",
        beyond_llama_cpp="attention_factor",
    ),
}
