#include "loader/head.h"

#include <string.h>
#include <strings.h>

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "base/mem.h"
#include "format/folder.h"
#include "format/safetensors.h"
#include "layers/attention.h"
#include "layers/head_input.h"
#include "layers/selector.h"
#include "loader/head_parts.h"
#include "loader/source_parts.h"
#include "models/heads/describe.h"
#include "models/heads/mtp.h"

enum { DIGEST_ROWS = 32 };

struct head_source {
    gguf_file *gguf; /* both are empty where the files are the target's */
    tensor_table safetensors;
    head_description head;
    model_binding binding;
    pl_token *token_map;
    head_tensors tensors;
};

static pl_status bind_tensors(head_source *s, const binding_input *input, pl_error *error) {
    const model_config *body = &s->head.body.config;
    TRY(binding_make(&s->head.body, input, &s->binding, error));
    s->tensors = (head_tensors){body, .layers = s->binding.layers, .token_map = s->token_map};
    if (!s->head.config.selector_rank) return PL_OK;
    const layer_tensors *selector = &s->binding.layers[body->layer_count - 1];
    s->tensors.predecessors = selector->at[SELECTOR_PREDECESSORS].weight;
    s->tensors.successors = selector->at[SELECTOR_SUCCESSORS].weight;
    return PL_OK;
}

/* ---- MTP, which is named as a part of its target ---- */

static tensor_name mtp_prefix(const model_description *target, bool is_gguf) {
    uint32_t block = target->config.blocks;
    if (is_gguf) return tensor_name_of(GGUF_NAMES, block, "", false);
    if (target->mtp && !target->mtp->folder_start)
        return tensor_name_of((name_scheme){"model.", "layers."}, block, "", false);
    return tensor_name_of((name_scheme){.start = target->mtp ? target->mtp->folder_start : "mtp."}, NO_BLOCK, "",
                          false);
}

/* Some heads come with copies of the target's embedding and output head. */
static pl_status bind_mtp(head_source *s, binding_input input, const model_description *target, pl_error *error) {
    static const char *const copies[] = {".embed_tokens.weight", ".shared_head.head.weight", ".shared_head_head.weight",
                                         NULL};
    const tensor_name prefix = mtp_prefix(target, input.is_gguf);
    bool is_next_block = input.is_gguf || !target->mtp->folder_start;
    input.own_prefix = prefix.text;
    input.passed_over = copies;
    input.block_start = is_next_block ? "model." : prefix.text;
    input.first_block = is_next_block ? target->config.blocks : 0;
    return bind_tensors(s, &input, error);
}

bool source_has_mtp(const model_source *model) {
    const tensor_name prefix = mtp_prefix(&model->model, model->gguf != NULL);
    const tensor_table *table = source_table(model);
    for (size_t i = 0; i < table->count; i++)
        if (strncmp(table->tensors[i].name, prefix.text, strlen(prefix.text)) == 0) return true;
    return false;
}

static pl_status open_own(head_source *s, const model_source *target, pl_error *error) {
    TRY(mtp_describe(&target->model, &s->head, error));
    if (!source_has_mtp(target))
        return error_set(error, PL_ERR_INVALID, "the model's files leave it out (there is no tensor %s*)",
                         mtp_prefix(&target->model, target->gguf != NULL).text);
    const binding_input input = {target->info.name, source_table(target), target->gguf != NULL, target->quant,
                                 .notices = &target->notices};
    return bind_mtp(s, input, &target->model, error);
}

/* ---- Files of a head's own ---- */

/* GGUF lists the token of each logit. A folder lists how far that token is beyond the logit's index. */
static pl_status read_token_map(head_source *s, const binding_input *input, pl_error *error) {
    const head_config *config = &s->head.config;
    if (!config->own_tokens) return PL_OK;
    const stored_tensor *stored = tensor_table_find(input->table, "d2t");
    if (strcasecmp(stored->type_name, "I64") != 0)
        return error_set(error, PL_ERR_UNSUPPORTED, "%s: tensor d2t has the type %s, not I64", input->path,
                         stored->type_name);
    int64_t *listed = mem_alloc(config->own_tokens, sizeof *listed);
    s->token_map = mem_alloc(config->own_tokens, sizeof *s->token_map);
    pl_status status = listed && s->token_map ? file_read_at(stored->file, stored->offset, listed,
                                                             config->own_tokens * sizeof *listed, error)
                                              : error_no_memory(error);
    for (uint32_t i = 0; status == PL_OK && i < config->own_tokens; i++) {
        uint64_t token = (uint64_t)listed[i] + (input->is_gguf ? 0 : i);
        s->token_map[i] = (pl_token)token;
        if (token >= config->vocab_size)
            status = error_set(error, PL_ERR_INVALID, "%s: entry %u of tensor d2t is not one of the model's %u tokens",
                               input->path, i, config->vocab_size);
    }
    mem_free(listed);
    return status;
}

