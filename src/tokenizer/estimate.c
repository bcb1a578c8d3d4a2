/* Finds a lower bound on a text's tokens, so that one huge word can be refused without being merged.
 *
 * A token that starts with two given bytes is no longer than the longest such token in the vocabulary. So the fewest
 * jumps of that length that cover the text are no more than its tokens. The text and the tokens are compared in a
 * simplified form, the *outline*, which spells all spaces one way and leaves out the bytes that encoding may drop. */
#include "base/mem.h"
#include "base/utf8.h"
#include "tokenizer/internal.h"
#include "tokenizer/tokenizer.h"

enum {
    WINDOW_BYTES = 32 << 10,
    EDGE_TOKENS = 8, /* what cutting a window out of the text may add */
    EDGE_BYTES = 4,  /* what normalizing may fuse to the end of an added token */
};

typedef struct {
    const tokenizer *tokenizer;
    uint32_t longest[1 << 16]; /* by a token's first two bytes */
    bool dropped[256];
    normalizer_scratch normalizing;
    buf outline;
} estimator;

/* Whether one token, or none, can stand for any amount of ordinary text. */
static bool has_no_bound(const tokenizer *t) {
    if (!t->has_every_byte && (t->unknown == TOKEN_NONE ? !t->byte_level : t->fuse_unknown)) return true;
    for (size_t i = 0; i < t->splitter.count; i++)
        if (t->splitter.steps[i].behavior == SPLIT_REMOVED) return true;
    for (size_t i = 0; i < t->normalizer.count; i++) {
        const normalize_step *step = &t->normalizer.steps[i];
        if (step->kind == NORMALIZE_REPLACE && (step->pattern.regex || step->pattern.source.length > 1)) return true;
    }
    return false;
}

static void find_dropped_bytes(estimator *e) {
    static const char white_space[] = "\t\n\v\f\r \xC2\x85\xA0\xE1\x9A\x80\xE2\x81\x82\x83\x84\x86\x87\x88\x89\x8A"
                                      "\xA8\xA9\xAF\x9F\xE3"; /* every byte of every White_Space character */
    const tokenizer *t = e->tokenizer;
    for (int byte = 0; byte < 256; byte++) e->dropped[byte] = t->byte_level && t->byte_tokens[byte] == TOKEN_NONE;
    if (t->raw_added.strips_space || t->normalized_added.strips_space)
        for (const char *byte = white_space; *byte; byte++) e->dropped[(uint8_t)*byte] = true;
}

static pl_status draw_outline(estimator *e, pl_string text, bool normalize, pl_error *error) {
    segment s = {.data = text.data, .length = text.length};
    if (normalize) TRY(normalizer_apply(&e->tokenizer->normalizer, &e->normalizing, &s, error));
    buf_truncate(&e->outline, 0);
    if (e->tokenizer->byte_level)
        buf_append(&e->outline, s.data, s.length);
    else
        text_unmark_spaces((pl_string){s.data, s.length}, &e->outline);
    if (e->outline.failed) return error_no_memory(error);
    size_t kept = 0;
    for (size_t at = 0; at < e->outline.length; at++)
        if (!e->dropped[(uint8_t)e->outline.data[at]]) e->outline.data[kept++] = e->outline.data[at];
    buf_truncate(&e->outline, kept);
    return PL_OK;
}

static uint32_t *longest_from(estimator *e, size_t at) {
    return &e->longest[(uint8_t)e->outline.data[at] << 8 | (uint8_t)e->outline.data[at + 1]];
}

static pl_status measure_token(estimator *e, pl_token id, pl_error *error) {
    const vocab *v = &e->tokenizer->vocab;
    pl_string bytes = tokenizer_token_bytes(e->tokenizer, id);
    bool added = v->entries[id].kind == KIND_ADDED || vocab_is_control(v, id);
    for (int normalize = 0; normalize <= added; normalize++) {
        TRY(draw_outline(e, bytes, normalize, error));
        /* A leading space may be a prefix that the text itself lacks. */
        for (size_t at = 0; at + 1 < e->outline.length; at++) {
            uint32_t *longest = longest_from(e, at), length = (uint32_t)(e->outline.length - at);
            *longest = MAX(*longest, length + (added ? EDGE_BYTES : 0));
            if (e->outline.data[at] != ' ') break;
        }
    }
    return PL_OK;
}

static size_t fewest_jumps(estimator *e) {
    /* An unknown token stands for a whole character. */
    size_t shortest = e->tokenizer->has_every_byte || e->tokenizer->byte_level ? 1 : 4;
    size_t jumps = 0, landing = 0, reach = 0;
    for (size_t at = 0; at + 1 < e->outline.length && reach < e->outline.length; at++) {
        reach = MAX(reach, at + MAX(*longest_from(e, at), shortest));
        if (at < landing) continue;
        jumps++;
        landing = reach;
    }
    return jumps;
}

static pl_status count_windows(estimator *e, pl_string text, size_t limit, size_t *count, pl_error *error) {
    find_dropped_bytes(e);
    for (size_t id = 0; id < e->tokenizer->vocab.size; id++) TRY(measure_token(e, (pl_token)id, error));
    for (size_t at = 0; at < text.length && *count <= limit;) {
        pl_string window = {text.data + at, utf8_valid_prefix(text.data + at, MIN(text.length - at, WINDOW_BYTES))};
        if (!window.length) break; /* not UTF-8, which the caller reports */
        TRY(draw_outline(e, window, true, error));
        size_t jumps = fewest_jumps(e);
        *count += jumps - MIN(jumps, EDGE_TOKENS);
        at += window.length;
    }
    return PL_OK;
}

pl_status tokenizer_count_at_least(const tokenizer *t, pl_string text, size_t limit, size_t *count, pl_error *error) {
    *count = 0;
    if (has_no_bound(t)) return PL_OK;
    estimator *e = mem_zalloc(1, sizeof *e);
    if (!e) return error_no_memory(error);
    e->tokenizer = t;
    pl_status status = count_windows(e, text, limit, count, error);
    normalizer_scratch_free(&e->normalizing);
    buf_free(&e->outline);
    mem_free(e);
    return status;
}
