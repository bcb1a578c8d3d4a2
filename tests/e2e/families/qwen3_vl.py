from families import SMALL, Variant

SECTIONS = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [6, 5, 5]}
TEXT = SMALL | {"head_dim": 32, "attention_bias": False, "rope_theta": 5e6, "rope_scaling": SECTIONS}
EXPERTS = {"num_experts": 6, "num_experts_per_tok": 2, "moe_intermediate_size": 96, "norm_topk_prob": True}
EXPERTS |= {"decoder_sparse_step": 1, "mlp_only_layers": []}
VISION = {"depth": 2, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2, "out_hidden_size": 64}
VISION |= {"patch_size": 2, "num_position_embeddings": 4, "deepstack_visual_indexes": [0]}


def wrap(model_type, architecture, text, tied):
    config = {"model_type": model_type, "architectures": [architecture], "tie_word_embeddings": tied}
    return config | {"text_config": text | {"model_type": f"{model_type}_text"}, "vision_config": VISION}


def transpose_experts(tensors):
    """The published stacks are [experts, inputs, outputs], though transformers saves them the other way."""
    return {name: stack.transpose(0, 2, 1).copy() for name, stack in tensors.items() if ".experts." in name}


MOE = ("qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration")

VARIANTS = {
    "qwen3_vl": Variant(wrap("qwen3_vl", "Qwen3VLForConditionalGeneration", TEXT, True), "a5d37940de869cc2"),
    "qwen3_vl_moe": Variant(
        wrap(*MOE, TEXT | EXPERTS, False), "aebfc6c4b02462b4", served=True, more_weights=transpose_experts
    ),
    "qwen3_vl_moe-saved-again": Variant(
        wrap(*MOE, TEXT | EXPERTS | {"mlp_only_layers": [1]}, False),
        "6537f311bc3b0402",
        beyond_llama_cpp="the layout of the experts",
    ),
}
