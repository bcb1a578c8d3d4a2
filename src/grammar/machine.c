#include "grammar/machine.h"

#include <stdlib.h>

#include "base/mem.h"
#include "grammar/frames.h"

enum { PLACE_WORDS = READING_WORDS - 1, MAX_STATES = 1 << 16, MAX_MERGE_DEPTH = 2048 };

pl_status machine_check(const machine *m, pl_error *error) {
    if (lacks_memory(m)) return error_no_memory(error);
    return m->fuel >= 0 ? PL_OK : error_set(error, PL_ERR_INVALID, "the schema is too ambiguous to follow any further");
}

/* ---- Gathering the readings of a state ---- */

static uint32_t merge(machine *m, uint32_t a, uint32_t b, unsigned depth) {
    if (a == b || a == NO_FRAME || b == NO_FRAME) return MAX(a, b);
    if (depth > MAX_MERGE_DEPTH) m->fuel = -1;
    if (!burn(m, 1)) return NO_FRAME;
    frame x = frame_of(m, a), y = frame_of(m, b);
    if (x.part == y.part && x.index == y.index) {
        x.parent = merge(m, x.parent, y.parent, depth + 1);
        b = y.fork;
    } else if (x.part != y.part ? x.part < y.part : x.index < y.index) {
        x = y;
        b = a;
    }
    x.fork = merge(m, x.fork, b, depth + 1);
    return push(m, x);
}

void machine_rest_in_text(machine *m, reading r) {
    const part *p = &m->grammar->parts[r.part];
    const dfa_state *state = &m->grammar->dfas[p->dfa].states[r.at];
    if (state->edge_count && r.count < p->most) gather(m, r);
    if (!text_may_end(m, &r)) return;
    if (r.list == NO_FRAME)
        leave(m, r.stack);
    else if (distinct_is_new(m, &r))
        distinct_end_item(m, &r);
}

/* Goes on in a part of which `index` items are done. */
static void resume(machine *m, grammar_part id, uint32_t index, uint32_t stack) {
    const part *p = &m->grammar->parts[id];
    const uint32_t *links = m->grammar->links.at;
    switch (p->kind) {
    case KIND_END:
        gather(m, (reading){.part = id});
        break;
    case KIND_LITERAL:
    case KIND_SPACE:
        gather(m, (reading){.part = id, .stack = stack});
        break;
    case KIND_TEXT:
        machine_rest_in_text(m, (reading){.part = id, .stack = stack});
        break;
    case KIND_CHOICE:
        for (uint32_t i = 0; i < p->count; i++) plan(m, links[p->first + i], 0, stack);
        break;
    case KIND_SEQUENCE:
        if (index + 1 < p->count) stack = push(m, (frame){id, index + 1, stack, NO_FRAME});
        if (p->count)
            plan(m, links[p->first + index], 0, stack);
        else
            leave(m, stack);
        break;
    case KIND_MEMBERS:
        members_resume(m, id, index, stack);
        break;
    case KIND_DISTINCT:
        distinct_resume(m, id, index, stack);
        break;
    case KIND_REPEAT:
        if (index >= p->least) leave(m, stack);
        if (index == p->most) break;
        index += index < p->least || p->most != UNBOUNDED;
        plan(m, links[p->first], 0, push(m, (frame){id, index, stack, NO_FRAME}));
    }
}