/* Paceline rates a proposal by its probability, and not by DSpark's confidence head. It computes all of an assistant's
 * logits, and so needs no clusters of tokens to choose among. */
static pl_status bind_whole(head_source *s, binding_input input, pl_error *error) {
    static const char *const unneeded[] = {"d2t",
                                           "t2d",
                                           "confidence_head.proj.weight",
                                           "confidence_head.proj.bias",
                                           "conf_proj.weight",
                                           "conf_proj.bias",
                                           "masked_embedding.centroids.weight",
                                           "masked_embedding.token_ordering",
                                           "masked_embd_centroids.weight",
                                           "masked_embd_ordering",
                                           NULL};
    input.own_prefix = "";
    input.passed_over = unneeded;
    TRY(read_token_map(s, &input, error));
    return bind_tensors(s, &input, error);
}

/* EAGLE-3's first trainers call its only block "midlayer". */
static pl_status number_only_block(tensor_table *table, pl_error *error) {
    static const char old[] = "midlayer.", usual[sizeof old] = "layers.0.";
    for (size_t i = 0; i < table->count; i++) {
        char *found = strstr(table->tensors[i].name, old);
        if (found) memcpy(found, usual, sizeof usual - 1);
    }
    return tensor_table_sort(table, error);
}

static pl_status describe_folder(head_source *s, const char *path, const json_t *config, const model_config *target,
                                 pl_error *error) {
    if (!config) return error_set(error, PL_ERR_IO, "%s has no config.json", path);
    if (head_kind_of_json(config) == NOT_A_HEAD)
        return error_set(error, PL_ERR_INVALID, "%s/config.json does not describe a draft head", path);
    TRY(safetensors_open(path, &s->safetensors, error));
    TRY(number_only_block(&s->safetensors, error));
    pl_status status = head_describe_json(config, &s->safetensors, target, &s->head, error);
    if (status != PL_OK) error_prefix(error, "%s/config.json", path);
    return status;
}

static pl_status open_folder(head_source *s, const char *path, const source_options *options,
                             const model_config *target, pl_error *error) {
    binding_input input = {path, &s->safetensors, .notices = &options->notices};
    TRY(source_quant_named(options->quant, &input.quant, error));
    json_t *config;
    TRY(folder_read_json(path, "config.json", &config, error));
    pl_status status = describe_folder(s, path, config, target, error);
    json_decref(config);
    TRY(status);
    TRY(join_scales(&s->safetensors, s->head.body.quantization, error));
    return bind_whole(s, input, error);
}

static pl_status open_gguf(head_source *s, const char *path, const source_options *options,
                           const model_description *target, pl_error *error) {
    TRY(gguf_open(path, &s->gguf, error));
    const binding_input input = {path, gguf_tensors(s->gguf), true, .notices = &options->notices};
    head_kind kind = head_kind_of_gguf(s->gguf);
    if (kind == NOT_A_HEAD) return error_set(error, PL_ERR_INVALID, "%s is not a draft head", path);
    if (kind == HEAD_MTP) {
        TRY(mtp_describe_gguf(s->gguf, target, &s->head, error));
        return bind_mtp(s, input, target, error);
    }
    TRY(head_describe_gguf(s->gguf, &target->config, &s->head, error));
    return bind_whole(s, input, error);
}

pl_status head_kind_at(const char *path, head_kind *out, pl_error *error) {
    json_t *config = NULL;
    gguf_file *gguf = NULL;
    pl_status status =
        file_is_folder(path) ? folder_read_json(path, "config.json", &config, NULL) : gguf_open(path, &gguf, NULL);
    *out = gguf ? head_kind_of_gguf(gguf) : head_kind_of_json(config);
    json_decref(config);
    gguf_close(gguf);
    return status == PL_ERR_MEMORY ? error_no_memory(error) : PL_OK;
}

