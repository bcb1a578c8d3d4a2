#include "loader/head.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "base/mem.h"
#include "format/folder.h"
#include "format/safetensors.h"
#include "layers/attention.h"
#include "layers/head_input.h"
#include "layers/selector.h"
#include "loader/source_parts.h"
#include "models/dflash.h"
#include "models/mtp.h"

enum { DIGEST_ROWS = 32 };

struct head_source {
    gguf_file *gguf; /* both are empty where the files are the target's */
    tensor_table safetensors;
    head_description head;
    model_binding binding;
    head_tensors tensors;
};

static pl_status bind_tensors(head_source *s, const binding_input *input, pl_error *error) {
    const model_config *body = &s->head.body.config;
    TRY(binding_make(&s->head.body, input, &s->binding, error));
    s->tensors = (head_tensors){body, .layers = s->binding.layers};
    if (!s->head.config.selector_rank) return PL_OK;
    const layer_tensors *selector = &s->binding.layers[body->layer_count - 1];
    s->tensors.predecessors = selector->at[SELECTOR_PREDECESSORS].weight;
    s->tensors.successors = selector->at[SELECTOR_SUCCESSORS].weight;
    return PL_OK;
}

static pl_status read_dflash_folder(head_source *s, const char *path, const model_config *target, pl_error *error) {
    json_t *config;
    TRY(folder_read_json(path, "config.json", &config, error));
    if (!config) return error_set(error, PL_ERR_IO, "%s has no config.json", path);
    pl_status status = dflash_describe_json(config, target, &s->head, error);
    json_decref(config);
    if (status != PL_OK) error_prefix(error, "%s/config.json", path);
    TRY(status);
    TRY(safetensors_open(path, &s->safetensors, error));
    return join_scales(&s->safetensors, s->head.body.quantization, error);
}

static pl_status open_dflash(head_source *s, const char *path, const source_options *options,
                             const model_config *target, pl_error *error) {
    binding_input input = {path, &s->safetensors, .notices = &options->notices, .own_prefix = "", .outer_start = ""};
    if (file_is_folder(path)) {
        TRY(source_quant_named(options->quant, &input.quant, error));
        TRY(read_dflash_folder(s, path, target, error));
    } else {
        TRY(gguf_open(path, &s->gguf, error));
        TRY(dflash_describe_gguf(s->gguf, target, &s->head, error));
        input.table = gguf_tensors(s->gguf);
        input.is_gguf = true;
    }
    return bind_tensors(s, &input, error);
}

/* A folder names the head's tensors from "mtp.". In GGUF the head is one more block, after the model's own. */
static pl_status open_mtp(head_source *s, const model_source *target, pl_error *error) {
    TRY(mtp_describe(&target->model, &s->head, error));
    binding_input input = {target->info.name,           &target->safetensors, .quant = target->quant,
                           .notices = &target->notices, .own_prefix = "mtp.", .outer_start = "mtp."};
    uint32_t block = target->model.config.blocks;
    const tensor_name own = tensor_name_of(GGUF_NAMES, block, "", false);
    const tensor_name outer = tensor_name_of(GGUF_NAMES, block, "nextn.", false);
    const tensor_name first = tensor_name_of(GGUF_NAMES, block, "nextn.eh_proj.weight", false);
    if (target->gguf) {
        input.table = gguf_tensors(target->gguf);
        input.is_gguf = true;
        input.own_prefix = own.text;
        input.outer_start = outer.text;
        input.first_block = block;
    }
    const char *sign = target->gguf ? first.text : "mtp.fc.weight";
    if (!tensor_table_find(input.table, sign))
        return error_set(error, PL_ERR_INVALID, "the model's files leave it out (there is no tensor %s)", sign);
    return bind_tensors(s, &input, error);
}

static pl_status keep_if_open(pl_status status, head_source **source) {
    if (status == PL_OK) return PL_OK;
    head_close(*source);
    *source = NULL;
    return status;
}

pl_status head_open_dflash(const char *path, const source_options *options, const model_config *target,
                           head_source **out, pl_error *error) {
    *out = mem_zalloc(1, sizeof **out);
    if (!*out) return error_no_memory(error);
    return keep_if_open(open_dflash(*out, path, options ? options : &(source_options){0}, target, error), out);
}

pl_status head_open_mtp(const model_source *target, head_source **out, pl_error *error) {
    *out = mem_zalloc(1, sizeof **out);
    if (!*out) return error_no_memory(error);
    return keep_if_open(open_mtp(*out, target, error), out);
}

void head_close(head_source *source) {
    if (!source) return;
    binding_free(&source->binding);
    model_config_free(&source->head.body.config);
    tensor_table_free(&source->safetensors);
    gguf_close(source->gguf);
    mem_free(source);
}

const head_config *head_source_config(const head_source *source) {
    return &source->head.config;
}

const head_tensors *head_source_tensors(const head_source *source) {
    return &source->tensors;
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

static pl_status digest_layer(const layer *l, const layer_tensors *tensors, XXH3_state_t *state, pl_error *error) {
    const weight_pair *at = tensors->at;
    if (l->kind == &dflash_input_kind) {
        TRY(digest_tensor(at[HEAD_INPUT_FC].weight, state, error));
        return digest_tensor(at[HEAD_INPUT_HIDDEN_NORM].weight, state, error);
    }
    if (l->kind != &attention_kind) return PL_OK;
    const weight_tensor *parts[] = {at[ATTENTION_K].weight, at[ATTENTION_K].bias, at[ATTENTION_K_NORM].weight,
                                    at[ATTENTION_V].weight, at[ATTENTION_V].bias};
    for (size_t i = 0; i < COUNT_OF(parts); i++) TRY(digest_tensor(parts[i], state, error));
    return PL_OK;
}

pl_status head_digest(const head_source *source, uint64_t digest[2], pl_error *error) {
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
        TRY(digest_layer(body->layers[i], &source->binding.layers[i], &state, error));
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    digest[0] = hash.low64;
    digest[1] = hash.high64;
    return PL_OK;
}
