#include "tokenizer/bpe.h"

#include "base/cancel.h"
#include "base/mem.h"

#define NO_RANK UINT32_MAX
enum { NO_SYMBOL = -1, MERGES_BETWEEN_CANCEL_CHECKS = 1 << 16 };

/* A link in the word's list, with the merge that would join it to the next one. */
struct bpe_symbol {
    pl_token token, merged;
    uint32_t rank;
    int32_t previous, next;
};

void bpe_add_token(bpe_run *run, pl_token token) {
    if (run->count < run->capacity || mem_reserve(&run->tokens, &run->capacity, run->count + 1, sizeof token))
        run->tokens[run->count++] = token;
    else
        run->failed = true;
}

static void queue_push(bpe_run *run, uint64_t item) {
    if (run->queued == run->queue_capacity &&
        !mem_reserve(&run->queue, &run->queue_capacity, run->queued + 1, sizeof item)) {
        run->failed = true;
        return;
    }
    size_t at = run->queued++;
    for (; at && run->queue[(at - 1) / 2] > item; at = (at - 1) / 2) run->queue[at] = run->queue[(at - 1) / 2];
    run->queue[at] = item;
}

static uint64_t queue_pop(bpe_run *run) {
    uint64_t *queue = run->queue, first = queue[0], last = queue[--run->queued];
    size_t at = 0;
    for (size_t child = 1; child < run->queued; at = child, child = 2 * at + 1) {
        child += child + 1 < run->queued && queue[child + 1] < queue[child];
        if (last <= queue[child]) break;
        queue[at] = queue[child];
    }
    queue[at] = last;
    return first;
}

/* An integer that falls as the score rises. */
static uint32_t rank_of_score(float score) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return score > 0 ? 0x7FFFFFFFu - bits : bits | 0x80000000u;
}

static void rank_by_score(bpe_run *run, bpe_symbol *symbol, pl_token next) {
    const tokenizer *t = run->tokenizer;
    pl_string left = vocab_spelling(&t->vocab, symbol->token), right = vocab_spelling(&t->vocab, next);
    buf_truncate(&run->spelling, 0);
    buf_append(&run->spelling, left.data, left.length);
    buf_append(&run->spelling, right.data, right.length);
    symbol->merged = vocab_find_plain(&t->vocab, run->spelling.data, run->spelling.length);
    if (symbol->merged != TOKEN_NONE && t->vocab.entries[symbol->merged].kind != KIND_BYTE)
        symbol->rank = rank_of_score(t->scores[symbol->merged]);
}

static void rank_by_merges(const vocab *v, bpe_symbol *symbol, pl_token next) {
    const vocab_merge *merge = vocab_find_merge(v, symbol->token, next);
    if (!merge) return;
    symbol->merged = merge->result;
    symbol->rank = (uint32_t)(merge - v->merges);
}

static void offer_merge(bpe_run *run, int32_t at) {
    bpe_symbol *symbol = &run->symbols[at];
    symbol->rank = NO_RANK;
    if (symbol->next == NO_SYMBOL) return;
    pl_token next = run->symbols[symbol->next].token;
    if (run->tokenizer->scores)
        rank_by_score(run, symbol, next);
    else
        rank_by_merges(&run->tokenizer->vocab, symbol, next);
    if (symbol->rank != NO_RANK) queue_push(run, (uint64_t)symbol->rank << 32 | (uint32_t)at);
}

/* Applies the lowest rank first, leftmost among equals; then moves the symbols to the output. */
static void merge_symbols(bpe_run *run) {
    if (!run->symbol_count || run->word_too_long) return;
    bpe_symbol *symbols = run->symbols;
    symbols[run->symbol_count - 1].next = NO_SYMBOL;
    for (size_t at = 0; at < run->symbol_count; at++) offer_merge(run, (int32_t)at);
    for (size_t merges = 1; run->queued; merges++) {
        if (merges % MERGES_BETWEEN_CANCEL_CHECKS == 0 && cancel_requested()) return;
        uint64_t item = queue_pop(run);
        int32_t at = (int32_t)(item & INT32_MAX);
        bpe_symbol *symbol = &symbols[at];
        if (symbol->rank != item >> 32) continue; /* it or its neighbour has merged since */
        symbol->token = symbol->merged;
        symbols[symbol->next].rank = NO_RANK;
        symbol->next = symbols[symbol->next].next;
        if (symbol->next != NO_SYMBOL) symbols[symbol->next].previous = at;
        offer_merge(run, at);
        if (symbol->previous != NO_SYMBOL) offer_merge(run, symbol->previous);
    }
    for (int32_t at = 0; at != NO_SYMBOL; at = symbols[at].next) bpe_add_token(run, symbols[at].token);
    run->symbol_count = 0;
}

