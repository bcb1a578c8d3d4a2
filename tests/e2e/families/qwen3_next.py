import numpy as np

from families import SMALL, Variant, random_values

HYBRID = SMALL | {"head_dim": 32, "partial_rotary_factor": 0.25, "rope_theta": 1e7, "tie_word_embeddings": False}
HYBRID |= {"linear_num_key_heads": 2, "linear_num_value_heads": 6, "linear_conv_kernel_dim": 4}
HYBRID |= {"linear_key_head_dim": 32, "linear_value_head_dim": 32, "num_experts": 4, "num_experts_per_tok": 2}
HYBRID |= {"num_hidden_layers": 4, "full_attention_interval": 4}
HYBRID |= {"moe_intermediate_size": 32, "shared_expert_intermediate_size": 64}

QWEN3_NEXT = HYBRID | {"model_type": "qwen3_next", "architectures": ["Qwen3NextForCausalLM"]}
QWEN3_NEXT |= {"decoder_sparse_step": 1, "mlp_only_layers": []}
QWEN3_NEXT |= {"use_sliding_window": False}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}


def mtp_head(saved, shapes):
    """A multi-token prediction head: a block like the model's last, and tensors of the given shapes."""
    shapes = shapes | {
        "layers.0." + name.partition("layers.3.")[2]: tensor.shape
        for name, tensor in saved.items()
        if "layers.3." in name
    }
    return {f"mtp.{name}": random_values(name, np.zeros(shape)).astype(np.float32) for name, shape in shapes.items()}


def with_head(saved):
    norms = {f"{name}.weight": 64 for name in ("norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden")}
    return mtp_head(saved, norms | {"fc.weight": (64, 128)})


# An older llama.cpp cannot load a file that has the head.
WITH_HEAD = {"more_weights": with_head, "converter_flags": ("--no-mtp",)}

VARIANTS = {
    "qwen3_next": Variant(QWEN3_NEXT | {"norm_topk_prob": True}, "76f4d302bfc296fb", served=True, **WITH_HEAD),
    "qwen3_next-long": Variant(QWEN3_NEXT | {"rope_scaling": YARN}, "73ab4bfc6c8663ca", **WITH_HEAD),
}
