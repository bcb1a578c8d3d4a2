#include "grammar/matcher.h"

#include <string.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "grammar/machine.h"

enum {
    CACHED_MASKS = 32,
    MAX_FORCED_SYMBOLS = 1024,
    FUEL_A_CALL = 16000000, /* about a tenth of a second */
    TIDY_STATES = 4096,
    TIDY_WORDS = 1 << 20,
};
enum { MANY_SYMBOLS = LAST_SYMBOL, ONLY_THE_END = LAST_SYMBOL - 1, NO_SYMBOL = LAST_SYMBOL - 2 };

typedef struct {
    uint32_t state; /* DEAD while it is unused */
    uint64_t last_use;
    uint32_t allowed; /* how many bits are set */
    uint32_t *bits;
} cached_mask;

struct matcher {
    grammar *grammar;
    const grammar_vocab *vocab;
    machine machine;
    uint32_t *path; /* the states along a walk, by depth */

    words forced;    /* runs of tokens, each after its length */
    words forced_of; /* by state: where its run's tokens start, or 0 */
    buf text;        /* scratch */

    cached_mask masks[CACHED_MASKS];
    uint64_t mask_uses;
    int64_t fuel_given; /* since the work was last taken */
};

pl_status matcher_check(const matcher *m, pl_error *error) {
    if (m->forced.failed || m->forced_of.failed || m->text.failed) return error_no_memory(error);
    return machine_check(&m->machine, error);
}

static bool refuel(matcher *m) {
    if (matcher_check(m, NULL) != PL_OK) return false;
    m->fuel_given += FUEL_A_CALL - m->machine.fuel;
    m->machine.fuel = FUEL_A_CALL;
    return true;
}

machine *matcher_machine(matcher *m) {
    refuel(m);
    return &m->machine;
}

static uint32_t step_token(matcher *m, uint32_t state, pl_token token) {
    if (vocab_is_silent(m->vocab, token)) return machine_work_out(&m->machine, state, FIRST_CONTROL + (uint32_t)token);
    pl_string bytes = tokenizer_token_bytes(m->vocab->tokenizer, token);
    for (size_t at = 0; at < bytes.length && state != DEAD; at++)
        state = machine_step(&m->machine, state, (uint8_t)bytes.data[at]);
    return state;
}

/* ---- Forced tokens ---- */

static void note_controls(void *user, symbol_range tokens) {
    uint32_t *only = user, symbol = FIRST_CONTROL + tokens.first;
    *only = tokens.first == tokens.last && (*only == NO_SYMBOL || *only == symbol) ? symbol : MANY_SYMBOLS;
}

static uint32_t only_symbol(matcher *m, uint32_t state) {
    uint32_t only = machine_can_end(&m->machine, state) ? ONLY_THE_END : NO_SYMBOL;
    machine_list_controls(&m->machine, state, note_controls, &only);
    for (unsigned byte = 0; byte < 256 && only != MANY_SYMBOLS; byte++)
        if (machine_step(&m->machine, state, (uint8_t)byte) != DEAD) only = only == NO_SYMBOL ? byte : MANY_SYMBOLS;
    return only;
}

/* Whether a token starts with `prefix`, and goes on in a way that `state` allows. */
static bool extends(matcher *m, const trie *t, pl_string prefix, uint32_t state) {
    if (prefix.length >= m->vocab->longest) return false;
    m->path[prefix.length] = state;
    for (uint32_t i = 0; i < t->count;) {
        trie_node node = t->nodes[i];
        bool in_prefix = node.depth < prefix.length;
        if (!in_prefix) m->path[node.depth + 1] = machine_step(&m->machine, m->path[node.depth], node.byte);
        bool follows = in_prefix ? node.byte == (uint8_t)prefix.data[node.depth] : m->path[node.depth + 1] != DEAD;
        if (follows && !in_prefix && node.token != TOKEN_NONE) return true;
        i = follows ? i + 1 : node.skip;
    }
    return false;
}

/* Appends the tokens for the forced text's first `length` bytes, leaving out a character that they cut in two. */
static void encode_start(matcher *m, size_t length) {
    vocab_encode(m->vocab, (pl_string){m->text.data, utf8_valid_prefix(buf_text(&m->text), length)}, &m->forced);
}

