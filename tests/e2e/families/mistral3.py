from families import SMALL, Variant

# An original context of 16 tokens makes the queries grow several times within the tests' inputs.
YARN = {"rope_type": "yarn", "type": "yarn", "rope_theta": 300.0, "factor": 16.0, "beta_fast": 32.0, "beta_slow": 1.0}
YARN |= {"mscale": 1.0, "mscale_all_dim": 1.0, "original_max_position_embeddings": 16, "llama_4_scaling_beta": 0.1}
MINISTRAL = SMALL | {"model_type": "ministral3", "head_dim": 32, "sliding_window": None, "rope_parameters": YARN}
SMALL_3 = SMALL | {"model_type": "mistral", "head_dim": 32, "sliding_window": None, "rope_theta": 1e9}
VISION = {"model_type": "pixtral", "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 2, "head_dim": 16, "image_size": 28, "patch_size": 14, "rope_theta": 10000.0}
WRAPPER = {"model_type": "mistral3", "architectures": ["Mistral3ForConditionalGeneration"], "vision_config": VISION}
WRAPPER |= {"image_token_index": 9999, "spatial_merge_size": 2, "multimodal_projector_bias": False}
OTHER_YARN = YARN | {"original_max_position_embeddings": 32, "beta_fast": 2.0, "beta_slow": 0.25, "mscale_all_dim": 0.5}
DEVSTRAL_YARN = YARN | {"beta_fast": 4.0, "mscale_all_dim": 0.0, "llama_4_scaling_beta": 0.0}
DEVSTRAL_YARN |= {"original_max_position_embeddings": 256}

VARIANTS = {
    "mistral3": Variant(
        WRAPPER | {"text_config": MINISTRAL | {"tie_word_embeddings": True}}, "95d4bbfb97fa7118", served=True
    ),
    "mistral3-small": Variant(WRAPPER | {"text_config": SMALL_3, "tie_word_embeddings": False}, "9f974ccfadafe565"),
    "mistral3-text": Variant(
        MINISTRAL | {"architectures": ["Ministral3ForCausalLM"], "rope_parameters": OTHER_YARN}, "3f7409b35dad448c"
    ),
    "mistral3-devstral2": Variant(
        MINISTRAL | {"architectures": ["Ministral3ForCausalLM"], "rope_parameters": DEVSTRAL_YARN}, "6ec4d9f69cd9e079"
    ),
}