static int by_words(const void *left, const void *right) {
    const uint32_t *a = left, *b = right;
    for (size_t i = 0; i < READING_WORDS; i++)
        if (a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
    return 0;
}

static void merge_gathered(machine *m) {
    uint32_t *all = m->gathered.at, *kept = all;
    qsort(all, m->gathered.count / READING_WORDS, sizeof(reading), by_words);
    for (const uint32_t *r = all + READING_WORDS; r < all + m->gathered.count; r += READING_WORDS) {
        if (memcmp(kept, r, PLACE_WORDS * sizeof *r) == 0)
            kept[PLACE_WORDS] = merge(m, kept[PLACE_WORDS], r[PLACE_WORDS], 0);
        else
            memmove(kept += READING_WORDS, r, sizeof(reading));
    }
    m->gathered.count = (size_t)(kept - all) + READING_WORDS;
}

static uint32_t add_state(machine *m) {
    uint32_t known = interner_count(&m->states);
    if (known == MAX_STATES) m->fuel = -1;
    if (!mem_reserve(&m->next, &m->next_capacity, known + 1, sizeof *m->next)) m->out_of_memory = true;
    if (!burn(m, 0)) return DEAD;
    uint32_t state = intern(&m->states, m->gathered.at, m->gathered.count);
    if (state == known) memset(m->next[state], 0xFF, sizeof *m->next);
    return burn(m, 0) ? state : DEAD;
}

uint32_t machine_finish_state(machine *m) {
    while (m->tasks.count && burn(m, 1)) {
        const uint32_t *task = m->tasks.at + (m->tasks.count -= 3);
        resume(m, task[0], task[1], task[2]);
    }
    if (m->gathered.count) merge_gathered(m);
    uint32_t state = m->gathered.count ? add_state(m) : DEAD;
    m->gathered.count = m->tasks.count = 0;
    return state;
}

/* ---- Steps ---- */

static bool may_take(machine *m, const reading *r, const dfa_edge *edge, symbol_range range) {
    return edge_fits(m, r, edge) && (r->rivals == NO_FRAME || distinct_allows(m, r, edge, range));
}

static const dfa_edge *find_edge(machine *m, const dfa *d, const reading *r, symbol_range range) {
    const dfa_edge *end, *edge = dfa_edges_from(d, r->at, range.first, &end);
    for (; edge < end && edge->first <= range.last; edge++)
        if (may_take(m, r, edge, range)) return edge;
    return NULL;
}

/* Whether it makes no difference which of the characters in `range` is being written. */
static bool are_alike(machine *m, const reading *r, const dfa_edge *edge, symbol_range range) {
    if (edge->first > range.first || edge->last < range.last) return false;
    return r->list == NO_FRAME || (r->written == FORGOTTEN && !distinct_count_rivals(m, r, range));
}

static void step_in_text(machine *m, reading r, uint32_t symbol) {
    const part *p = &m->grammar->parts[r.part];
    const dfa *d = &m->grammar->dfas[p->dfa];
    if (r.owed) {
        if (symbol < 0x80 || symbol > 0xBF) return;
        r.owed--;
    } else {
        symbol_range ranges[MAX_SPELLING_RANGES] = {{symbol, symbol}};
        unsigned count =
            symbol < FIRST_CONTROL ? spelling_read(p->spelling, &r.partial, (uint8_t)symbol, ranges) : !r.partial.phase;
        const dfa_edge *edge = NULL;
        while (count && !edge) edge = find_edge(m, d, &r, ranges[--count]);
        if (!edge) return;
        /* Where the rest of a character makes no difference, forgetting its start saves many states. */
        if (are_alike(m, &r, edge, ranges[0])) r.owed = spelling_free_bytes(r.partial);
        if (r.owed || !r.partial.phase) {
            r.partial = (partial){0};
            take_edge(m, &r, edge);
            if (r.list != NO_FRAME) distinct_take(m, &r, ranges[0].first);
        }
    }
    if (r.owed || r.partial.phase)
        gather(m, r);
    else
        machine_rest_in_text(m, r);
}

static void step_in_space(machine *m, reading r, uint32_t symbol) {
    bool is_blank = symbol == ' ' || symbol == '\t';
    if (!is_blank && symbol != '\n' && symbol != '\r') return;
    r.at += is_blank;
    r.count += symbol == '\r' || (symbol == '\n' && !r.owed);
    r.owed = symbol == '\r';
    if (r.at <= MAX_BLANKS && r.count <= MAX_LINE_BREAKS) gather(m, r);
}

uint32_t machine_past_space(machine *m, uint32_t state) {
    uint32_t stack = NO_FRAME;
    for (uint32_t i = 0; i < reading_count(m, state); i++) {
        reading r = reading_of(m, state, i);
        if (r.part > PART_SPACE) break; /* readings are sorted by part */
        if (r.part == PART_SPACE) stack = merge(m, stack, r.stack, 0);
    }
    if (stack == NO_FRAME) return DEAD;
    if (words_get(&m->past_space, stack)) return m->past_space.at[stack] - 1;
    leave(m, stack);
    uint32_t past = machine_finish_state(m);
    words_set(&m->past_space, stack, past + 1);
    return past;
}

uint32_t machine_skip_space(machine *m, uint32_t state) {
    while (state != DEAD && reading_of(m, state, reading_count(m, state) - 1).part == PART_SPACE)
        state = machine_past_space(m, state);
    return state;
}

uint32_t machine_work_out(machine *m, uint32_t state, uint32_t symbol) {
    const grammar *g = m->grammar;
    uint32_t past = machine_past_space(m, state);
    if (past != DEAD)
        past = symbol < FIRST_CONTROL ? machine_step(m, past, (uint8_t)symbol) : machine_work_out(m, past, symbol);
    for (uint32_t i = 0; i < reading_count(m, state) && burn(m, 1); i++) {
        reading r = reading_of(m, state, i);
        const part *p = &g->parts[r.part];
        if (p->kind == KIND_TEXT) step_in_text(m, r, symbol);
        if (r.part == PART_IN_DOUBT) gather(m, r);
        if (p->kind == KIND_SPACE) step_in_space(m, r, symbol);
        if (p->kind != KIND_LITERAL || g->links.at[p->first + r.at] != symbol) continue;
        if (++r.at < p->count)
            gather(m, r);
        else
            leave(m, r.stack);
    }
    bool has_own = m->gathered.count || m->tasks.count;
    for (uint32_t i = 0; has_own && i < reading_count(m, past); i++) gather(m, reading_of(m, past, i));
    uint32_t next = has_own ? machine_finish_state(m) : past;
    if (symbol < FIRST_CONTROL) m->next[state][symbol] = next;
    return next;
}

/* ---- What a state allows ---- */

bool machine_can_end(machine *m, uint32_t state) {
    for (; state != DEAD; state = machine_past_space(m, state))
        if (reading_of(m, state, 0).part == PART_END) return true;
    return false;
}

void machine_list_controls(machine *m, uint32_t state, void (*visit)(void *user, symbol_range tokens), void *user) {
    const grammar *g = m->grammar;
    uint32_t past = machine_past_space(m, state);
    if (past != DEAD) machine_list_controls(m, past, visit, user);
    for (uint32_t i = 0; i < reading_count(m, state); i++) {
        reading r = reading_of(m, state, i);
        const part *p = &g->parts[r.part];
        uint32_t symbol = p->kind == KIND_LITERAL ? g->links.at[p->first + r.at] : 0;
        if (symbol >= FIRST_CONTROL) visit(user, (symbol_range){symbol - FIRST_CONTROL, symbol - FIRST_CONTROL});
        if (p->kind != KIND_TEXT || r.owed || r.partial.phase) continue;
        const dfa *d = &g->dfas[p->dfa];
        for (const dfa_edge *end, *edge = dfa_edges_from(d, r.at, FIRST_CONTROL, &end); edge < end; edge++)
            if (may_take(m, &r, edge, (symbol_range){FIRST_CONTROL, LAST_SYMBOL}))
                visit(user,
                      (symbol_range){MAX(edge->first, FIRST_CONTROL) - FIRST_CONTROL, edge->last - FIRST_CONTROL});
    }
}

uint32_t machine_split_plain(machine *m, uint32_t state, uint32_t *characters) {
    *characters = 0;
    for (uint32_t i = 0; i < reading_count(m, state); i++) {
        reading r = reading_of(m, state, i);
        const part *p = &m->grammar->parts[r.part];
        bool between_characters = p->kind == KIND_TEXT && !r.owed && !r.partial.phase;
        const dfa_state *here = between_characters ? &m->grammar->dfas[p->dfa].states[r.at] : NULL;
        if (here && here->open && p->most == UNBOUNDED)
            *characters = UNBOUNDED;
        else if (here && here->steady && r.rivals == NO_FRAME &&
                 (here->distance || p->spelling >= SPELL_JSON)) /* only a quote can end it */
            *characters = MAX(*characters, p->most - r.count - here->distance);
        else
            gather(m, r);
    }
    return machine_finish_state(m);
}

uint32_t machine_close_thought(machine *m, uint32_t state) {
    for (uint32_t i = 0; i < reading_count(m, state); i++) {
        reading r = reading_of(m, state, i);
        plan(m, m->grammar->parts[r.part].closing, 0, r.stack);
    }
    return machine_finish_state(m);
}

/* ---- Life ---- */

void machine_init(machine *m, const grammar *g) {
    *m = (machine){.grammar = g, .fuel = FUEL_A_FRAME};
    push(m, (frame){0});
    add_state(m);
}

void machine_free(machine *m) {
    interner_free(&m->states);
    interner_free(&m->frames);
    words_free(&m->gathered);
    words_free(&m->tasks);
    words_free(&m->scratch);
    words_free(&m->past_space);
    mem_free(m->next);
}

uint32_t machine_start_at(machine *m, grammar_part root) {
    plan(m, root, 0, NO_FRAME);
    return machine_finish_state(m);
}

uint32_t machine_start(machine *m) {
    const buf *begun = &m->grammar->begun;
    uint32_t state = machine_start_at(m, m->grammar->root);
    for (size_t at = 0; at < begun->length && state != DEAD; at++)
        state = machine_step(m, state, (uint8_t)begun->data[at]);
    return state;
}

static bool indexes_a_note(const machine *m, frame f) {
    part_kind kind = m->grammar->parts[f.part].kind;
    return kind == KIND_MEMBERS || kind == KIND_DISTINCT;
}

/* A frame's id is higher than those of the frames that it refers to. So one pass downwards finds the live frames, and
 * one pass upwards copies them. */
uint32_t machine_keep_only(machine *m, uint32_t state) {
    machine old = *m;
    machine_init(m, old.grammar);
    m->fuel = INT64_MAX;
    uint32_t frame_count = interner_count(&old.frames), *moved = mem_zalloc(frame_count, sizeof *moved);
    m->out_of_memory |= !moved;
    if (moved) {
        for (uint32_t i = 0; i < reading_count(&old, state); i++) {
            reading r = reading_of(&old, state, i);
            moved[r.stack] = moved[r.list] = moved[r.rivals] = moved[r.written] = true;
        }
        for (uint32_t id = frame_count - 1; id; id--) {
            frame f = frame_of(&old, id);
            if (moved[id]) moved[f.parent] = moved[f.fork] = moved[indexes_a_note(m, f) ? f.index : NO_FRAME] = true;
        }
        moved[NO_FRAME] = NO_FRAME;
        for (uint32_t id = 1; id < frame_count; id++) {
            frame f = frame_of(&old, id);
            if (indexes_a_note(m, f)) f.index = moved[f.index];
            if (moved[id]) moved[id] = push(m, (frame){f.part, f.index, moved[f.parent], moved[f.fork]});
        }
        for (uint32_t i = 0; i < reading_count(&old, state); i++) {
            reading r = reading_of(&old, state, i);
            r.stack = moved[r.stack];
            r.list = moved[r.list];
            r.rivals = moved[r.rivals];
            r.written = moved[r.written];
            gather(m, r);
        }
    }
    mem_free(moved);
    machine_free(&old);
    return machine_finish_state(m);
}