/* Appends the tokens of the forced text, which leads to `state`. Returns false if they do not cover all of it. A token
 * that reaches past the end of the text could start at any byte, so a token is forced only if the text before that byte
 * has it too. */
static bool force_text(matcher *m, uint32_t state) {
    size_t first = m->forced.count, length = m->text.length, covered = 0;
    encode_start(m, length);
    for (size_t cut = length - MIN(length, m->vocab->longest); cut < length && m->forced.count > first; cut++) {
        pl_string rest = {m->text.data + cut, length - cut};
        if (!extends(m, &m->vocab->plain, rest, state) && !extends(m, &m->vocab->other, rest, state)) continue;
        size_t other = m->forced.count, shared = 0;
        encode_start(m, cut);
        const uint32_t *tokens = m->forced.at;
        size_t most = MIN(other - first, m->forced.count - other);
        while (shared < most && tokens[first + shared] == tokens[other + shared]) shared++;
        m->forced.count = first + shared;
    }
    for (size_t i = first; i < m->forced.count; i++)
        covered += tokenizer_token_bytes(m->vocab->tokenizer, (pl_token)m->forced.at[i]).length;
    buf_truncate(&m->text, 0);
    return covered == length;
}

static void list_forced(matcher *m, uint32_t state) {
    for (unsigned count = 0; state != DEAD; count++) {
        uint32_t symbol = count < MAX_FORCED_SYMBOLS ? only_symbol(m, state) : MANY_SYMBOLS;
        if (symbol < FIRST_CONTROL) {
            buf_putc(&m->text, (char)symbol);
            state = machine_step(&m->machine, state, (uint8_t)symbol);
            continue;
        }
        if (!force_text(m, state) || symbol == MANY_SYMBOLS || symbol == NO_SYMBOL) return;
        words_push(&m->forced, symbol == ONLY_THE_END ? m->vocab->ends.at[0] : symbol - FIRST_CONTROL);
        state = symbol == ONLY_THE_END ? DEAD : machine_work_out(&m->machine, state, symbol);
    }
}

static void look_up_forced(matcher *m, matcher_cursor *at) {
    uint32_t first = words_get(&m->forced_of, at->state);
    if (!first) {
        words_push(&m->forced, 0);
        first = (uint32_t)m->forced.count;
        list_forced(m, at->state);
        if (m->forced.failed) return;
        m->forced.at[first - 1] = (uint32_t)m->forced.count - first;
        words_set(&m->forced_of, at->state, first);
    }
    at->forced_at = first;
    at->forced_end = first + m->forced.at[first - 1];
}

/* A run of forced tokens starts after a choice, or where the budget closes a thought. */
static void arrive(matcher *m, matcher_cursor *at, bool was_chosen) {
    uint32_t closing = at->token_count >= m->grammar->budget ? machine_close_thought(&m->machine, at->state) : DEAD;
    if (closing != DEAD) at->state = closing;
    if (was_chosen || closing != DEAD) look_up_forced(m, at);
}

pl_token matcher_forced(const matcher *m, const matcher_cursor *at) {
    return at->forced_at < at->forced_end ? (pl_token)m->forced.at[at->forced_at] : TOKEN_NONE;
}

bool matcher_advance(matcher *m, matcher_cursor *at, pl_token token) {
    pl_token forced = matcher_forced(m, at);
    if (!refuel(m) || (forced != TOKEN_NONE && token != forced)) return false;
    bool is_end = vocab_is_end(m->vocab, token);
    uint32_t state = is_end ? DEAD : step_token(m, at->state, token);
    if (is_end ? !machine_can_end(&m->machine, at->state) : state == DEAD) return false;
    at->state = state;
    at->token_count++;
    at->forced_at += forced != TOKEN_NONE;
    arrive(m, at, forced == TOKEN_NONE);
    return true;
}

/* ---- Masks ---- */

/* Walks the trie to fill in a mask. `state` may come from machine_forget_items, and the few tokens that it cannot judge
 * are then tried on the entry's own state. */