static void add_symbol(bpe_run *run, pl_token token) {
    if (run->symbol_count == BPE_MAX_SYMBOLS) {
        run->word_too_long = true;
        return;
    }
    if (run->symbol_count == run->symbol_capacity &&
        !mem_reserve(&run->symbols, &run->symbol_capacity, run->symbol_count + 1, sizeof *run->symbols)) {
        run->failed = true;
        return;
    }
    int32_t at = (int32_t)run->symbol_count++;
    run->symbols[at] = (bpe_symbol){.token = token, .previous = at - 1, .next = at + 1};
}

/* With no unknown token the text is dropped, as the `tokenizers` library drops it. */
static void add_unknown(bpe_run *run) {
    const tokenizer *t = run->tokenizer;
    bool fuses = t->fuse_unknown && run->symbol_count && run->symbols[run->symbol_count - 1].token == t->unknown;
    if (t->unknown != TOKEN_NONE && !fuses) add_symbol(run, t->unknown);
}

/* False, adding nothing, unless every byte has a token. */
static bool add_bytes(bpe_run *run, const char *bytes, size_t count) {
    const pl_token *tokens = run->tokenizer->byte_tokens;
    for (size_t i = 0; i < count; i++)
        if (tokens[(uint8_t)bytes[i]] == TOKEN_NONE) return false;
    for (size_t i = 0; i < count; i++) add_symbol(run, tokens[(uint8_t)bytes[i]]);
    return true;
}

static void add_characters(bpe_run *run, pl_string word) {
    const tokenizer *t = run->tokenizer;
    for (size_t at = 0, end; at < word.length && !run->word_too_long; at = end) {
        end = text_next_char(word.data, word.length, at);
        const char *character = word.data + at;
        if (at && text_starts_with_mark(character, end - at) && t->breaks_before_space[(uint8_t)character[-1]]) {
            merge_symbols(run);
            if (cancel_requested()) return;
        }
        pl_token token = vocab_find_plain(&t->vocab, character, end - at);
        if (token != TOKEN_NONE)
            add_symbol(run, token);
        else if (!add_bytes(run, character, end - at))
            add_unknown(run);
    }
}

static pl_token find_whole_word(bpe_run *run, pl_string word) {
    const tokenizer *t = run->tokenizer;
    if (!t->ignore_merges || word.length > VOCAB_MAX_SPELLING) return TOKEN_NONE;
    if (!t->byte_level) return vocab_find_plain(&t->vocab, word.data, word.length);
    buf_truncate(&run->spelling, 0);
    text_spell_bytes(word, &run->spelling);
    pl_token token = vocab_find(&t->vocab, run->spelling.data, run->spelling.length);
    return token != TOKEN_NONE && t->vocab.entries[token].kind == KIND_NORMAL ? token : TOKEN_NONE;
}

void bpe_add_word(bpe_run *run, pl_string word) {
    pl_token whole = find_whole_word(run, word);
    if (whole != TOKEN_NONE) {
        bpe_add_token(run, whole);
    } else if (run->tokenizer->byte_level) {
        for (size_t at = 0; at < word.length && !run->word_too_long; at++)
            if (!add_bytes(run, word.data + at, 1)) add_unknown(run);
    } else {
        add_characters(run, word);
    }
    merge_symbols(run);
    run->failed |= run->spelling.failed;
}

void bpe_run_free(bpe_run *run) {
    mem_free(run->tokens);
    mem_free(run->symbols);
    mem_free(run->queue);
    buf_free(&run->spelling);
}
