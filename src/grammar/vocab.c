#include "grammar/vocab.h"

#include <stdlib.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"

bool vocab_is_end(const grammar_vocab *v, pl_token token) {
    for (size_t i = 0; i < v->ends.count; i++)
        if ((pl_token)v->ends.at[i] == token) return true;
    return false;
}

bool vocab_is_silent(const grammar_vocab *v, pl_token token) {
    return !tokenizer_token_bytes(v->tokenizer, token).length || tokenizer_is_control(v->tokenizer, token);
}

pl_status grammar_vocab_create(const tokenizer *t, uint32_t size, const pl_token *ends, size_t end_count,
                               grammar_vocab **out, pl_error *error) {
    grammar_vocab *v = mem_alloc(1, sizeof *v);
    if (!v) return error_no_memory(error);
    *v = (grammar_vocab){t, size, (uint32_t)ceil_div(size, MASK_BITS), .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < end_count; i++)
        if (ends[i] == tokenizer_eos(t) && (uint32_t)ends[i] < size) words_push(&v->ends, (uint32_t)ends[i]);
    for (size_t i = 0; i < end_count; i++)
        if (ends[i] != tokenizer_eos(t) && (uint32_t)ends[i] < size) words_push(&v->ends, (uint32_t)ends[i]);
    for (pl_token token = 0; (uint32_t)token < size; token++)
        if (vocab_is_silent(v, token) && !vocab_is_end(v, token)) words_push(&v->silent, (uint32_t)token);
    if (v->ends.failed || v->silent.failed) {
        grammar_vocab_destroy(v);
        return error_no_memory(error);
    }
    *out = v;
    return PL_OK;
}

static void drop_index(grammar_vocab *v) {
    mem_free(v->plain.nodes);
    mem_free(v->other.nodes);
    mem_free(v->plain_masks);
    v->plain = v->other = (trie){0};
    v->plain_masks = NULL;
}

void grammar_vocab_destroy(grammar_vocab *v) {
    if (!v) return;
    drop_index(v);
    words_free(&v->ends);
    words_free(&v->silent);
    mem_free(v);
}

/* ---- The index ---- */

typedef struct {
    const char *bytes;
    uint32_t length;
    pl_token token;
} entry;

static int by_bytes(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return text_compare((pl_string){a->bytes, a->length}, (pl_string){b->bytes, b->length});
}

static uint32_t shared_depth(const entry *previous, const entry *e) {
    uint32_t depth = 0;
    while (depth < MIN(previous->length, e->length - 1) && previous->bytes[depth] == e->bytes[depth]) depth++;
    return depth;
}

static bool build_trie(entry *entries, size_t count, trie *out) {
    qsort(entries, count, sizeof *entries, by_bytes);
    size_t node_count = 0;
    for (size_t i = 0; i < count; i++)
        node_count += entries[i].length - (i ? shared_depth(&entries[i - 1], &entries[i]) : 0);
    out->nodes = mem_alloc(node_count + 1, sizeof *out->nodes);
    if (!out->nodes) return false;
    for (const entry *e = entries; e < entries + count; e++)
        for (uint32_t depth = e > entries ? shared_depth(e - 1, e) : 0; depth < e->length; depth++)
            out->nodes[out->count++] =
                (trie_node){depth + 1 == e->length ? e->token : TOKEN_NONE, 0, depth, (uint8_t)e->bytes[depth]};
    for (uint32_t i = out->count; i--;) {
        uint32_t skip = i + 1;
        while (skip < out->count && out->nodes[skip].depth > out->nodes[i].depth) skip = out->nodes[skip].skip;
        out->nodes[i].skip = skip;
    }
    return true;
}

/* 0 unless the token is plain. */
static size_t plain_characters(pl_string bytes) {
    for (size_t at = 0; at < bytes.length; at++)
        if ((uint8_t)bytes.data[at] < ' ' || strchr("\"'\\", bytes.data[at])) return 0;
    size_t count = utf8_count_characters(bytes.data, bytes.length);
    return count <= MAX_PLAIN_CHARACTERS && utf8_is_valid(bytes.data, bytes.length) ? count : 0;
}