static pl_status keep_if_open(pl_status status, head_source **source) {
    if (status == PL_OK) return PL_OK;
    head_close(*source);
    *source = NULL;
    return status;
}

pl_status head_open(const char *path, const source_options *options, const model_source *target, head_source **out,
                    pl_error *error) {
    *out = mem_zalloc(1, sizeof **out);
    if (!*out) return error_no_memory(error);
    const source_options how = options ? *options : (source_options){0};
    return keep_if_open(file_is_folder(path) ? open_folder(*out, path, &how, &target->model.config, error)
                                             : open_gguf(*out, path, &how, &target->model, error),
                        out);
}

pl_status head_open_mtp(const model_source *target, head_source **out, pl_error *error) {
    *out = mem_zalloc(1, sizeof **out);
    if (!*out) return error_no_memory(error);
    return keep_if_open(open_own(*out, target, error), out);
}

void head_close(head_source *source) {
    if (!source) return;
    binding_free(&source->binding);
    model_config_free(&source->head.body.config);
    tensor_table_free(&source->safetensors);
    gguf_close(source->gguf);
    mem_free(source->token_map);
    mem_free(source);
}

const head_config *head_source_config(const head_source *source) {
    return &source->head.config;
}

const head_tensors *head_source_tensors(const head_source *source) {
    return &source->tensors;
}

const model_binding *head_source_binding(const head_source *source) {
    return &source->binding;
}

uint64_t head_weight_bytes(const head_source *source) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < source->binding.view_count; i++) {
        const weight_tensor *tensor = &source->binding.views[i].tensor;
        bytes += quant_held_bytes(tensor->traits, tensor->rows, tensor->cols);
    }
    return bytes;
}

static pl_status digest_tensor(const weight_tensor *tensor, XXH3_state_t *state, pl_error *error) {
    if (!tensor) return PL_OK;
    size_t row_bytes = quant_row_bytes(tensor->traits, tensor->cols);
    void *rows = mem_alloc(DIGEST_ROWS, row_bytes);
    pl_status status = rows ? PL_OK : error_no_memory(error);
    for (uint32_t first = 0; status == PL_OK && first < tensor->rows; first += DIGEST_ROWS) {
        uint32_t count = MIN(DIGEST_ROWS, tensor->rows - first);
        status = tensor->read(tensor, first, count, rows, error);
        if (status == PL_OK) XXH3_128bits_update(state, rows, count * row_bytes);
    }
    mem_free(rows);
    return status;
}

static pl_status digest_layer(const layer *l, const layer_tensors *tensors, kv_type kv, XXH3_state_t *state,
                              pl_error *error) {
    const weight_pair *at = tensors->at;
    if (l->kind == &dflash_input_kind) {
        TRY(digest_tensor(at[HEAD_INPUT_FC].weight, state, error));
        return digest_tensor(at[HEAD_INPUT_HIDDEN_NORM].weight, state, error);
    }
    if (l->kind != &attention_kind) return PL_OK;
    const weight_tensor *parts[] = {at[ATTENTION_K].weight, at[ATTENTION_K].bias, at[ATTENTION_K_NORM].weight,
                                    at[ATTENTION_V].weight, at[ATTENTION_V].bias};
    for (size_t i = 0; i < COUNT_OF(parts); i++) TRY(digest_tensor(parts[i], state, error));
    if (kv != KV_K12V8) return PL_OK;
    TRY(digest_tensor(at[ATTENTION_Q].bias, state, error)); /* these two change how the keys are balanced */
    return digest_tensor(at[ATTENTION_Q_NORM].weight, state, error);
}

pl_status head_digest(const head_source *source, kv_type kv, uint64_t digest[2], pl_error *error) {
    const head_config *config = &source->head.config;
    const model_config *body = &source->head.body.config;
    const rope_table *rope = &body->ropes[0];
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, config->taps, config->tap_count * sizeof *config->taps);
    XXH3_128bits_update(&state, rope->frequencies, rope->dim / 2 * sizeof *rope->frequencies);
    XXH3_128bits_update(&state, (float[]){rope->gain, body->layers[0]->norm.epsilon}, 2 * sizeof(float));
    for (uint32_t i = 0; i < body->layer_count; i++)
        TRY(digest_layer(body->layers[i], &source->binding.layers[i], kv, &state, error));
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    digest[0] = hash.low64;
    digest[1] = hash.high64;
    return PL_OK;
}
