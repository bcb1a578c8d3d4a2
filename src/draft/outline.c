/* Walks the grammar to write the likely text up to the next value, and then encodes that text as tokens. */
#include "draft/outline.h"

#include <ctype.h>

#include "base/mem.h"
#include "base/utf8.h"
#include "grammar/machine.h"

enum { MAX_SYMBOLS = 192, NO_SYMBOL = LAST_SYMBOL };

/* For each risk, the prior chance that a guess is right, and how many trials that prior is worth. */
static const struct {
    float chance, weight;
} PRIORS[RISK_COUNT] = {{0.97f, 16}, {0.85f, 6}, {0.7f, 3}, {0.6f, 4}, {0.5f, 3}};

static uint32_t step(machine *m, uint32_t state, uint32_t symbol) {
    return symbol < FIRST_CONTROL ? machine_step(m, state, (uint8_t)symbol) : machine_work_out(m, state, symbol);
}

static pl_string bytes_of(const machine *m, pl_token token) {
    const grammar_vocab *v = m->grammar->vocab;
    return vocab_is_silent(v, token) ? (pl_string){"", 0} : tokenizer_token_bytes(v->tokenizer, token);
}

void outline_follow(reply_outline *o, matcher *from, const matcher_cursor *at, pl_token token) {
    if (o->matched < o->count) {
        bool hit = o->tokens[o->matched] == token, was_chosen = matcher_forced(from, at) == TOKEN_NONE;
        o->trials[o->risks[o->matched]] += was_chosen;
        o->hits[o->risks[o->matched]] += was_chosen && hit;
        o->matched = hit ? o->matched + 1 : o->count;
    }
    o->last = token;
    machine *m = matcher_machine(from);
    pl_string bytes = bytes_of(m, token);
    for (uint32_t i = 0, state = at->state; i < MAX(bytes.length, 1); i++) {
        uint32_t symbol = bytes.length ? (uint8_t)bytes.data[i] : FIRST_CONTROL + (uint32_t)token;
        state = step(m, state, symbol);
        layout_read(&o->layout, symbol, machine_past_space(m, state) != DEAD);
    }
}

/* ---- The text ---- */

typedef struct {
    machine *machine;
    reply_layout layout;
    uint32_t count;
    uint32_t symbols[MAX_SYMBOLS];
    guess_risk risks[MAX_SYMBOLS];
    guess_risk risk; /* of the choices made since the last symbol */
    char sample;     /* a byte that may come after the text, which shows where the last token would end; or 0 */
} guess;

static void add(guess *g, uint32_t symbol) {
    if (g->count == MAX_SYMBOLS) return;
    g->risks[g->count] = g->risk;
    g->symbols[g->count++] = symbol;
    g->risk = RISK_LITTLE;
}

static void note_control(void *user, symbol_range tokens) {
    uint32_t *only = user, symbol = FIRST_CONTROL + tokens.first;
    *only = tokens.first == tokens.last && (!*only || *only == symbol) ? symbol : NO_SYMBOL;
}

/* Where the choice is only how to spell something, or whether a list goes on, the higher rank is the likelier. Two
 * symbols that share the highest are a choice that only the model can make. */
enum { RANK_ESCAPE = 1, RANK_OTHER_QUOTE, RANK_PASSED_OVER, RANK_SECOND, RANK_FIRST };

static unsigned rank_of(const guess *g, unsigned byte, bool closes) {
    if (byte == '\\') return RANK_ESCAPE;
    if (byte == '"' || byte == '\'')
        return (char)byte == (g->layout.quote ? g->layout.quote : '"') ? RANK_FIRST : RANK_OTHER_QUOTE;
    if (!g->layout.in_gap) return RANK_FIRST;
    if (byte == '<') return RANK_SECOND; /* a key that may stand between markers is mostly bare */
    if (byte == '}' || byte == ']') return closes ? RANK_SECOND : RANK_PASSED_OVER;
    return byte == ',' && closes ? RANK_PASSED_OVER : RANK_FIRST;
}

/* Returns the likeliest next symbol, or NO_SYMBOL if only the model can tell. */
static uint32_t choose_symbol(guess *g, uint32_t state, bool closes) {
    uint32_t best = NO_SYMBOL, control = 0;
    unsigned best_rank = 0, ties = 0;
    bool passes_over = false;
    g->sample = 0;
    for (unsigned byte = g->layout.in_gap ? ' ' + 1 : 0; byte < 256; byte++) {
        if (machine_step(g->machine, state, (uint8_t)byte) == DEAD) continue;
        if (byte < 0x80 && !isalpha(g->sample) && (isalnum((int)byte) || !g->sample)) g->sample = (char)byte;
        unsigned rank = rank_of(g, byte, closes);
        passes_over |= rank == RANK_PASSED_OVER;
        ties = rank > best_rank ? 0 : ties + (rank == best_rank);
        if (rank > best_rank) best = byte;
        best_rank = MAX(best_rank, rank);
    }
    if (passes_over && best_rank > RANK_PASSED_OVER) g->risk = MAX(g->risk, RISK_COMMA);
    if (best_rank <= RANK_PASSED_OVER) machine_list_controls(g->machine, state, note_control, &control);
    return control ? control : ties ? NO_SYMBOL : best;
}

