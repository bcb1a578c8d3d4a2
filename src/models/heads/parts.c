#include "models/heads/parts.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/mem.h"

const folder_layout head_folder = {.bodies = {"", "model."}, .block_prefix = "layers.", .derived = {".inv_freq"}};

void expect_same(config_reader *r, const char *what, uint32_t own, uint32_t targets) {
    if (own && own != targets)
        config_fail(r, PL_ERR_INVALID, "it was made for a model whose %s is %" PRIu32 ", but this one's is %" PRIu32,
                    what, own, targets);
}

void expect_switch(config_reader *r, const char *name, bool wanted) {
    if (config_bool(r, SETTING(name, NULL), wanted) != wanted)
        config_fail(r, PL_ERR_UNSUPPORTED, "%s: %s is not supported", name, wanted ? "false" : "true");
}

void expect_one_of(config_reader *r, const char *name, const char *const *wanted) {
    if (!config_has(r, SETTING(name, NULL))) return;
    const json_t *value = json_object_get(r->json, name);
    for (const char *const *each = wanted; *each; each++)
        if (json_read_equals(value, *each)) return;
    config_fail(r, PL_ERR_UNSUPPORTED, "a head's %s must be %s, not %.64s", name, wanted[0],
                json_is_string(value) ? json_string_value(value) : "a value that is not text");
}

void read_head(const head_reader *h, uint32_t usual_context) {
    config_reader *r = h->r;
    model_config *body = &r->model->config;
    read_model(r, (model_defaults){.context = usual_context,
                                   .vocab_size = h->target->vocab_size,
                                   .norm.epsilon = 1e-6f,
                                   .borrows_vocabulary = true});
    const gguf_value *tokens = r->gguf ? gguf_find(r->gguf, "tokenizer.ggml.tokens") : NULL;
    if (tokens) body->vocab_size = (uint32_t)MIN(tokens->count, UINT32_MAX);
    expect_same(r, "vocabulary size", body->vocab_size, h->target->vocab_size);
    body->vocab_size = h->target->vocab_size;
    r->model->tied = false;
}

/* ---- Taps ---- */

void add_tap(const head_reader *h, int64_t block) {
    if (block < 0 || block >= h->target->blocks)
        config_fail(h->r, PL_ERR_INVALID, "it reads layer %" PRId64 ", but the model's are 0 to %" PRIu32, block,
                    h->target->blocks - 1);
    if (h->head->tap_count == HEAD_MAX_TAPS)
        config_fail(h->r, PL_ERR_UNSUPPORTED, "it reads more than %d layers", HEAD_MAX_TAPS);
    else
        h->head->taps[h->head->tap_count++] = (uint32_t)block;
}

static void fail_to_list(config_reader *r, const char *name) {
    config_fail(r, PL_ERR_FORMAT, "%s must list from 1 to %d layers", name, HEAD_MAX_TAPS);
}

void read_json_taps(const head_reader *h, const json_t *config, const char *name, int first) {
    const json_t *list = json_object_get(config, name);
    if (!json_array_size(list)) fail_to_list(h->r, name);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *entry = json_array_get(list, i);
        if (!json_is_integer(entry)) fail_to_list(h->r, name);
        add_tap(h, MAX(json_integer_value(entry), INT32_MIN) - first);
    }
}

/* The file counts the embedding's output as layer 0. */
void read_gguf_taps(const head_reader *h) {
    const gguf_key key = config_gguf_key(h->r, "target_layers");
    const gguf_value *list = gguf_find(h->r->gguf, key.text);
    size_t count = list && list->is_array && (list->type == GGUF_I32 || list->type == GGUF_U32) ? list->count : 0;
    if (!count) fail_to_list(h->r, key.text);
    for (size_t i = 0; i < count; i++) add_tap(h, gguf_int_at(list, i) - 1);
}

/* ---- The embedding and the output head ---- */

static const stored_tensor *find(const head_reader *h, const char *in_gguf, const char *in_folder) {
    if (h->r->gguf) return tensor_table_find(h->tensors, in_gguf);
    const stored_tensor *found = NULL;
    for (const char *const *start = head_folder.bodies; !found && *start; start++) {
        char name[64];
        snprintf(name, sizeof name, "%s%s", *start, in_folder);
        found = tensor_table_find(h->tensors, name);
    }
    return found;
}

static bool borrows(const head_reader *h, const char *in_gguf, const char *in_folder) {
    if (find(h, in_gguf, in_folder)) return false;
    expect_same(h->r, "hidden size", h->r->model->config.width, h->target->width);
    return true;
}

embedding_layer read_head_embedding(const head_reader *h) {
    return (embedding_layer){{.kind = &embedding_kind},
                             .borrowed = borrows(h, "token_embd.weight", "embed_tokens.weight")};
}

output_layer read_head_output(const head_reader *h) {
    uint32_t all = h->target->vocab_size;
    const stored_tensor *map = tensor_table_find(h->tensors, "d2t");
    uint32_t stated = config_count(h->r, SETTING("draft_vocab_size", NULL), all, all);
    if (!map && stated != all)
        config_fail(h->r, PL_ERR_FORMAT, "tensor d2t is missing, which a draft_vocab_size of %" PRIu32 " needs",
                    stated);
    if (map && (map->dims != 1 || !map->shape[0] || map->shape[0] > all))
        config_fail(h->r, PL_ERR_FORMAT, "tensor d2t must list from 1 to %" PRIu32 " tokens", all);
    h->head->own_tokens = map ? (uint32_t)map->shape[0] : 0;
    return (output_layer){{.kind = &output_kind},
                          .borrowed = !map && borrows(h, "output.weight", "lm_head.weight"),
                          .tokens = h->head->own_tokens};
}
