#include "config/ngrams.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/mix.h"
#include "config/parts.h"

#define BLOCKS_KEY "ple.layers"
#define HEAD_DIM_KEY "embedding_length_per_layer_input"
#define END_TOKEN_KEY "ple.eos_token_id"
#define MULTIPLIERS_KEY "ple.layer_multipliers"
#define SIZES_KEY "ple.head_vocab_sizes"
#define OFFSETS_KEY "ple.head_offsets"

/* ---- From GGUF ---- */

static void read_gguf_integers(config_reader *r, const char *name, uint64_t *out, uint32_t count) {
    const gguf_key key = config_gguf_key(r, name);
    const gguf_value *list = gguf_find(r->gguf, key.text);
    bool is_whole = list && list->type != GGUF_STRING && list->type != GGUF_F32 && list->type != GGUF_F64;
    if (!is_whole || list->count != count) {
        config_fail(r, PL_ERR_FORMAT, "%s must hold %" PRIu32 " whole number%s", key.text, count, count > 1 ? "s" : "");
        return;
    }
    for (uint32_t i = 0; i < count; i++) out[i] = (uint64_t)gguf_int_at(list, i);
}

static void read_gguf_hash(config_reader *r, ngram_lookup_layer *lookup) {
    ngram_hash *hash = &lookup->hash;
    uint64_t end_token = 0;
    read_gguf_integers(r, END_TOKEN_KEY, &end_token, 1);
    hash->end_token = (uint32_t)MIN(end_token, UINT32_MAX);
    read_gguf_integers(r, MULTIPLIERS_KEY, hash->multipliers, hash->length);
    read_gguf_integers(r, SIZES_KEY, hash->sizes, ngram_heads(hash));
    read_gguf_integers(r, OFFSETS_KEY, hash->offsets, ngram_heads(hash));
    config_accept(r, "ple.image_token_id");
    lookup->head_dim = config_size(r, SETTING(NULL, HEAD_DIM_KEY), MAX_WIDTH, 0);

    /* No key says how far the table is padded. A table that is missing or misshapen is refused when it is bound. */
    const stored_tensor *table = tensor_table_find(gguf_tensors(r->gguf), "per_layer_token_embd.weight");
    lookup->table_rows = table && table->shape[0] <= INT32_MAX ? (uint32_t)table->shape[0] : INT32_MAX;
}

/* ---- From config.json ---- */

static void read_recipe(config_reader *r, ngram_settings *n) {
    const json_t *end = json_read_member(r->json, "eos_token_id"), *seed = json_read_member(r->json, "seed");
    if (json_is_array(end)) end = json_array_get(end, 0);
    if (!json_is_integer(end)) config_fail(r, PL_ERR_FORMAT, "eos_token_id is missing, and ple_layer_ids needs it");
    if (seed && !json_is_integer(seed)) config_fail(r, PL_ERR_FORMAT, "seed must be a whole number");
    n->lookup.hash.end_token = (uint32_t)MIN((uint64_t)json_integer_value(end), UINT32_MAX);
    n->seed = seed ? (uint64_t)json_integer_value(seed) : 1234;
    n->next_size = config_size(r, SETTING("ngram_vocab_size_base", NULL), INT32_MAX, 20000000);
    n->row_multiple = config_size(r, SETTING("make_ngram_vocab_size_divisible_by", NULL), INT32_MAX, 128);
    n->lookup.folder_shards = config_size(r, SETTING("split_ngram_parts", NULL), 1 << 16, 512);

    uint32_t heads = MAX(ngram_heads(&n->lookup.hash), 1);
    uint32_t width = config_size(r, SETTING("ple_embed_dim", NULL), MAX_WIDTH, r->model->config.width);
    if (width % heads)
        config_fail(r, PL_ERR_FORMAT, "a ple_embed_dim of %" PRIu32 " cannot be split among %" PRIu32 " n-gram heads",
                    width, heads);
    n->lookup.head_dim = width / heads;
}

static bool is_prime(uint64_t number) {
    for (uint64_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0) return false;
    return number > 1;
}

/* The multipliers come from SplitMix64. They are odd, and their products with a token fit 63 bits. Each head's size is
 * the next prime. */
