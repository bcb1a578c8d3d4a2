#include "loader/unread_settings.h"

#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "loader/gguf_keys.h"

/* The lists in this file are names with a space between two. */
static pl_string take_entry(const char **list) {
    pl_string entry = {*list, strcspn(*list, " ")};
    *list += entry.length + (entry.data[entry.length] == ' ');
    return entry;
}

/* An entry that ends with a dot stands for all names that start with it. */
static bool is_listed(const char *list, pl_string name) {
    while (*list) {
        pl_string entry = take_entry(&list);
        if (entry.data[entry.length - 1] == '.' ? text_starts_with(name, entry) : text_equals(name, entry)) return true;
    }
    return false;
}

static pl_status refuse(pl_string name, pl_error *error) {
    return error_set(error, PL_ERR_UNSUPPORTED,
                     "the setting %.*s is not supported, and ignoring it could change the results",
                     (int)MIN(name.length, 96), name.data);
}

/* ---- GGUF ---- */

/* What spec_gguf.c reads or checks, beside `sizes`. */
static const char read_keys[] = DRAFT_LAYERS_KEY
    " " PATTERN_KEY " " RECURRENT_KEY " attention.value_length attention.sliding_window attention.scale "
    "attention.layer_norm_rms_epsilon attention.layer_norm_epsilon attention.causal final_logit_softcapping "
    "expert_weights_norm norm_top_k_prob expert_weights_scale full_attention_interval ssm.inner_size "
    "rope.dimension_count rope.freq_base rope.freq_base_swa rope.global.freq_base rope.local.freq_base "
    "rope.scale_linear rope.scaling.type rope.scaling.factor rope.scaling.attn_factor "
    "rope.scaling.original_context_length rope.scaling.yarn_beta_fast rope.scaling.yarn_beta_slow "
    "rope.scaling.yarn_attn_factor rope.scaling.yarn_ext_factor rope.scaling.yarn_log_multiplier";

/* What dflash_spec.c reads. */
static const char head_keys[] = "block_size conv_kernel_size conv_group_size selector_rank selector_top_k logit_scale "
                                "embedding_scale target_layers target_hidden_size";

/* These describe the file, or matter only for pictures and embeddings. In text, a rope's sections share one position.
 */
static const char harmless_keys[] =
    "vocab_size tensor_data_layout pooling_type rope.scaling.finetuned general. quantize. split. vision. mm. "
    "mm_tokens_per_image image_token_id video_token_id vision_start_token_id vision_end_token_id mrope_sections "
    "rope.dimension_sections rope.mrope_section rope.mrope_interleaved";

static const struct {
    const char *names;
    double value;
} idle_keys[] = {
    {"attn_logit_softcapping attention.max_alibi_bias attention.clamp_kqv leading_dense_block_count "
     "expert_shared_count "
     "expert_group_count expert_group_used_count n_deepstack_layers use_parallel_residual rope.scaling.alpha",
     0},
    {"logit_scale embedding_scale residual_scale attention.value_scale expert_gating_func expert_group_count "
     "expert_group_used_count ssm.v_head_reordered rope.freq_scale rope.scaling.yarn_truncate attention.rope_pattern",
     1},
};

static bool is_all(const gguf_value *value, double wanted) {
    if (value->type == GGUF_STRING) return false;
    for (size_t i = 0; i < value->count; i++)
        if (gguf_float_at(value, i) != wanted) return false;
    return true;
}

static bool is_understood(const model_spec *spec, pl_string name, const gguf_value *value) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (text_is(name, sizes[i].name)) return true;
    for (size_t i = 0; i < COUNT_OF(idle_keys); i++)
        if (is_listed(idle_keys[i].names, name) && is_all(value, idle_keys[i].value)) return true;
    return is_listed(read_keys, name) || is_listed(harmless_keys, name) ||
           (!spec_has(spec, ROLE_TOKEN_EMBEDDING) && is_listed(head_keys, name));
}

