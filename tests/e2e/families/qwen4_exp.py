from families import Variant
from families.qwen3_next import HYBRID, mtp_head

ROPE = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25}
ROPE |= {"mrope_interleaved": True, "mrope_section": [2, 1, 1]}

TEXT = {name: value for name, value in HYBRID.items() if name not in ("rope_theta", "intermediate_size")}
TEXT |= {"model_type": "qwen4_exp_text", "rope_parameters": ROPE, "output_gate_type": "sigmoid"}
TEXT |= {"layer_types": 3 * ["linear_attention"] + ["full_attention"], "mamba_ssm_dtype": "float32"}
TEXT |= {"hc_count": 4, "hc_lowrank": 32, "mtp_num_hidden_layers": 1, "mtp_use_dedicated_embeddings": False}
TEXT |= {"indexer_n_heads": 8, "indexer_kv_heads": 1, "indexer_head_dim": 64}
TEXT |= {"indexer_budget": 16, "indexer_compress_ratio": 4}
TEXT |= {"ple_layer_ids": [2], "ple_embed_dim": 64, "ple_conv_kernel_size": 4, "ngram_size": 3, "heads_per_ngram": 1}
TEXT |= {"ngram_vocab_size_base": 200, "make_ngram_vocab_size_divisible_by": 128, "split_ngram_parts": 4}
TEXT |= {"eos_token_id": 127}  # the tests' ids have it three times, so it ends some n-grams early

VISION = {"model_type": "qwen4_exp", "depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2}
VISION |= {"patch_size": 2, "out_hidden_size": 64, "num_position_embeddings": 4, "deepstack_visual_indexes": []}
PUBLISHED = {"model_type": "qwen4_exp", "architectures": ["Qwen4ExpForConditionalGeneration"]}
PUBLISHED |= {"text_config": TEXT, "vision_config": VISION, "tie_word_embeddings": False, "language_model_only": False}

# The last block has a delta net, and every size that may differ from the published one does.
OTHER = TEXT | {"architectures": ["Qwen4ExpForCausalLM"], "mtp_num_hidden_layers": 0, "tie_word_embeddings": True}
OTHER |= {"num_hidden_layers": 3, "full_attention_interval": 2, "hc_count": 3, "hc_lowrank": 20}
OTHER |= {"layer_types": ["linear_attention", "full_attention", "linear_attention"]}
OTHER |= {"indexer_head_dim": 24, "indexer_budget": 24, "indexer_compress_ratio": 8}
OTHER |= {"ple_layer_ids": [3], "ple_conv_kernel_size": 2, "ngram_size": 5, "heads_per_ngram": 2, "seed": 0}
OTHER |= {"make_ngram_vocab_size_divisible_by": 1, "split_ngram_parts": 7}


def with_head(saved):
    shapes = {"pre_fc_norm_embedding.weight": 64, "pre_fc_norm_hidden.weight": 256}
    shapes |= {"fc_embedding.weight": (64, 64), "fc_hidden.weight": (64, 64)}
    mixer = "hyper_connection_mixer."
    return mtp_head(saved, shapes | {mixer + n.partition(mixer)[2]: w.shape for n, w in saved.items() if mixer in n})


VARIANTS = {
    "qwen4_exp": Variant(PUBLISHED, "ac14766b93cebda6", served=True, more_weights=with_head),
    "qwen4_exp-other": Variant(OTHER, "72f65d6b9512ac52", converter_flags=("--no-mtp",)),
}