static void walk(matcher *m, const trie *t, uint32_t state, bool has_forgotten, cached_mask *entry) {
    uint32_t *path = m->path;
    path[0] = state;
    for (uint32_t i = 0, count = state == DEAD ? 0 : t->count; i < count;) {
        trie_node node = t->nodes[i];
        uint32_t next = path[node.depth + 1] = machine_step(&m->machine, path[node.depth], node.byte);
        if (next != DEAD && node.token != TOKEN_NONE) {
            bool is_sure = !has_forgotten || !machine_is_in_doubt(&m->machine, next);
            if (is_sure || step_token(m, entry->state, node.token) != DEAD) mask_set(entry->bits, (uint32_t)node.token);
        }
        i = next != DEAD ? i + 1 : node.skip;
    }
}

typedef struct {
    const words *silent;
    uint32_t *mask;
} control_marker;

static void mark_controls(void *user, symbol_range tokens) {
    const control_marker *marker = user;
    for (size_t i = 0; i < marker->silent->count; i++) {
        uint32_t token = marker->silent->at[i];
        if (token >= tokens.first && token <= tokens.last) mask_set(marker->mask, token);
    }
}

static void fill_mask(matcher *m, cached_mask *entry) {
    const grammar_vocab *v = m->vocab;
    uint32_t rough = machine_forget_items(&m->machine, entry->state);
    uint32_t characters, rest = machine_split_plain(&m->machine, rough, &characters), *mask = entry->bits;
    characters = MIN(characters, MAX_PLAIN_CHARACTERS);
    if (characters)
        memcpy(mask, v->plain_masks + (size_t)(characters - 1) * v->mask_words, v->mask_words * sizeof *mask);
    else
        memset(mask, 0, v->mask_words * sizeof *mask);
    if (characters < MAX_PLAIN_CHARACTERS) walk(m, &v->plain, rest, rough != entry->state, entry);
    walk(m, &v->other, rough, rough != entry->state, entry);
    machine_list_controls(&m->machine, entry->state, mark_controls, &(control_marker){&v->silent, mask});
    for (size_t i = 0; i < v->ends.count && machine_can_end(&m->machine, entry->state); i++)
        mask_set(mask, v->ends.at[i]);
    entry->allowed = 0;
    for (uint32_t i = 0; i < v->mask_words; i++) entry->allowed += (uint32_t)__builtin_popcount(mask[i]);
}

pl_status matcher_mask(matcher *m, const matcher_cursor *at, const uint32_t **mask, pl_error *error) {
    if (!refuel(m)) return matcher_check(m, error);
    cached_mask *entry = m->masks;
    for (cached_mask *other = m->masks; other < m->masks + CACHED_MASKS && entry->state != at->state; other++)
        if (other->state == at->state || other->last_use < entry->last_use) entry = other;
    if (entry->state != at->state) {
        if (!entry->bits) entry->bits = mem_alloc(m->vocab->mask_words, sizeof *entry->bits);
        if (!entry->bits) return error_no_memory(error);
        entry->state = at->state;
        fill_mask(m, entry);
        TRY(matcher_check(m, error));
    }
    entry->last_use = ++m->mask_uses;
    *mask = entry->allowed == m->vocab->size ? NULL : entry->bits;
    if (entry->allowed) return PL_OK;
    return error_set(error, PL_ERR_UNSUPPORTED, "the model's vocabulary cannot spell what the schema asks for next");
}

/* ---- Life ---- */

pl_status matcher_create(grammar *g, matcher **out, matcher_cursor *start, pl_error *error) {
    matcher *m = mem_zalloc(1, sizeof *m);
    if (!m) return error_no_memory(error);
    m->grammar = grammar_retain(g);
    m->vocab = g->vocab;
    machine_init(&m->machine, g);
    m->path = mem_alloc((size_t)g->vocab->longest + 1, sizeof *m->path);
    if (m->path && refuel(m)) {
        *start = (matcher_cursor){.state = machine_start(&m->machine)};
        arrive(m, start, true);
    }
    pl_status status = m->path ? matcher_check(m, error) : error_no_memory(error);
    if (status == PL_OK)
        *out = m;
    else
        matcher_destroy(m);
    return status;
}