static bool add_gap(guess *g, uint32_t next) {
    layout_gap rest;
    if (!layout_guess(&g->layout, next, &rest)) return false;
    if (!rest.seen) g->risk = MAX(g->risk, RISK_NEW_GAP);
    for (int i = 0; i < rest.breaks + rest.blanks; i++) {
        bool is_tab = g->layout.uses_tabs && g->layout.so_far.breaks;
        uint32_t symbol = i < rest.breaks ? '\n' : is_tab ? '\t' : ' ';
        add(g, symbol);
        layout_read(&g->layout, symbol, true);
    }
    return true;
}

/* Writes the text up to the next value. With `closes`, a list or object that may end at once is assumed to end. */
static void write_text(guess *g, uint32_t state, bool closes) {
    machine *m = g->machine;
    for (; g->count < MAX_SYMBOLS && !machine_can_end(m, state); closes = false) {
        state = machine_skip_space(m, state);
        member_choice choice;
        if (!closes) state = machine_expect_member(m, state, &choice);
        if (!closes && choice != NO_MEMBER_CHOICE)
            g->risk = MAX(g->risk, choice == CHOSE_REQUIRED_MEMBER ? RISK_REQUIRED_KEY : RISK_OPTIONAL_KEY);
        uint32_t symbol = choose_symbol(g, state, closes);
        if (symbol == NO_SYMBOL && machine_past_space(m, state) != DEAD) return; /* a number may still go on */
        if (g->layout.in_gap && !add_gap(g, symbol == NO_SYMBOL ? (uint8_t)g->sample : symbol)) return;
        if (symbol == NO_SYMBOL) return;
        add(g, symbol);
        g->sample = 0;
        state = step(m, state, symbol);
        layout_read(&g->layout, symbol, machine_past_space(m, state) != DEAD);
    }
}

/* ---- Its tokens ---- */

static void add_token(reply_outline *o, const guess *g, pl_token token, uint32_t first, uint32_t end) {
    if (o->count == PL_DRAFT_MAX_DEPTH) return;
    guess_risk risk = RISK_LITTLE;
    for (uint32_t at = first; at < end; at++) risk = MAX(risk, g->risks[at]);
    o->risks[o->count] = risk;
    o->tokens[o->count++] = token;
}

/* Adds the tokens of the bytes from `first` to `end`, encoded after `before`, and returns where those end. */
static uint32_t add_bytes(reply_outline *o, const guess *g, pl_string before, uint32_t first, uint32_t end) {
    buf text = {0};
    words tokens = {0};
    buf_append(&text, before.data, before.length);
    for (uint32_t at = first; at < end; at++) buf_putc(&text, (char)g->symbols[at]);
    if (end == g->count && g->sample) buf_putc(&text, g->sample);
    if (!text.failed)
        vocab_encode(g->machine->grammar->vocab,
                     (pl_string){text.data, utf8_valid_prefix(buf_text(&text), text.length)}, &tokens);
    bool keeps_before = !before.length || (tokens.count && (pl_token)tokens.at[0] == o->last);
    for (size_t i = before.length > 0; keeps_before && i < tokens.count; i++) {
        uint32_t next = first + (uint32_t)bytes_of(g->machine, (pl_token)tokens.at[i]).length;
        if (next > end) break;
        add_token(o, g, (pl_token)tokens.at[i], first, next);
        first = next;
    }
    words_free(&tokens);
    buf_free(&text);
    return first;
}

static void add_tokens(reply_outline *o, const guess *g, pl_string before) {
    for (uint32_t first = 0, end = 0; first < g->count; first = ++end, before.length = 0) {
        while (end < g->count && g->symbols[end] < FIRST_CONTROL) end++;
        if (add_bytes(o, g, before, first, end) < end || end == g->count) return;
        add_token(o, g, (pl_token)(g->symbols[end] - FIRST_CONTROL), end, end + 1);
    }
}

/* The last token rules out some continuations: a model that meant `",` would not have written `"` alone. So the first
 * two attempts are encoded together with that token, and fail if the tokenizer would merge it with them. */
uint32_t outline_guess(reply_outline *o, matcher *from, const matcher_cursor *at, float chances[PL_DRAFT_MAX_DEPTH]) {
    enum { GO_ON, CLOSE, GO_ON_REGARDLESS, TRIES };
    machine *m = matcher_machine(from);
    o->count = o->matched = 0;
    for (unsigned attempt = 0; attempt < TRIES && !o->count; attempt++) {
        guess g = {m, .layout = o->layout};
        write_text(&g, at->state, attempt == CLOSE);
        if (!g.count && !o->layout.in_gap) break;
        add_tokens(o, &g, attempt == GO_ON_REGARDLESS ? (pl_string){"", 0} : bytes_of(m, o->last));
    }
    for (uint32_t i = 0; i < o->count; i++) {
        guess_risk risk = o->risks[i];
        chances[i] = ((float)o->hits[risk] + PRIORS[risk].chance * PRIORS[risk].weight) /
                     ((float)o->trials[risk] + PRIORS[risk].weight);
    }
    return o->count;
}
