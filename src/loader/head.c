/* Finds a head's tensors. */
#include "loader/head.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include "base/mem.h"
#include "format/folder.h"
#include "format/safetensors.h"
#include "loader/dflash_spec.h"
#include "loader/source_parts.h"

enum { MAX_NAMED = 8 + 4 * HEAD_MAX_LAYERS, DIGEST_ROWS = 32 };

struct head_source {
    gguf_file *gguf; /* both empty where the files are the target's */
    tensor_table safetensors;
    head_spec parts;
    folder_names mtp_names;
    binding_input input;
    named_tensor named[MAX_NAMED];
    model_binding binding;
    head_tensors tensors;
};

/* A tensor's name in each format. */
typedef struct {
    const char *in_folder, *in_gguf;
} spelling;

static void want(head_source *s, spelling prefix, spelling name, named_tensor tensor) {
    bool is_gguf = s->input.is_gguf;
    snprintf(tensor.name, sizeof tensor.name, "%s%s", is_gguf ? prefix.in_gguf : prefix.in_folder,
             is_gguf ? name.in_gguf : name.in_folder);
    s->named[s->input.named_count++] = tensor;
}

#define WANT(in_folder, in_gguf, place, ...)                                                                           \
    want(s, prefix, (spelling){in_folder, in_gguf}, (named_tensor){.shape = {__VA_ARGS__}, .slot = &(place)})

static void want_convolution(head_source *s, uint32_t layer, spelling branch, convolution_tensors *tensors) {
    const head_config *h = &s->parts.head;
    char in_folder[48], in_gguf[48];
    snprintf(in_folder, sizeof in_folder, "layers.%" PRIu32 ".%s_conv.", layer, branch.in_folder);
    snprintf(in_gguf, sizeof in_gguf, "blk.%" PRIu32 ".%s_conv_", layer, branch.in_gguf);
    const spelling prefix = {in_folder, in_gguf};
    uint64_t width = h->body.width, taps = h->conv_taps;
    WANT("base_kernel", "base", tensors->base, 2, taps, width);
    WANT("kernel_projection.weight", "proj.weight", tensors->projection, 2 * taps * width / h->conv_group, width);
}

static void want_dflash(head_source *s) {
    const head_config *h = &s->parts.head;
    head_tensors *t = &s->tensors;
    uint64_t width = h->body.width, vocab = h->body.vocab_size, rank = h->selector_rank;
    spelling prefix = {"", ""};
    WANT("fc.weight", "fc.weight", t->fc, width, h->tap_count * width);
    WANT("hidden_norm.weight", "enc.output_norm.weight", t->hidden_norm, width);
    WANT("norm.weight", "output_norm.weight", t->body.output_norm.weight, width);
    for (uint32_t layer = 0; h->conv_taps && layer < h->body.layers; layer++) {
        want_convolution(s, layer, (spelling){"attention", "attn"}, &t->around_attention[layer]);
        want_convolution(s, layer, (spelling){"mlp", "ffn"}, &t->around_ffn[layer]);
    }
    if (!rank) return;
    prefix = (spelling){"candidate_selector.", "selector_"};
    WANT("hidden_projection.weight", "hidden.weight", t->selector, rank, width);
    WANT("predecessor_codebook", "predecessor.weight", t->predecessors, vocab, rank);
    WANT("successor_codebook", "successor.weight", t->successors, vocab, rank);
}

static void want_mtp(head_source *s, spelling prefix) {
    head_tensors *t = &s->tensors;
    uint64_t width = s->parts.head.body.width;
    WANT("fc.weight", "nextn.eh_proj.weight", t->fc, width, 2 * width);
    WANT("pre_fc_norm_embedding.weight", "nextn.enorm.weight", t->embedding_norm, width);
    WANT("pre_fc_norm_hidden.weight", "nextn.hnorm.weight", t->hidden_norm, width);
    WANT("norm.weight", "nextn.shared_head_norm.weight", t->body.output_norm.weight, width);
}

static pl_status bind_tensors(head_source *s, pl_error *error) {
    s->input.named = s->named;
    TRY(binding_make(&s->parts.spec, &s->input, &s->binding, error));
    s->tensors.body.layers = s->binding.layers;
    return PL_OK;
}

static pl_status read_dflash_folder(head_source *s, const char *path, const model_config *target, pl_error *error) {
    json_t *config;
    TRY(folder_read_json(path, "config.json", &config, error));
    if (!config) return error_set(error, PL_ERR_IO, "%s has no config.json", path);
    pl_status status = dflash_spec_from_json(config, target, &s->parts, error);
    json_decref(config);
    if (status != PL_OK) error_prefix(error, "%s/config.json", path);
    TRY(status);
    return safetensors_open(path, &s->safetensors, error);
}

