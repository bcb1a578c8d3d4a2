/* A DFlash head is Qwen3's layers, so the models' readers take those, and this file the settings beyond them. */
#include "loader/dflash_spec.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "loader/members.h"

enum { USUAL_BLOCK = 16, UNSTATED = -1 };

/* Settings that are checked alike in both formats. */
typedef struct {
    int64_t taps[HEAD_MAX_TAPS], mask_token;
    size_t tap_count;
    uint32_t target_layers; /* 0 if unstated */
    int causal;             /* or UNSTATED */
    float embedding_scale;
} claims;

#define CLAIMS_INIT ((claims){.mask_token = UNSTATED, .causal = UNSTATED, .embedding_scale = 1})
#define AT(member) offsetof(head_config, member)

static const struct {
    const char *name; /* in both formats */
    size_t offset;
    uint32_t max;
} counts[] = {
    {"block_size", AT(block), HEAD_MAX_BLOCK},
    {"conv_kernel_size", AT(conv_taps), CONFIG_MAX_TAPS},
    {"conv_group_size", AT(conv_group), SPEC_MAX_WIDTH},
    {"selector_rank", AT(selector_rank), SPEC_MAX_WIDTH},
    {"selector_top_k", AT(selector_candidates), HEAD_MAX_CANDIDATES},
};

static uint32_t *count_in(head_spec *d, size_t index) {
    return (uint32_t *)((char *)&d->head + counts[index].offset);
}

static pl_status start(head_spec *d, pl_error *error) {
    const architecture *qwen3;
    TRY(architecture_by_gguf_name(text_from("qwen3"), &qwen3, error));
    d->arch = *qwen3;
    d->arch.name = d->arch.model_type = "dflash";
    d->arch.roles &= ~(ROLE(TOKEN_EMBEDDING) | ROLE(OUTPUT));
    d->head = (head_config){HEAD_DFLASH, .block = USUAL_BLOCK, .logit_scale = 1};
    return PL_OK;
}

static pl_status expect_same(const char *what, uint32_t own, uint32_t targets, pl_error *error) {
    if (!own || own == targets) return PL_OK;
    return error_set(error, PL_ERR_INVALID,
                     "it was made for a model whose %s is %" PRIu32 ", but this one's is %" PRIu32, what, own, targets);
}

static pl_status fit_to_target(head_spec *d, const claims *c, const model_config *target, pl_error *error) {
    TRY(expect_same("hidden size", d->spec.config.width, target->width, error));
    TRY(expect_same("number of layers", c->target_layers, target->layers, error));
    TRY(expect_same("vocabulary size", d->spec.config.vocab_size, target->vocab_size, error));
    for (size_t i = 0; i < c->tap_count; i++) {
        if (c->taps[i] < 0 || c->taps[i] >= target->layers)
            return error_set(error, PL_ERR_INVALID, "it reads layer %" PRId64 ", but the model's are 0 to %" PRIu32,
                             c->taps[i], target->layers - 1);
        d->head.taps[d->head.tap_count++] = (uint32_t)c->taps[i];
    }
    if (c->mask_token < 0) return error_set(error, PL_ERR_FORMAT, "mask_token_id is missing");
    if (c->mask_token >= target->vocab_size)
        return error_set(error, PL_ERR_INVALID, "its mask token is %" PRId64 ", but the model has %" PRIu32 " tokens",
                         c->mask_token, target->vocab_size);
    d->head.mask_token = (pl_token)c->mask_token;
    d->spec.config.vocab_size = target->vocab_size;
    return PL_OK;
}

