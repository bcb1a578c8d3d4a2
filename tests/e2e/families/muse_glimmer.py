from families import SMALL, Variant

TEXT = SMALL | {"model_type": "muse_glimmer_text", "num_hidden_layers": 4, "head_dim": 32, "sliding_window": 11}
TEXT |= {"rope_parameters": {"rope_type": "default", "rope_theta": 500.0}, "hidden_activation": "silu"}
TEXT |= {"qk_scale_factor": 1.7, "output_multiplier": 0.6, "final_logit_softcapping": 3.0, "rms_norm_eps": 1e-5}
LISTS = {"layer_types": ["sliding_attention"] * 3 + ["full_attention"], "layer_rope_theta": [500.0] * 3 + [0]}
VISION = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION |= {"patch_size": 2, "pos_emb_height": 2, "pos_emb_width": 2}
WRAPPER = {"model_type": "muse_glimmer", "architectures": ["MuseGlimmerForConditionalGeneration"]}
WRAPPER |= {"vision_config": VISION, "out_hidden_size": 128, "projector_hidden_size": 32}
UNUSUAL = {"num_hidden_layers": 3, "layer_rope_theta": [0, 500.0, 500.0], "post_norm_eps": 0.05}

VARIANTS = {
    "muse_glimmer": Variant(
        WRAPPER | {"text_config": TEXT | LISTS | {"post_norm_eps": 1e-8}}, "4c2fb304c96f5a9b", served=True
    ),
    "muse_glimmer-unusual": Variant(
        WRAPPER | {"text_config": TEXT | UNUSUAL}, "98eb0d6648975cac", beyond_llama_cpp="post_norm_eps"
    ),
}