void matcher_destroy(matcher *m) {
    if (!m) return;
    machine_free(&m->machine);
    grammar_release(m->grammar);
    for (size_t i = 0; i < CACHED_MASKS; i++) mem_free(m->masks[i].bits);
    words_free(&m->forced);
    words_free(&m->forced_of);
    buf_free(&m->text);
    mem_free(m->path);
    mem_free(m);
}

void matcher_tidy(matcher *m, matcher_cursor *at) {
    const machine *run = &m->machine;
    bool is_large =
        interner_count(&run->states) > TIDY_STATES || run->states.text.count + run->frames.text.count > TIDY_WORDS;
    if (!is_large || matcher_forced(m, at) != TOKEN_NONE || matcher_check(m, NULL) != PL_OK) return;
    int64_t fuel = run->fuel;
    *at = (matcher_cursor){.state = machine_keep_only(&m->machine, at->state), .token_count = at->token_count};
    m->machine.fuel = MIN(run->fuel, fuel); /* tidying has fuel of its own, and is not counted as work */
    m->forced.count = m->forced_of.count = 0;
    for (size_t i = 0; i < CACHED_MASKS; i++) m->masks[i] = (cached_mask){.bits = m->masks[i].bits};
}

static size_t interner_memory(const interner *t) {
    return (t->text.capacity + t->ends.capacity + t->slot_count) * sizeof(uint32_t);
}

size_t matcher_memory(const matcher *m) {
    const machine *run = &m->machine;
    size_t count = m->forced.capacity + m->forced_of.capacity + run->past_space.capacity + run->gathered.capacity +
                   run->tasks.capacity + run->scratch.capacity;
    for (size_t i = 0; i < CACHED_MASKS; i++) count += m->masks[i].bits ? m->vocab->mask_words : 0;
    return count * sizeof(uint32_t) + run->next_capacity * sizeof *run->next + interner_memory(&run->states) +
           interner_memory(&run->frames);
}

uint32_t matcher_take_work(matcher *m) {
    int64_t spent = m->fuel_given - m->machine.fuel;
    m->fuel_given = m->machine.fuel;
    return (uint32_t)(MAX(spent, 0) / (FUEL_A_CALL / 1000));
}

pl_status grammar_continue(grammar *g, pl_string text, pl_error *error) {
    buf_append(&g->begun, text.data, text.length);
    if (g->begun.failed) return error_no_memory(error);
    matcher m = {0};
    machine_init(&m.machine, g);
    uint32_t state = refuel(&m) ? machine_start(&m.machine) : DEAD;
    pl_status status = matcher_check(&m, error);
    machine_free(&m.machine);
    if (status != PL_OK || state != DEAD) return status;
    return error_set(error, PL_ERR_INVALID,
                     "the reply that the last message begins cannot satisfy the schema or grammar");
}

/* A NULL check is the whole reply. */
static bool accepts(const grammar *g, const grammar_check *check, const char *text, size_t length) {
    matcher m = {.vocab = g->vocab};
    machine_init(&m.machine, g);
    uint32_t state = !refuel(&m) ? DEAD : check ? machine_start_at(&m.machine, check->root) : machine_start(&m.machine);
    for (size_t at = 0; at < length && state != DEAD && refuel(&m);) {
        pl_token control = vocab_control_at(m.vocab, (pl_string){text + at, length - at});
        bool is_byte = control == TOKEN_NONE;
        state = is_byte ? machine_step(&m.machine, state, (uint8_t)text[at]) : step_token(&m, state, control);
        at += is_byte ? 1 : tokenizer_token_bytes(m.vocab->tokenizer, control).length;
    }
    bool accepted = matcher_check(&m, NULL) == PL_OK && machine_can_end(&m.machine, state);
    machine_free(&m.machine);
    return accepted;
}

bool grammar_accepts(grammar *g, const char *text, size_t length) {
    return accepts(g, NULL, text, length);
}

bool grammar_passes_check(const grammar *g, const void *key, pl_string text) {
    for (size_t i = 0; g && i < g->check_count; i++)
        if (g->checks[i].key == key) return accepts(g, &g->checks[i], text.data, text.length);
    return true;
}