static pl_status finish(head_spec *d, const claims *c, const model_config *target, pl_error *error) {
    head_config *h = &d->head;
    model_config *body = &d->spec.config;
    TRY(fit_to_target(d, c, target, error));
    if (body->layers > HEAD_MAX_LAYERS)
        return error_set(error, PL_ERR_UNSUPPORTED, "a head may have at most %d layers", HEAD_MAX_LAYERS);
    if (h->block < 2) return error_set(error, PL_ERR_FORMAT, "block_size must be at least 2");
    if (!h->conv_taps != !h->conv_group || (h->conv_group && body->width % h->conv_group))
        return error_set(error, PL_ERR_FORMAT, "conv_kernel_size needs a conv_group_size that divides the hidden size");
    if (!h->selector_rank != !h->selector_candidates)
        return error_set(error, PL_ERR_FORMAT, "selector_rank and selector_top_k need each other");
    if (!(h->logit_scale > 0 && c->embedding_scale > 0))
        return error_set(error, PL_ERR_FORMAT, "the scales of logits and embeddings must be above 0");
    for (uint32_t layer = 0; layer < body->layers; layer++) {
        uint32_t window = body->window[layer];
        if (window && window < h->block)
            return error_set(error, PL_ERR_UNSUPPORTED, "a sliding window shorter than block_size is not supported");
        h->sees_ahead[layer] = c->causal == UNSTATED ? !window : !c->causal;
    }
    h->logit_cap = MAX(h->logit_cap, 0);
    body->architecture = d->arch.name;
    body->embedding_gain = c->embedding_scale == 1 ? 0 : c->embedding_scale;
    h->body = *body;
    return PL_OK;
}

static pl_status expect_tap_count(size_t count, const char *key, pl_error *error) {
    if (count && count <= HEAD_MAX_TAPS) return PL_OK;
    return error_set(error, PL_ERR_FORMAT, "%s must list from 1 to %d layers", key, HEAD_MAX_TAPS);
}

/* ---- config.json ---- */

/* The published rule for a config that lists none: evenly from layer 1 to the third from the end. */
static void spread_taps(uint32_t count, claims *c) {
    for (c->tap_count = 0; c->tap_count < MIN(count, HEAD_MAX_TAPS); c->tap_count++)
        c->taps[c->tap_count] = count == 1
                                    ? c->target_layers / 2
                                    : llrint(1 + (double)c->tap_count * ((double)c->target_layers - 4) / (count - 1));
}

static int64_t index_in(const json_t *value) {
    return json_is_integer(value) ? json_integer_value(value) : UNSTATED;
}

static pl_status read_json_taps(const json_t *json, uint32_t own_layers, claims *c, pl_error *error) {
    const json_t *list = json_read_member(json, "target_layer_ids");
    TRY(member_count(json, "num_target_layers", CONFIG_MAX_LAYERS, &c->target_layers, error));
    if (!list && c->target_layers) {
        spread_taps(own_layers, c);
        return PL_OK;
    }
    TRY(expect_tap_count(json_array_size(list), "target_layer_ids", error));
    for (; c->tap_count < json_array_size(list); c->tap_count++)
        c->taps[c->tap_count] = index_in(json_array_get(list, c->tap_count));
    return PL_OK;
}

/* Takes out of `json` what no model may have. */
static pl_status read_flat_json(json_t *json, const model_config *target, head_spec *d, pl_error *error) {
    claims c = CLAIMS_INIT;
    bool causal = false;
    TRY(member_bool(json, "is_causal", &causal, error));
    if (json_read_member(json, "is_causal")) c.causal = causal;
    TRY(member_float(json, "final_logit_softcapping", &d->head.logit_cap, error));
    TRY(member_float(json, "output_multiplier", &d->head.logit_scale, error));
    TRY(member_float(json, "input_embedding_scale", &c.embedding_scale, error));
    json_object_del(json, "output_multiplier");
    json_object_del(json, "input_embedding_scale");
    json_object_del(json, "dflash_config");
    json_object_del(json, "is_causal");
    json_object_del(json, "final_logit_softcapping");
    TRY(spec_from_json(json, &d->spec, error));
    if (strcmp(d->spec.arch->name, "qwen3") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED, "a head's model_type must be qwen3, not %s",
                         d->spec.arch->model_type);
    d->spec.arch = &d->arch;

    for (size_t i = 0; i < COUNT_OF(counts); i++)
        TRY(member_count(json, counts[i].name, counts[i].max, count_in(d, i), error));
    c.mask_token = index_in(json_object_get(json, "mask_token_id"));
    TRY(read_json_taps(json, d->spec.config.layers, &c, error));
    return finish(d, &c, target, error);
}