pl_status refuse_unread_gguf_keys(const gguf_file *gguf, const model_spec *spec, pl_error *error) {
    const gguf_key start = key_of(spec, "");
    const pl_string prefix = text_from(start.text);
    size_t count;
    const gguf_value *values = gguf_values(gguf, &count);
    for (const gguf_value *value = values; value < values + count; value++) {
        pl_string key = value->key;
        if (is_listed("prism.hadamard.", key)) return refuse(key, error); /* the weights are stored rotated */
        if (!text_starts_with(key, prefix)) continue;
        if (!is_understood(spec, (pl_string){key.data + prefix.length, key.length - prefix.length}, value))
            return refuse(key, error);
    }
    return PL_OK;
}

/* ---- config.json ---- */

/* Whether one of the name's words, which underscores part, starts with one of the stems. */
static bool mentions(const char *name, const char *stems) {
    for (const char *word = name; *word; word++) {
        if (word > name && word[-1] != '_') continue;
        for (const char *rest = stems; *rest;) {
            pl_string stem = take_entry(&rest);
            if (strncmp(word, stem.data, stem.length) == 0) return true;
        }
    }
    return false;
}

/* Whether the value leaves the setting off. Attention's own scale is not 1, so no number leaves that alone. */
static bool is_off(const char *name, const json_t *value) {
    bool multiplies = mentions(name, "scal multiplier factor pct ratio");
    if (json_is_number(value))
        return multiplies ? json_number_value(value) == 1 && !strstr(name, "att") : json_number_value(value) == 0;
    if (json_is_array(value)) return !json_array_size(value);
    return json_is_null(value) || json_is_false(value) || json_read_equals(value, "default");
}

static bool is_read(const json_t *config, const architecture *arch, const char *name) {
    pl_string text = text_from(name);
    if (is_listed("rope_theta rope_scaling rope_parameters partial_rotary_factor scale_attn_weights", text))
        return true;
    if (strstr(name, "norm_eps")) /* beside the architecture's own key, another family's is a leftover */
        return json_read_member(config, arch->folder->keys.norm_epsilon) != NULL;
    if (strstr(name, "qk_norm")) return role_in(arch->roles, ROLE_Q_NORM);
    return arch->scales_queries && is_listed("rope_local_base_freq query_pre_attn_scalar", text);
}

/* A choice among names is idle when it names what is computed anyway. */
static bool is_other_choice(const architecture *arch, const char *name, const json_t *value) {
    const char *norms = arch->norm == NORM_RMS ? "rms rmsnorm rms_norm RMSNorm" : "layernorm layer_norm LayerNorm";
    const struct {
        const char *name, *usual;
    } choices[] = {{"output_gate_type", "swish silu"},
                   {"scoring_func", "softmax"},
                   {"norm_type", norms},
                   {"normalization_type", norms},
                   {"position_embedding_type", "rope rotary absolute"}};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (strcmp(name, choices[i].name) == 0)
            return !json_is_null(value) && !is_listed(choices[i].usual, json_read_string(value));
    return false;
}

pl_status refuse_unread_members(const json_t *config, const architecture *arch, pl_error *error) {
    static const char arithmetic[] =
        "rope rotary alibi scal multiplier softcap soft_cap clamp clip_qkv qk_norm norm_eps "
        "parallel_attn parallel_residual attention_chunk attn_temperature post_norm sandwich_norm swiglu_limit";
    static const char elsewhere[] = "loss init drop guidance vision visual image video audio mm_";
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)config, name, value) {
        bool counts = mentions(name, arithmetic) && !mentions(name, elsewhere) && !is_off(name, value);
        if ((counts && !is_read(config, arch, name)) || is_other_choice(arch, name, value))
            return refuse(text_from(name), error);
    }
    return PL_OK;
}

pl_status refuse_unread_rope_members(const json_t *rope, pl_error *error) {
    static const char known[] =
        "type rope_type rope_theta partial_rotary_factor factor original_max_position_embeddings low_freq_factor "
        "high_freq_factor attention_factor attn_factor mscale mscale_all_dim beta_fast beta_slow truncate finetuned "
        "mrope_section mrope_interleaved";
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)rope, name, value) {
        bool is_idle =
            json_is_null(value) || (strcmp(name, "extrapolation_factor") == 0 && json_number_value(value) == 1);
        if (!is_idle && !is_listed(known, text_from(name))) return refuse(text_from(name), error);
    }
    return PL_OK;
}
