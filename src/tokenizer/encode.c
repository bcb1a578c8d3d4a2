/* Takes a text through the stages, a word at a time, until it ends or has too many tokens. */
#include "base/cancel.h"
#include "base/mem.h"
#include "base/utf8.h"
#include "tokenizer/bpe.h"
#include "tokenizer/tokenizer.h"

/* A shorter text takes less time to encode than to estimate. */
enum { ESTIMATE_FROM_BYTES = 128 << 10 };

typedef struct {
    const tokenizer *tokenizer;
    bool parse_special;
    size_t max_tokens;
    normalizer_scratch normalizing;
    splitter_run splitting;
    bpe_run bpe;
} encoder;

typedef pl_status encode_stage(encoder *e, segment text, pl_error *error);

static pl_status too_long(size_t at_least, size_t max_tokens, pl_error *error) {
    return error_set(error, PL_ERR_CONTEXT_LENGTH, "the text has at least %zu tokens, and the limit is %zu", at_least,
                     max_tokens);
}

static pl_status check_output(const encoder *e, pl_error *error) {
    if (e->bpe.failed) return error_no_memory(error);
    if (cancel_requested()) return error_set(error, PL_ERR_CANCELLED, "tokenizing was cancelled");
    if (e->bpe.word_too_long)
        return error_set(error, PL_ERR_INVALID, "the text has a single word over the limit of %d MiB",
                         BPE_MAX_SYMBOLS >> 20);
    return e->bpe.count > e->max_tokens ? too_long(e->bpe.count, e->max_tokens, error) : PL_OK;
}

static pl_status add_token(encoder *e, pl_token token, pl_error *error) {
    if (token != TOKEN_NONE) bpe_add_token(&e->bpe, token);
    return check_output(e, error);
}

static pl_status encode_word(void *user, pl_string word, pl_error *error) {
    encoder *e = user;
    bpe_add_word(&e->bpe, word);
    return check_output(e, error);
}

/* Adds the tokens of `set` that the text holds, and hands what lies between them to the next stage. */
static pl_status encode_around(encoder *e, const added_set *set, segment text, encode_stage *next, pl_error *error) {
    added_search search = {.set = set, .text = text, .allow_control = e->parse_special};
    size_t done = 0;
    while (added_next(&search)) {
        TRY(next(e, segment_slice(text, done, search.match.start), error));
        TRY(add_token(e, search.id, error));
        done = search.match.end;
    }
    return next(e, segment_slice(text, done, text.length), error);
}

static pl_status split_and_merge(encoder *e, segment text, pl_error *error) {
    return splitter_split(&e->splitting, text, error);
}

static pl_status normalize_and_encode(encoder *e, segment text, pl_error *error) {
    const tokenizer *t = e->tokenizer;
    if (!t->normalized_added.has_control) text.from_user = NULL; /* nothing later asks */
    TRY(normalizer_apply(&t->normalizer, &e->normalizing, &text, error));
    return encode_around(e, &t->normalized_added, text, split_and_merge, error);
}

static pl_status encode_text(encoder *e, segment text, bool add_special, pl_error *error) {
    if (add_special) TRY(add_token(e, e->tokenizer->opening, error));
    TRY(encode_around(e, &e->tokenizer->raw_added, text, normalize_and_encode, error));
    return add_special ? add_token(e, e->tokenizer->closing, error) : PL_OK;
}

/* *mask stays NULL when there are no ranges. */
static pl_status mark_user_text(const encode_options *options, size_t length, char **mask, pl_error *error) {
    for (size_t i = 0; i < options->user_range_count; i++) {
        text_range range = options->user_ranges[i];
        if (range.start > range.end || range.end > length)
            return error_set(error, PL_ERR_INVALID, "user range %zu is outside the text", i);
        if (!*mask) *mask = mem_zalloc(length + 1, 1);
        if (!*mask) return error_no_memory(error);
        memset(*mask + range.start, true, range.end - range.start);
    }
    return PL_OK;
}

static pl_status check_text(const tokenizer *t, pl_string text, size_t max_tokens, size_t *count, pl_error *error) {
    if (text.length > MAX(max_tokens, ESTIMATE_FROM_BYTES)) {
        TRY(tokenizer_count_at_least(t, text, max_tokens, count, error));
        if (*count > max_tokens) return too_long(*count, max_tokens, error);
    }
    size_t valid = utf8_valid_prefix(text.data, text.length);
    if (valid < text.length)
        return error_set(error, PL_ERR_INVALID, "the text is not UTF-8 at byte %zu; convert it first", valid);
    return PL_OK;
}

pl_status tokenizer_encode(const tokenizer *t, const char *text, size_t length, const encode_options *options,
                           pl_token **tokens, size_t *count, pl_error *error) {
    *tokens = NULL;
    *count = 0;
    if (!length) text = "";
    encoder e = {.tokenizer = t,
                 .parse_special = options->flags & PL_TOKENIZE_PARSE_SPECIAL,
                 .max_tokens = options->max_tokens ? options->max_tokens : SIZE_MAX,
                 .splitting = {.splitter = &t->splitter, .on_word = encode_word, .user = &e},
                 .bpe.tokenizer = t};
    TRY(check_text(t, (pl_string){text, length}, e.max_tokens, count, error));

    char *from_user = NULL;
    pl_status status = mark_user_text(options, length, &from_user, error);
    /* So that even an empty result is an array. */
    if (status == PL_OK && !mem_reserve(&e.bpe.tokens, &e.bpe.capacity, 1, sizeof **tokens))
        status = error_no_memory(error);
    segment whole = {.data = text, .length = length, .from_user = from_user, .at_start = true};
    if (status == PL_OK) status = encode_text(&e, whole, options->flags & PL_TOKENIZE_ADD_SPECIAL, error);
    *count = status == PL_OK || status == PL_ERR_CONTEXT_LENGTH ? e.bpe.count : 0;
    if (status == PL_OK) {
        *tokens = e.bpe.tokens;
        e.bpe.tokens = NULL;
    }
    mem_free(from_user);
    normalizer_scratch_free(&e.normalizing);
    splitter_run_free(&e.splitting);
    bpe_run_free(&e.bpe);
    return status;
}