static void follow_recipe(config_reader *r, ngram_settings *n) {
    ngram_hash *hash = &n->lookup.hash;
    uint64_t half_bound = (uint64_t)INT64_MAX / r->model->config.vocab_size / 2, rows = 0;
    for (uint32_t i = 0; i < hash->length; i++)
        hash->multipliers[i] = 2 * (mix_bits(n->seed + (i + 1) * UINT64_C(0x9E3779B97F4A7C15)) % half_bound) + 1;
    n->seed += 10007;
    for (uint32_t head = 0; head < ngram_heads(hash); rows += hash->sizes[head++]) {
        while (!is_prime(n->next_size)) n->next_size++;
        hash->sizes[head] = n->next_size++;
        hash->offsets[head] = rows;
    }
    rows = ceil_div(rows, n->row_multiple) * n->row_multiple;
    if (rows > INT32_MAX)
        config_fail(r, PL_ERR_UNSUPPORTED, "ngram_vocab_size_base makes a table of more than %d rows", INT32_MAX);
    n->lookup.table_rows = (uint32_t)rows;
}

static void write_hash(config_reader *r, const ngram_lookup_layer *lookup, int32_t block) {
    const ngram_hash *hash = &lookup->hash;
    config_put_array(r, BLOCKS_KEY, GGUF_I32, &block, 1);
    config_put_count(r, HEAD_DIM_KEY, lookup->head_dim);
    config_put_count(r, END_TOKEN_KEY, hash->end_token);
    config_put_array(r, MULTIPLIERS_KEY, GGUF_U64, hash->multipliers, hash->length);
    config_put_array(r, SIZES_KEY, GGUF_U64, hash->sizes, ngram_heads(hash));
    config_put_array(r, OFFSETS_KEY, GGUF_U64, hash->offsets, ngram_heads(hash));
}

/* ---- From either ---- */

/* config.json counts the blocks from 1. GGUF counts from 0, and has room for one. Returns how many there are. */
static uint32_t read_blocks(config_reader *r, block_set *blocks) {
    const json_t *list = json_read_member(r->json, "ple_layer_ids");
    if (list && !json_is_array(list)) config_fail(r, PL_ERR_FORMAT, "ple_layer_ids must be a list");
    size_t entries = r->json ? json_array_size(list) : config_has(r, SETTING(NULL, BLOCKS_KEY));
    uint32_t count = 0;
    for (size_t i = 0; i < entries; i++) {
        uint64_t block = (uint64_t)json_integer_value(json_array_get(list, i)) - 1;
        if (r->gguf) read_gguf_integers(r, BLOCKS_KEY, &block, 1);
        if (block >= r->model->config.blocks) {
            config_fail(r, PL_ERR_FORMAT, "%s names a layer that the model does not have",
                        r->json ? "ple_layer_ids" : BLOCKS_KEY);
            return 0;
        }
        count += !blocks->has[block];
        blocks->has[block] = true;
    }
    return count;
}

ngram_settings read_ngrams(config_reader *r, uint32_t streams) {
    ngram_settings n = {.lookup.base.kind = &ngram_lookup_kind, .injection.base.kind = &ngram_injection_kind};
    uint32_t count = read_blocks(r, &n.blocks);
    if (!count) return n;
    if (count > 1) r->model->gguf_lacks = "n-gram embeddings in several layers (ple_layer_ids)";

    ngram_hash *hash = &n.lookup.hash;
    hash->length = config_size(r, SETTING("ngram_size", "ple.ngram_size"), NGRAM_MAX_LENGTH, 3);
    hash->heads_per_length = config_size(r, SETTING("heads_per_ngram", "ple.heads_per_ngram"), NGRAM_MAX_HEADS, 8);
    if (!ngram_heads(hash) || ngram_heads(hash) > NGRAM_MAX_HEADS)
        config_fail(r, PL_ERR_UNSUPPORTED, "(ngram_size - 1) * heads_per_ngram must be from 1 to %d", NGRAM_MAX_HEADS);
    if (r->status != PL_OK) return n;
    if (r->gguf)
        read_gguf_hash(r, &n.lookup);
    else
        read_recipe(r, &n);

    n.injection.streams = streams;
    n.injection.width = r->model->config.width;
    n.injection.embedding_width = ngram_heads(hash) * n.lookup.head_dim;
    n.injection.taps = config_size(r, SETTING("ple_conv_kernel_size", "ple.conv_kernel"), OP_MAX_TAPS, 4);
    n.injection.dilation = hash->length;
    return n;
}

void add_ngram_layers(config_reader *r, ngram_settings *ngrams, uint32_t block) {
    if (r->status != PL_OK || !ngrams->blocks.has[block]) return;
    if (r->json) follow_recipe(r, ngrams);
    write_hash(r, &ngrams->lookup, (int32_t)block);
    ngram_lookup_name_tensors(&ngrams->lookup, block);
    add_layer(r, NO_BLOCK, &ngrams->lookup.base);
    add_layer(r, block, &ngrams->injection.base);
}
