/* Creates and destroys a tokenizer, and answers questions about its vocabulary. */
#include "tokenizer/tokenizer.h"
#include "base/mem.h"
#include "tokenizer/internal.h"

pl_status tokenizer_create(tokenizer **out, pl_error *error) {
    tokenizer *t = *out = mem_zalloc(1, sizeof *t);
    if (!t) return error_no_memory(error);
    t->unknown = t->bos = t->eos = t->opening = t->closing = TOKEN_NONE;
    return PL_OK;
}

void tokenizer_destroy(tokenizer *t) {
    if (!t) return;
    vocab_free(&t->vocab);
    mem_free(t->scores);
    added_free(&t->raw_added);
    added_free(&t->normalized_added);
    normalizer_free(&t->normalizer);
    splitter_free(&t->splitter);
    mem_free(t->description);
    mem_free(t);
}

void tokenizer_set_ends(tokenizer *t, pl_token bos, pl_token eos, bool add_bos, bool add_eos) {
    if (!t->has_template) {
        t->opening = add_bos ? bos : TOKEN_NONE;
        t->closing = add_eos ? eos : TOKEN_NONE;
    }
    t->bos = t->opening != TOKEN_NONE ? t->opening : bos;
    t->eos = eos != TOKEN_NONE ? eos : t->closing;
}

static pl_status find_byte_tokens(tokenizer *t, pl_error *error) {
    buf spelling = {0};
    t->has_every_byte = true;
    for (int byte = 0; byte < 256; byte++) {
        buf_truncate(&spelling, 0);
        if (t->byte_level)
            text_spell_bytes((pl_string){&(char){(char)byte}, 1}, &spelling);
        else if (t->byte_fallback)
            buf_printf(&spelling, "<0x%02X>", byte);
        pl_token id = t->byte_tokens[byte] = vocab_find_plain(&t->vocab, spelling.data, spelling.length);
        if (id == TOKEN_NONE)
            t->has_every_byte = false;
        else if (!t->byte_level)
            t->vocab.entries[id].kind = KIND_BYTE;
    }
    bool failed = spelling.failed;
    buf_free(&spelling);
    return failed ? error_no_memory(error) : PL_OK;
}

static void append_bytes_of(const tokenizer *t, pl_token id, buf *out) {
    pl_string spelling = vocab_spelling(&t->vocab, id);
    token_kind kind = t->vocab.entries[id].kind;
    if (kind == KIND_UNUSED) return;
    for (int byte = 0; kind == KIND_BYTE && byte < 256; byte++) {
        if (t->byte_tokens[byte] != id) continue;
        buf_putc(out, (char)byte);
        return;
    }
    if (vocab_is_control(&t->vocab, id) || (t->byte_level && kind == KIND_ADDED))
        buf_append(out, spelling.data, spelling.length);
    else if (t->byte_level)
        text_unspell_bytes(spelling, out);
    else
        text_unmark_spaces(spelling, out);
}

static pl_status store_token_bytes(tokenizer *t, pl_error *error) {
    vocab *v = &t->vocab;
    for (size_t id = 0; id < v->size; id++) {
        size_t start = v->bytes.length;
        append_bytes_of(t, (pl_token)id, &v->bytes);
        v->entries[id].bytes_at = (uint32_t)start;
        v->entries[id].bytes_length = (uint16_t)(v->bytes.length - start);
        buf_putc(&v->bytes, '\0');
    }
    return v->bytes.failed ? error_no_memory(error) : PL_OK;
}

/* SentencePiece merges a whole text as one word. Cutting it where no token could reach across gives the same ids
 * faster. */
static void find_word_breaks(tokenizer *t) {
    bool drops_characters = !t->has_every_byte && t->unknown == TOKEN_NONE;
    if (t->byte_level || drops_characters || vocab_find_plain(&t->vocab, SPACE_MARK, SPACE_MARK_LENGTH) == TOKEN_NONE)
        return;
    memset(t->breaks_before_space, true, sizeof t->breaks_before_space);
    for (size_t id = 0; id < t->vocab.size; id++) {
        pl_string spelling = vocab_spelling(&t->vocab, (pl_token)id);
        for (size_t at = 1; at < spelling.length; at++)
            if (text_starts_with_mark(spelling.data + at, spelling.length - at))
                t->breaks_before_space[(uint8_t)spelling.data[at - 1]] = false;
    }
}

pl_status tokenizer_finish(tokenizer *t, pl_error *error) {
    if (!t->vocab.size) return error_set(error, PL_ERR_FORMAT, "the vocabulary is empty");
    TRY(vocab_index_merges(&t->vocab, error));
    TRY(find_byte_tokens(t, error));
    find_word_breaks(t);
    return store_token_bytes(t, error);
}

uint32_t tokenizer_size(const tokenizer *t) {
    return (uint32_t)t->vocab.size;
}

pl_token tokenizer_bos(const tokenizer *t) {
    return t->bos;
}

pl_token tokenizer_eos(const tokenizer *t) {
    return t->eos;
}

bool tokenizer_adds_bos(const tokenizer *t) {
    return t->opening != TOKEN_NONE;
}

static bool has_token(const tokenizer *t, pl_token token) {
    return token >= 0 && (size_t)token < t->vocab.size;
}

pl_string tokenizer_token_bytes(const tokenizer *t, pl_token token) {
    if (!has_token(t, token)) return (pl_string){"", 0};
    const vocab_entry *entry = &t->vocab.entries[token];
    return (pl_string){t->vocab.bytes.data + entry->bytes_at, entry->bytes_length};
}

bool tokenizer_is_control(const tokenizer *t, pl_token token) {
    return has_token(t, token) && vocab_is_control(&t->vocab, token);
}

pl_token tokenizer_find(const tokenizer *t, const char *text, size_t length) {
    if (!length || length > VOCAB_MAX_SPELLING) return TOKEN_NONE;
    pl_string wanted = {text, length};
    buf spelling = {0};
    (t->byte_level ? text_spell_bytes : text_mark_spaces)(wanted, &spelling);
    pl_token candidates[] = {vocab_find(&t->vocab, text, length), vocab_find(&t->vocab, spelling.data, spelling.length),
                             t->byte_tokens[(uint8_t)text[0]]};
    buf_free(&spelling);
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        if (text_equals(tokenizer_token_bytes(t, candidates[i]), wanted)) return candidates[i];
    return TOKEN_NONE;
}