pl_status dflash_spec_from_json(const json_t *json, const model_config *target, head_spec *out, pl_error *error) {
    TRY(start(out, error));
    json_t *own = json_object_get(json, "dflash_config");
    if (!json_is_object(own)) return error_set(error, PL_ERR_INVALID, "it has no dflash_config, so is no DFlash head");
    json_t *flat = json_deep_copy(json); /* a setting may stand at either level, and the inner one wins */
    pl_status status =
        flat && json_object_update(flat, own) == 0 ? read_flat_json(flat, target, out, error) : error_no_memory(error);
    json_decref(flat);
    return status;
}

/* ---- GGUF ---- */

static pl_status read_gguf_count(const gguf_file *gguf, const char *name, uint32_t max, uint32_t *out,
                                 pl_error *error) {
    char key[64];
    snprintf(key, sizeof key, "dflash.%s", name);
    int64_t value = *out;
    TRY(gguf_get_int(gguf, key, &value, error));
    if (value < 0 || value > max) return error_set(error, PL_ERR_FORMAT, "%s must be at most %" PRIu32, key, max);
    *out = (uint32_t)value;
    return PL_OK;
}

/* The file counts the embedding's output as layer 0. */
static pl_status read_gguf_taps(const gguf_file *gguf, claims *c, pl_error *error) {
    const gguf_value *list = gguf_find(gguf, "dflash.target_layers");
    bool is_list = list && list->is_array && (list->type == GGUF_I32 || list->type == GGUF_U32);
    TRY(expect_tap_count(is_list ? list->count : 0, "dflash.target_layers", error));
    for (; c->tap_count < list->count; c->tap_count++) c->taps[c->tap_count] = gguf_int_at(list, c->tap_count) - 1;
    return PL_OK;
}

pl_status dflash_spec_from_gguf(const gguf_file *gguf, const model_config *target, head_spec *out, pl_error *error) {
    TRY(start(out, error));
    pl_string name = {"", 0};
    TRY(gguf_get_string(gguf, "general.architecture", &name, error));
    if (!text_is(name, out->arch.name))
        return error_set(error, PL_ERR_INVALID, "the architecture of %s is %.*s, not dflash", gguf_path(gguf),
                         (int)MIN(name.length, 64), name.data);
    spec_start(&out->spec, &out->arch);
    out->spec.optional_biases = out->arch.optional_biases;
    TRY(spec_read_gguf_layers(gguf, &out->spec, error));

    claims c = CLAIMS_INIT;
    bool causal = false;
    TRY(gguf_get_bool(gguf, "dflash.attention.causal", &causal, error));
    if (gguf_find(gguf, "dflash.attention.causal")) c.causal = causal;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        TRY(read_gguf_count(gguf, counts[i].name, counts[i].max, count_in(out, i), error));
    TRY(gguf_get_float(gguf, "dflash.logit_scale", &out->head.logit_scale, error));
    TRY(gguf_get_float(gguf, "dflash.final_logit_softcapping", &out->head.logit_cap, error));
    TRY(gguf_get_float(gguf, "dflash.embedding_scale", &c.embedding_scale, error));
    TRY(gguf_get_int(gguf, "tokenizer.ggml.mask_token_id", &c.mask_token, error));
    TRY(read_gguf_taps(gguf, &c, error));
    const gguf_value *tokens = gguf_find(gguf, "tokenizer.ggml.tokens");
    out->spec.config.vocab_size = tokens ? (uint32_t)MIN(tokens->count, UINT32_MAX) : 0;
    return finish(out, &c, target, error);
}
