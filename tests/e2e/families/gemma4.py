import numpy as np
from tiny_models import VOCAB_SIZE

from families import SMALL, Variant

SLIDING, FULL = "sliding_attention", "full_attention"
ROPES = {FULL: {"partial_rotary_factor": 0.25, "rope_theta": 1000.0, "rope_type": "proportional"}}
ROPES |= {SLIDING: {"rope_theta": 100.0, "rope_type": "default"}}

# The members of the published text_config, with those that are switched off.
TEXT = SMALL | {"model_type": "gemma4_text", "head_dim": 32, "global_head_dim": 64, "rope_parameters": ROPES}
TEXT |= {"layer_types": [SLIDING, FULL], "sliding_window": 12, "final_logit_softcapping": 4.0, "rms_norm_eps": 1e-6}
TEXT |= {"hidden_activation": "gelu_pytorch_tanh", "attention_bias": False, "tie_word_embeddings": True}
TEXT |= {"attention_k_eq_v": False, "num_global_key_value_heads": None, "use_bidirectional_attention": None}
TEXT |= {"num_kv_shared_layers": 0, "use_double_wide_mlp": False}
TEXT |= {"hidden_size_per_layer_input": 0, "vocab_size_per_layer_input": VOCAB_SIZE, "enable_moe_block": False}
TEXT |= dict.fromkeys(["num_experts", "top_k_experts", "moe_intermediate_size"])
ALONE = {"architectures": ["Gemma4ForCausalLM"]}

E2B = TEXT | {"num_hidden_layers": 5, "layer_types": [SLIDING, SLIDING, FULL, SLIDING, FULL], "num_key_value_heads": 1}
E2B |= {"num_kv_shared_layers": 2, "use_double_wide_mlp": True, "hidden_size_per_layer_input": 32}
E2B |= {"expert_intermediate_size": None}
LARGE = TEXT | {"attention_k_eq_v": True, "num_global_key_value_heads": 1, "use_bidirectional_attention": "vision"}
EXPERTS = LARGE | {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 3, "moe_intermediate_size": 32}

VISION = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "head_dim": 8}
VISION |= {"num_attention_heads": 2, "num_key_value_heads": 2, "position_embedding_size": 4, "patch_size": 2}
MULTIMODAL = {"model_type": "gemma4", "architectures": ["Gemma4ForConditionalGeneration"], "audio_config": None}
MULTIMODAL |= {"vision_config": VISION, "vision_soft_tokens_per_image": 280, "tie_word_embeddings": True}
UNIFIED = {"model_type": "gemma4_unified", "architectures": ["Gemma4UnifiedForConditionalGeneration"]}
UNIFIED |= {"vision_config": {"mm_embed_dim": 16, "mm_posemb_size": 4, "output_proj_dims": 16, "patch_size": 2}}
UNIFIED |= {"text_config": LARGE | {"model_type": "gemma4_unified_text"}, "audio_config": {"audio_embed_dim": 16}}


def as_trained(weights):
    """Attention has no scale but the queries' norm, and the router's input is divided by the root of the width."""
    for name, values in weights.items():
        if name.endswith("q_norm.weight"):
            values *= len(values) ** -0.5
        if name.endswith("router.scale"):
            values *= 3 * np.sqrt(len(values))


VARIANTS = {
    "gemma4-e2b": Variant(E2B | ALONE, "cd1d01837a986b8e", served=True, edit_weights=as_trained),
    "gemma4-12b": Variant(UNIFIED, "8adad29d2054c32e", edit_weights=as_trained),
    "gemma4-31b": Variant(MULTIMODAL | {"text_config": LARGE}, "8adad29d2054c32e", edit_weights=as_trained),
    "gemma4-26b-a4b": Variant(EXPERTS | ALONE, "f1a25fce5b8adddd", served=True, edit_weights=as_trained),
}
