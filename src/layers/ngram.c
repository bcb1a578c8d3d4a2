#include "layers/ngram.h"

#include <inttypes.h>
#include <stdio.h>

#include "layers/streams.h"

/* The lookup leaves its result here for the injection. */
static backend_buffer *load_embeddings(layer_loader *loader, uint32_t width) {
    return load_buffer(loader, "n-grams' embeddings", width);
}

/* ---- The lookup ---- */

typedef struct {
    const backend_matrix *table;
    backend_buffer *tokens, *ngrams, *embeddings;
} lookup_weights;

void ngram_lookup_name_tensors(ngram_lookup_layer *lookup, uint32_t block) {
    static const char *const endings[NGRAM_LOOKUP_TENSORS] = {"ngram_embedding.weight", "layer_multipliers",
                                                              "ngram_heads_vocab_sizes", "ngram_heads_offsets"};
    for (size_t i = 0; i < NGRAM_LOOKUP_TENSORS; i++)
        snprintf(lookup->folder_names[i], sizeof lookup->folder_names[i], "layers.%" PRIu32 ".ple.ple_embedding.%s",
                 block, endings[i]);
}

static pl_status check_lookup(const layer *self, const model_config *model, pl_error *error) {
    const ngram_lookup_layer *lookup = (const ngram_lookup_layer *)self;
    const ngram_hash *hash = &lookup->hash;
    if (hash->end_token >= model->vocab_size)
        return error_set(error, PL_ERR_FORMAT, "the token that ends n-grams, %" PRIu32 ", is not in the vocabulary",
                         hash->end_token);
    for (uint32_t i = 0; i < hash->length; i++)
        if (hash->multipliers[i] > (uint64_t)INT64_MAX / model->vocab_size)
            return error_set(error, PL_ERR_FORMAT, "multiplier %" PRIu32 " of the n-grams' hash is too large", i);
    for (uint32_t head = 0; head < ngram_heads(hash); head++)
        if (!hash->sizes[head] || hash->sizes[head] > lookup->table_rows ||
            hash->offsets[head] > lookup->table_rows - hash->sizes[head])
            return error_set(error, PL_ERR_FORMAT,
                             "the rows of n-gram head %" PRIu32 " do not lie within a table of %" PRIu32, head,
                             lookup->table_rows);
    return PL_OK;
}

static tensor_spec constants_spec(const char *name, const uint64_t *values, uint32_t count) {
    tensor_spec spec = vector_spec(name, name, count);
    spec.is_leftover = true;
    spec.known_integers = values;
    return spec;
}

static void list_lookup_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    (void)model;
    const ngram_lookup_layer *lookup = (const ngram_lookup_layer *)self;
    const ngram_hash *hash = &lookup->hash;
    specs[NGRAM_TABLE] = matrix_spec("per_layer_token_embd.weight", lookup->folder_names[NGRAM_TABLE],
                                     lookup->table_rows, lookup->head_dim, BIAS_NONE);
    specs[NGRAM_TABLE].is_looked_up = true;
    specs[NGRAM_TABLE].folder_shards = lookup->folder_shards;
    specs[NGRAM_MULTIPLIERS] = constants_spec(lookup->folder_names[NGRAM_MULTIPLIERS], hash->multipliers, hash->length);
    specs[NGRAM_SIZES] = constants_spec(lookup->folder_names[NGRAM_SIZES], hash->sizes, ngram_heads(hash));
    specs[NGRAM_OFFSETS] = constants_spec(lookup->folder_names[NGRAM_OFFSETS], hash->offsets, ngram_heads(hash));
}

static layer_state lookup_state(const layer *self, kv_type kv) {
    (void)kv;
    const conv_config last_tokens = {1, ((const ngram_lookup_layer *)self)->hash.length};
    return (layer_state){KEEPS_RECURRENT, .shape = {STATE_SHORT_CONV, .conv = last_tokens}};
}

static void load_lookup(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const ngram_lookup_layer *lookup = (const ngram_lookup_layer *)self;
    lookup_weights *w = weights;
    w->table = load_matrix(loader, tensors->at[NGRAM_TABLE].weight);
    w->tokens = load_buffer(loader, "n-grams' last tokens", 1);
    w->ngrams = load_buffer(loader, "n-grams", lookup->hash.length);
    w->embeddings = load_embeddings(loader, ngram_heads(&lookup->hash) * lookup->head_dim);
}

static void run_lookup(const loaded_layer *self, layer_pass *pass) {
    const lookup_weights *w = self->weights;
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_EMBED_NGRAMS,
                .embed_ngrams = {&((const ngram_lookup_layer *)self->description)->hash, self->pool,
                                 self->index_in_pool, NULL, w->table, w->tokens, w->ngrams, w->embeddings});
}

static void keep_lookup_rows(const loaded_layer *self, layer_pass *pass, const uint32_t *kept) {
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_EMBED_NGRAMS,
                .embed_ngrams = {&((const ngram_lookup_layer *)self->description)->hash, self->pool,
                                 self->index_in_pool, .kept = kept});
}

const layer_kind ngram_lookup_kind = {
    .description_size = sizeof(ngram_lookup_layer),
    .weights_size = sizeof(lookup_weights),
    .check = check_lookup,
    .list_tensors = list_lookup_tensors,
    .state = lookup_state,
    .load = load_lookup,
    .run = run_lookup,
    .keep_rows = keep_lookup_rows,
};

