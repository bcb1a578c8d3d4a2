#include "draft/vocabulary.h"

#include "base/mem.h"

enum {
    LEAST_TRIMMED = 32768, /* the smallest vocabulary that is trimmed */
    MOST_FREQUENT = 32768,
    ADDED_TOKENS = 512, /* the markers of turns, reasoning and tools are among the last */
};

/* Each miss ends a round early, so beyond MOST_MISSES trimming loses more than it saves. */
static const float MISS_MEMORY = 0.98f, MOST_MISSES = 0.12f;

static void add_range(token_shortlist *list, uint32_t first, uint32_t end) {
    for (uint32_t token = first - first % SHORTLIST_BLOCK; token < end; token += SHORTLIST_BLOCK)
        shortlist_add(list, token);
}

const token_shortlist *vocabulary_trim(draft_vocabulary *v, uint32_t vocab_size, const pl_token *tokens,
                                       uint32_t count) {
    if (vocab_size < LEAST_TRIMMED || vocab_size > SHORTLIST_MAX_VOCAB) return NULL;
    if (!v->tokens_seen) {
        add_range(&v->list, 0, MIN(vocab_size / 2, MOST_FREQUENT));
        add_range(&v->list, vocab_size - ADDED_TOKENS, vocab_size);
    }
    for (; v->tokens_seen < count; v->tokens_seen++) {
        uint32_t token = MIN((uint32_t)tokens[v->tokens_seen], vocab_size - 1);
        v->miss_rate = v->miss_rate * MISS_MEMORY + (shortlist_has(&v->list, token) ? 0 : 1 - MISS_MEMORY);
        shortlist_add(&v->list, token);
    }
    return v->miss_rate <= MOST_MISSES ? &v->list : NULL;
}