static pl_status open_dflash(head_source *s, const char *path, const source_options *options,
                             const model_config *target, pl_error *error) {
    s->input = (binding_input){path, &s->safetensors, .notices = &options->notices, .head_prefix = ""};
    if (file_is_folder(path)) {
        TRY(source_quant_named(options->quant, &s->input.quant, error));
        TRY(read_dflash_folder(s, path, target, error));
    } else {
        TRY(gguf_open(path, &s->gguf, error));
        TRY(dflash_spec_from_gguf(s->gguf, target, &s->parts, error));
        s->input.table = gguf_tensors(s->gguf);
        s->input.is_gguf = true;
    }
    want_dflash(s);
    return bind_tensors(s, error);
}

/* The head is one more layer of the target's kind, with full attention. */
static void describe_mtp(head_source *s, const model_spec *target) {
    head_spec *own = &s->parts;
    s->mtp_names = *target->arch->folder;
    s->mtp_names.bodies[0] = "mtp.";
    s->mtp_names.bodies[1] = NULL;
    own->arch = *target->arch;
    own->arch.folder = &s->mtp_names;
    own->spec = *target;
    own->spec.arch = &own->arch;
    model_config *body = &own->spec.config;
    body->layers = 1;
    body->recurrent[0] = false;
    body->window[0] = 0;
    body->delta = (delta_config){0};
    own->head = (head_config){HEAD_MTP, *body, .taps = {target->config.layers - 1}, .tap_count = 1, .logit_scale = 1};
}

static pl_status open_mtp(head_source *s, const model_source *target, pl_error *error) {
    const model_config *config = &target->spec.config;
    if (!config->delta.taps)
        return error_set(error, PL_ERR_INVALID, "only the Qwen3.5 family has one, and this model is %s",
                         config->architecture);
    char block[32];
    snprintf(block, sizeof block, "blk.%" PRIu32 ".", config->layers);
    s->input = (binding_input){target->info.name, &target->safetensors, .quant = target->quant,
                               .notices = &target->notices, .head_prefix = "mtp."};
    if (target->gguf) {
        s->input.table = gguf_tensors(target->gguf);
        s->input.is_gguf = true;
        s->input.head_prefix = block;
        s->input.first_layer = config->layers;
    }
    if (target->spec.draft_layers > 1)
        return error_set(error, PL_ERR_UNSUPPORTED, "a head of more than one layer is not supported");
    describe_mtp(s, &target->spec);
    want_mtp(s, (spelling){"mtp.", block});
    if (!tensor_table_find(s->input.table, s->named[0].name))
        return error_set(error, PL_ERR_INVALID, "the model's files leave it out (there is no tensor %s)",
                         s->named[0].name);
    return bind_tensors(s, error);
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
    tensor_table_free(&source->safetensors);
    gguf_close(source->gguf);
    mem_free(source);
}

const head_config *head_source_config(const head_source *source) {
    return &source->parts.head;
}

const head_tensors *head_source_tensors(const head_source *source) {
    return &source->tensors;
}

uint64_t head_weight_bytes(const head_source *source) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < source->binding.view_count; i++) {
        const weight_tensor *tensor = &source->binding.views[i].tensor;
        bytes += (uint64_t)tensor->rows * quant_row_bytes(tensor->traits, tensor->cols);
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

pl_status head_digest(const head_source *source, uint64_t digest[2], pl_error *error) {
    const head_config *h = &source->parts.head;
    const model_config *body = &h->body;
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_128bits_reset(&state);
    XXH3_128bits_update(&state, h->taps, h->tap_count * sizeof *h->taps);
    XXH3_128bits_update(&state, body->rope_frequency, body->rope_dim / 2 * sizeof *body->rope_frequency);
    XXH3_128bits_update(&state, (float[]){body->rope_gain, body->norm_epsilon}, 2 * sizeof(float));
    TRY(digest_tensor(source->tensors.fc, &state, error));
    TRY(digest_tensor(source->tensors.hidden_norm, &state, error));
    for (const layer_tensors *l = source->binding.layers; l < source->binding.layers + body->layers; l++) {
        const weight_tensor *tensors[] = {l->k.weight, l->k.bias, l->k_norm.weight, l->v.weight, l->v.bias};
        for (size_t i = 0; i < COUNT_OF(tensors); i++) TRY(digest_tensor(tensors[i], &state, error));
    }
    XXH128_hash_t hash = XXH3_128bits_digest(&state);
    digest[0] = hash.low64;
    digest[1] = hash.high64;
    return PL_OK;
}
