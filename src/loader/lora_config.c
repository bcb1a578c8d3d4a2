#include "loader/lora_config.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"
#include "tokenizer/pattern.h"

/* ---- What is refused ---- */

/* These are read here, or concern only training, or say what the names of the tensors say too. */
static const char *const understood[] = {
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "ensure_weight_tying",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "lora_dropout",
    "megatron_core",
    "peft_type",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "runtime_config",
    "target_modules",
    "task_type",
    "use_rslora",
};

static bool is_off(const json_t *value) {
    return json_is_null(value) || json_is_false(value) || json_read_equals(value, "none") ||
           (json_is_array(value) && !json_array_size(value)) || (json_is_object(value) && !json_object_size(value));
}

/* The other ways to start an adapter, such as PiSSA and LoftQ, change the model's weights too. */
static bool start_keeps_model(const json_t *how) {
    return json_is_true(how) || json_read_equals(how, "gaussian") || json_read_equals(how, "eva") ||
           json_read_equals(how, "orthogonal");
}

static bool is_understood(const char *key, const json_t *value) {
    for (size_t i = 0; i < COUNT_OF(understood); i++)
        if (strcmp(key, understood[i]) == 0) return true;
    return is_off(value) || (strcmp(key, "init_lora_weights") == 0 && start_keeps_model(value));
}

pl_status lora_config_check(const json_t *config, pl_error *error) {
    const json_t *type = json_object_get(config, "peft_type");
    if (!json_read_equals(type, "LORA"))
        return error_set(error, PL_ERR_UNSUPPORTED, "peft_type is \"%.40s\", and only LORA is supported",
                         json_read_string(type).data);
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)config, key, value) {
        if (is_understood(key, value)) continue;
        buf shown = {0};
        json_write_value(&shown, value);
        error_write(error, PL_ERR_UNSUPPORTED,
                    "\"%.60s\": %.80s is not supported; merge the adapter into its model with PEFT's merge_and_unload",
                    key, buf_text(&shown));
        buf_free(&shown);
        return PL_ERR_UNSUPPORTED;
    }
    return PL_OK;
}

/* ---- Scales ---- */

/* Gives `value` to each module that has none yet and whose name ends, after a dot, in a match of `key`. */
static pl_status assign_matches(const char *key, const json_t *value, const tensor_table *changes,
                                const json_t **values, pl_error *error) {
    buf source = {0};
    pattern regex = {0};
    pattern_scratch scratch = {0};
    buf_printf(&source, "^(.*\\.)?(%s)$", key);
    pl_status status = source.failed ? error_no_memory(error) : pattern_compile(text_of(&source), true, &regex, error);
    for (size_t i = 0; status == PL_OK && i < changes->count; i++) {
        const char *name = changes->tensors[i].name;
        pattern_search search = {&regex, {name, .length = strlen(name) - strlen(".weight")}, .scratch = &scratch};
        if (!values[i] && utf8_is_valid(name, search.text.length)) status = pattern_next(&search, error);
        if (search.found) values[i] = value;
    }
    pattern_scratch_free(&scratch);
    pattern_free(&regex);
    buf_free(&source);
    return status;
}

/* Finds a setting's number for each module: that of the first pattern that matches, or else the general one. */
static pl_status read_by_module(const json_t *config, const char *general, const char *by_pattern,
                                const tensor_table *changes, const json_t **values, pl_error *error) {
    json_t *patterns = json_read_member(config, by_pattern), *value;
    if (patterns && !json_is_object(patterns))
        return error_set(error, PL_ERR_FORMAT, "%s is not an object", by_pattern);
    const char *key;
    json_object_foreach(patterns, key, value) {
        pl_status status = assign_matches(key, value, changes, values, error);
        if (status != PL_OK) error_prefix(error, "\"%.80s\" in %s", key, by_pattern);
        TRY(status);
    }
    for (size_t i = 0; i < changes->count; i++) {
        const char *where = values[i] ? by_pattern : general;
        if (!values[i]) values[i] = json_object_get(config, general);
        if (!json_is_number(values[i]) || fabs(json_number_value(values[i])) > FLT_MAX)
            return error_set(error, PL_ERR_FORMAT, "%s gives no number for %s", where, changes->tensors[i].name);
    }
    return PL_OK;
}

static pl_status set_scales(const json_t *config, const tensor_table *changes, lora_pair *pairs, const json_t **ranks,
                            const json_t **alphas, pl_error *error) {
    TRY(read_by_module(config, "r", "rank_pattern", changes, ranks, error));
    TRY(read_by_module(config, "lora_alpha", "alpha_pattern", changes, alphas, error));
    const json_t *rslora = json_read_member(config, "use_rslora");
    if (rslora && !json_is_boolean(rslora)) return error_set(error, PL_ERR_FORMAT, "use_rslora is not true or false");
    for (size_t i = 0; i < changes->count; i++) {
        double rank = json_number_value(ranks[i]);
        if (rank != pairs[i].rank)
            return error_set(error, PL_ERR_FORMAT, "it gives the rank %g to %s, which has %" PRIu32, rank,
                             pairs[i].a->name, pairs[i].rank);
        pairs[i].scale = (float)(json_number_value(alphas[i]) / (json_is_true(rslora) ? sqrt(rank) : rank));
    }
    return PL_OK;
}

pl_status lora_config_set_scales(const json_t *config, const tensor_table *changes, lora_pair *pairs, pl_error *error) {
    const json_t **values = mem_zalloc(2 * changes->count, sizeof(const json_t *));
    if (!values) return error_no_memory(error);
    pl_status status = set_scales(config, changes, pairs, values, values + changes->count, error);
    mem_free(values);
    return status;
}