static bool build_index(grammar_vocab *v, entry *entries) {
    v->plain_masks = mem_zalloc((size_t)MAX_PLAIN_CHARACTERS * v->mask_words, sizeof *v->plain_masks);
    if (!entries || !v->plain_masks) return false;
    size_t plain_count = 0, first_other = v->size;
    for (pl_token token = 0; (uint32_t)token < v->size; token++) {
        if (vocab_is_silent(v, token) || vocab_is_end(v, token)) continue;
        pl_string bytes = tokenizer_token_bytes(v->tokenizer, token);
        size_t characters = plain_characters(bytes);
        entries[characters ? plain_count++ : --first_other] = (entry){bytes.data, (uint32_t)bytes.length, token};
        if (characters) mask_set(v->plain_masks + (characters - 1) * v->mask_words, (uint32_t)token);
        v->longest = MAX(v->longest, (uint32_t)bytes.length);
    }
    for (size_t at = v->mask_words; at < (size_t)MAX_PLAIN_CHARACTERS * v->mask_words; at++)
        v->plain_masks[at] |= v->plain_masks[at - v->mask_words];
    return build_trie(entries, plain_count, &v->plain) &&
           build_trie(entries + first_other, v->size - first_other, &v->other);
}

pl_status vocab_index(grammar_vocab *v, pl_error *error) {
    pthread_mutex_lock(&v->lock);
    if (!v->indexed) {
        entry *entries = mem_alloc(v->size, sizeof *entries);
        v->indexed = build_index(v, entries);
        mem_free(entries);
        if (!v->indexed) drop_index(v);
    }
    bool indexed = v->indexed;
    pthread_mutex_unlock(&v->lock);
    return indexed ? PL_OK : error_no_memory(error);
}

/* ---- Text to tokens ---- */

pl_token vocab_control_at(const grammar_vocab *v, pl_string text) {
    pl_token found = TOKEN_NONE;
    size_t found_length = 0;
    for (size_t i = 0; i < v->silent.count; i++) {
        pl_string spelling = tokenizer_token_bytes(v->tokenizer, (pl_token)v->silent.at[i]);
        if (spelling.length <= found_length || !text_starts_with(text, spelling)) continue;
        found = (pl_token)v->silent.at[i];
        found_length = spelling.length;
    }
    return found;
}

/* Encodes `text`, and appends its last tokens if they spell exactly its last `wanted` bytes. */
static bool encode_tail(const grammar_vocab *v, pl_string text, size_t wanted, bool must_be_all, words *out) {
    pl_token *tokens;
    size_t count, covered = 0;
    pl_status status = tokenizer_encode(v->tokenizer, text.data, text.length, &(encode_options){0}, &tokens, &count, 0);
    out->failed |= status == PL_ERR_MEMORY;
    size_t first = count;
    for (; first && covered < wanted; first--) {
        pl_token token = tokens[first - 1];
        pl_string bytes = tokenizer_token_bytes(v->tokenizer, token);
        if ((uint32_t)token >= v->size || vocab_is_silent(v, token) || vocab_is_end(v, token)) break;
        if (bytes.length > wanted - covered) break;
        if (memcmp(text.data + text.length - covered - bytes.length, bytes.data, bytes.length) != 0) break;
        covered += bytes.length;
    }
    bool spelled = covered == wanted && !(must_be_all && first);
    while (spelled && first < count) words_push(out, (uint32_t)tokens[first++]);
    mem_free(tokens);
    return spelled;
}

/* Some tokenizers put a space before a text. To absorb it, the text is encoded behind a character that merges with
 * nothing. */
void vocab_encode(const grammar_vocab *v, pl_string text, words *out) {
    if (!text.length || encode_tail(v, text, text.length, true, out)) return;
    buf guarded = {0};
    buf_putc(&guarded, '\2');
    buf_append(&guarded, text.data, text.length);
    out->failed |= guarded.failed;
    if (!guarded.failed) encode_tail(v, (pl_string){guarded.data, guarded.length}, text.length, false, out);
    buf_free(&guarded);
}
