#include "config/unread_settings.h"

#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "config/members.h"
#include "layers/attention.h"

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

static void refuse(config_reader *r, pl_string name) {
    config_fail(r, PL_ERR_UNSUPPORTED, "the setting %.*s is not supported, and ignoring it could change the results",
                (int)MIN(name.length, 96), name.data);
}

/* ---- GGUF ---- */

/* Converters write these for families that have no use for them. A size that mattered would show in the tensors. */
static const char leftover_keys[] =
    "attention.layer_norm_rms_epsilon attention.layer_norm_epsilon feed_forward_length expert_used_count "
    "expert_feed_forward_length expert_shared_feed_forward_length";

/* These describe the file, or matter only for pictures and embeddings. In text, a rope's sections share one position.
 */
static const char harmless_keys[] =
    "vocab_size tensor_data_layout pooling_type rope.scaling.finetuned general. quantize. split. vision. audio. mm. "
    "mm_tokens_per_image image_token_id video_token_id vision_start_token_id vision_end_token_id mrope_sections "
    "rope.dimension_sections rope.mrope_section rope.mrope_interleaved";

/* Each of these does nothing when it has the given value. */
static const struct {
    const char *names;
    double value;
} idle_keys[] = {
    {"attn_logit_softcapping final_logit_softcapping attention.scale attention.sliding_window attention.max_alibi_bias "
     "attention.clamp_kqv leading_dense_block_count expert_count expert_shared_count "
     "expert_group_count expert_group_used_count n_deepstack_layers use_parallel_residual rope.scaling.alpha",
     0},
    {"logit_scale embedding_scale residual_scale attention.value_scale expert_gating_func expert_group_count "
     "expert_group_used_count ssm.v_head_reordered rope.freq_scale rope.scaling.yarn_truncate attention.rope_pattern "
     "attention.causal",
     1},
};

static bool is_all(const gguf_value *value, double wanted) {
    if (value->type == GGUF_STRING) return false;
    for (size_t i = 0; i < value->count; i++)
        if (gguf_float_at(value, i) != wanted) return false;
    return true;
}

static bool is_understood(const config_reader *r, pl_string name, const gguf_value *value) {
    for (size_t i = 0; i < COUNT_OF(idle_keys); i++)
        if (is_listed(idle_keys[i].names, name) && is_all(value, idle_keys[i].value)) return true;
    return is_listed(buf_text(&r->understood), name) || is_listed(leftover_keys, name) ||
           is_listed(harmless_keys, name);
}

void refuse_unread_gguf_keys(config_reader *r) {
    char start[sizeof(gguf_key)];
    snprintf(start, sizeof start, "%s.", r->model->family->gguf_name);
    const pl_string prefix = text_from(start);
    size_t count;
    const gguf_value *values = gguf_values(r->gguf, &count);
    for (const gguf_value *value = values; value < values + count; value++) {
        pl_string key = value->key;
        if (is_listed("prism.hadamard.", key)) refuse(r, key); /* the weights are stored rotated */
        if (!text_starts_with(key, prefix)) continue;
        if (!is_understood(r, (pl_string){key.data + prefix.length, key.length - prefix.length}, value)) refuse(r, key);
    }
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

static bool was_read(const config_reader *r, const char *name) {
    return is_listed(buf_text(&r->understood), text_from(name));
}

static bool has_head_norms(const model_config *config) {
    for (uint32_t i = 0; i < config->layer_count; i++)
        if (config->layers[i]->kind == &attention_kind && ((const attention_layer *)config->layers[i])->norms_heads)
            return true;
    return false;
}

static bool is_accounted_for(const config_reader *r, const json_t *config, const char *name) {
    if (is_listed("rope_theta rope_scaling rope_parameters partial_rotary_factor scale_attn_weights", text_from(name)))
        return true;
    if (was_read(r, name)) return true;
    if (strstr(name, "norm_eps")) /* beside the family's own name for it, another family's is a leftover */
        return json_read_member(config, r->epsilon_name) != NULL;
    return strstr(name, "qk_norm") && has_head_norms(&r->model->config);
}

static void refuse_switches(config_reader *r, const json_t *config) {
    static const struct {
        const char *name;
        bool usual;
    } switches[] = {{"scale_attn_weights", true},
                    {"scale_attn_by_inverse_layer_idx", false},
                    {"is_causal", true},
                    {"use_bidirectional_attention", false},
                    {"attn_output_gate", true}};
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        bool value = switches[i].usual;
        if (!was_read(r, switches[i].name)) CONFIG_TRY(r, member_bool(config, switches[i].name, &value, r->error));
        if (value != switches[i].usual)
            config_fail(r, PL_ERR_UNSUPPORTED, "%s: %s is not supported", switches[i].name, value ? "true" : "false");
    }
}

/* A choice among names is idle when it names what is computed anyway. */
static bool is_other_choice(const config_reader *r, const char *name, const json_t *value) {
    const char *norms = r->norm.kind == NORM_RMS ? "rms rmsnorm rms_norm RMSNorm" : "layernorm layer_norm LayerNorm";
    const struct {
        const char *name, *usual;
    } choices[] = {{"output_gate_type", "swish silu"},
                   {"scoring_func", "softmax"},
                   {"norm_type", norms},
                   {"normalization_type", norms},
                   {"position_embedding_type", "rope rotary absolute"}};
    for (size_t i = 0; i < COUNT_OF(choices); i++)
        if (strcmp(name, choices[i].name) == 0)
            return !json_is_null(value) && !was_read(r, name) && !is_listed(choices[i].usual, json_read_string(value));
    return false;
}

void refuse_unread_members(config_reader *r, const json_t *config) {
    static const char arithmetic[] =
        "rope rotary alibi scal multiplier softcap soft_cap clamp clip_qkv qk_norm norm_eps "
        "parallel_attn parallel_residual attention_chunk attn_temperature post_norm sandwich_norm swiglu_limit";
    static const char elsewhere[] = "loss init drop guidance vision visual image video audio mm_";
    const char *name;
    json_t *value;
    refuse_switches(r, config);
    json_object_foreach((json_t *)config, name, value) {
        bool counts = mentions(name, arithmetic) && !mentions(name, elsewhere) && !is_off(name, value);
        if ((counts && !is_accounted_for(r, config, name)) || (is_other_choice(r, name, value) && !was_read(r, name)))
            refuse(r, text_from(name));
    }
}

void refuse_unread_rope_members(config_reader *r, const json_t *rope) {
    static const char known[] =
        "type rope_type rope_theta partial_rotary_factor factor original_max_position_embeddings low_freq_factor "
        "high_freq_factor attention_factor attn_factor mscale mscale_all_dim beta_fast beta_slow truncate finetuned "
        "mrope_section mrope_interleaved";
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)rope, name, value) {
        bool is_idle =
            json_is_null(value) || (strcmp(name, "extrapolation_factor") == 0 && json_number_value(value) == 1);
        if (!is_idle && !is_listed(known, text_from(name)) && !was_read(r, name)) refuse(r, text_from(name));
    }
}