/* ---- The injection ---- */

enum { KEY, VALUE, KEY_NORM, QUERY_NORM, CONV_NORM, FILTERS };

typedef struct {
    backend_linear key, value;
    backend_norm key_norm, query_norm, conv_norm;
    backend_conv conv;
    stream_scratch scratch;
    backend_buffer *embeddings;
    backend_buffer *keys;   /* [rows, streams * width] */
    backend_buffer *values; /* [rows, width] */
} injection_weights;

static pl_status check_injection(const layer *self, const model_config *model, pl_error *error) {
    (void)self;
    if (model->width % OP_NARROW_UNIT == 0) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "n-gram embeddings need a width that is a multiple of %d",
                     OP_NARROW_UNIT);
}

static void list_injection_tensors(const layer *self, const model_config *model, tensor_spec *specs) {
    const ngram_injection_layer *n = (const ngram_injection_layer *)self;
    uint32_t all = n->streams * model->width;
    specs[KEY] = matrix_spec("ple_key.weight", "ple.key_proj.weight", all, n->embedding_width, BIAS_NONE);
    specs[VALUE] =
        matrix_spec("ple_value.weight", "ple.value_proj.weight", model->width, n->embedding_width, BIAS_NONE);
    specs[KEY_NORM] = norm_spec(self, "ple_norm_key.weight", "ple.norm_key.weight", all);
    specs[QUERY_NORM] = norm_spec(self, "ple_norm_query.weight", "ple.norm_query.weight", all);
    specs[CONV_NORM] = norm_spec(self, "ple_norm_conv.weight", "ple.norm_conv.weight", all);
    specs[FILTERS] = matrix_spec("ple_conv1d.weight", "ple.conv1d.weight", all, n->taps, BIAS_NONE);
    specs[FILTERS].use = TENSOR_FILTERS;
    specs[FILTERS].other_shape = (tensor_shape){{all, 1, n->taps}};
}

/* A dilated convolution keeps as much as a plain one that reaches as far back. */
static layer_state injection_state(const layer *self, kv_type kv) {
    (void)kv;
    const ngram_injection_layer *n = (const ngram_injection_layer *)self;
    const conv_config reach = {n->streams * n->width, (n->taps - 1) * n->dilation + 1};
    return (layer_state){KEEPS_RECURRENT, .shape = {STATE_SHORT_CONV, .conv = reach}};
}

static void load_injection(const layer *self, const layer_tensors *tensors, layer_loader *loader, void *weights) {
    const ngram_injection_layer *n = (const ngram_injection_layer *)self;
    const weight_pair *at = tensors->at;
    injection_weights *w = weights;
    w->key = load_linear(loader, at[KEY]);
    w->value = load_linear(loader, at[VALUE]);
    w->key_norm = load_norm(loader, self, at[KEY_NORM]);
    w->query_norm = load_norm(loader, self, at[QUERY_NORM]);
    w->conv_norm = load_norm(loader, self, at[CONV_NORM]);
    w->conv = load_conv(loader, (conv_config){n->streams * n->width, n->taps}, at[FILTERS]);
    w->conv.gap = n->dilation - 1;

    w->scratch = load_stream_scratch(loader, n->streams);
    w->embeddings = load_embeddings(loader, n->embedding_width);
    w->keys = load_buffer(loader, "n-grams' keys", n->streams * n->width);
    w->values = load_buffer(loader, "n-grams' values", n->width);
}

static void run_injection(const loaded_layer *self, layer_pass *pass) {
    const injection_weights *w = self->weights;
    backend_buffer *streams = pass->streams.values, *gated = w->scratch.gates, *normed = w->scratch.normed;
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_PROJECT,
                .project = {w->embeddings, .count = 2, .linears = {w->key, w->value}, .outs = {gated, w->values}});
    normalise_streams(pass, STAGE_STREAMS, gated, w->key_norm, w->keys);
    normalise_streams(pass, STAGE_STREAMS, streams, w->query_norm, normed);
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_GATE_BY_MATCH, .gate_by_match = {normed, w->keys, w->values, gated});

    normalise_streams(pass, STAGE_STREAMS, gated, w->conv_norm, normed);
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_SHORT_CONV,
                .short_conv = {w->conv, self->pool, self->index_in_pool, .in = normed, .is_ungated = true});
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_BLEND, .blend = {gated, streams, .keep = 1, .take = 1});
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_BLEND, .blend = {normed, streams, .keep = 1, .take = 1});
}

static void keep_injection_rows(const loaded_layer *self, layer_pass *pass, const uint32_t *kept) {
    const injection_weights *w = self->weights;
    PASS_SUBMIT(pass, STAGE_STREAMS, OP_SHORT_CONV,
                .short_conv = {w->conv, self->pool, self->index_in_pool, kept, .is_ungated = true});
}

const layer_kind ngram_injection_kind = {
    .description_size = sizeof(ngram_injection_layer),
    .weights_size = sizeof(injection_weights),
    .check = check_injection,
    .list_tensors = list_injection_tensors,
    .state = injection_state,
    .load = load_injection,
    .run = run_injection,
    .keep_rows = keep_injection_rows,
};
