/* Runs a list of scalars that may not repeat, for "uniqueItems".
 *
 * The list's frames hold the items so far as a trie of notes (frames.h). The trie is over characters, whichever way
 * they were escaped. A reading inside an item follows the trie, and takes only those steps after which the item can
 * still end up new. Any new item leaves enough values for the rest of the list, because they were counted when the list
 * was built. */
#include "base/mem.h"
#include "grammar/frames.h"
#include "grammar/machine.h"
#include "grammar/number.h"

/* A node of the trie is a list of notes. Each has a symbol, its child node in `parent`, and the next note in `fork`. */
enum { END_OF_ITEM = LAST_SYMBOL, MAX_SEARCH_DEPTH = 2048 };

/* ---- The trie ---- */

static uint32_t find_branch(machine *m, uint32_t node, uint32_t symbol) {
    while (node != NO_FRAME && frame_of(m, node).index != symbol && burn(m, 1)) node = frame_of(m, node).fork;
    return node;
}

static uint32_t child(machine *m, uint32_t node, uint32_t symbol) {
    return frame_of(m, find_branch(m, node, symbol)).parent;
}

static uint32_t with_branch(machine *m, uint32_t node, uint32_t symbol, uint32_t next) {
    uint32_t others = NO_FRAME;
    for (frame f; node != NO_FRAME; node = f.fork) {
        f = frame_of(m, node);
        if (f.index != symbol) others = note(m, f.index, f.parent, others);
    }
    return note(m, symbol, next, others);
}

/* Lets a number end at `node`, or after any further zeros. */
static uint32_t with_zeros(machine *m, uint32_t node, unsigned most) {
    if (most) node = with_branch(m, node, '0', with_zeros(m, child(m, node, '0'), most - 1));
    return with_branch(m, node, END_OF_ITEM, NO_FRAME);
}

/* Takes the zeros off the end of a fraction, and the point if nothing else is left. Returns whether a point stays. */
static bool trim_number(machine *m, uint32_t *written) {
    uint32_t at = *written;
    while (at != NO_FRAME && frame_of(m, at).index != '.') at = frame_of(m, at).parent;
    if (at == NO_FRAME) return false;
    while (frame_of(m, *written).index == '0') *written = frame_of(m, *written).parent;
    if (*written != at) return true;
    *written = frame_of(m, at).parent;
    return false;
}

static uint32_t insert(machine *m, uint32_t root, item_tag tag, uint32_t written) {
    bool has_point = tag == ITEM_NUMBER && trim_number(m, &written);
    words *path = &m->scratch; /* each symbol and the node that it leaves, from the last to the tag */
    path->count = 0;
    for (; written != NO_FRAME; written = frame_of(m, written).parent)
        words_append(path, (uint32_t[]){frame_of(m, written).index, NO_FRAME}, 2);
    words_append(path, (uint32_t[]){tag, NO_FRAME}, 2);
    if (!burn(m, (int64_t)path->count)) return NO_FRAME;
    uint32_t node = root;
    for (size_t i = path->count; i; i -= 2) {
        path->at[i - 1] = node;
        node = child(m, node, path->at[i - 2]);
    }
    if (tag == ITEM_NUMBER && !has_point)
        node = with_branch(m, node, '.', with_zeros(m, child(m, node, '.'), MAX_NUMBER_DIGITS));
    node = with_zeros(m, node, has_point ? MAX_NUMBER_DIGITS : 0);
    for (size_t i = 0; i < path->count; i += 2) node = with_branch(m, path->at[i + 1], path->at[i], node);
    return node;
}

/* ---- Within an item ---- */

bool distinct_is_new(machine *m, const reading *r) {
    return find_branch(m, r->rivals, END_OF_ITEM) == NO_FRAME;
}

uint32_t distinct_count_rivals(machine *m, const reading *r, symbol_range range) {
    uint32_t count = 0;
    for (uint32_t at = r->rivals; at != NO_FRAME && burn(m, 1); at = frame_of(m, at).fork)
        count += frame_of(m, at).index >= range.first && frame_of(m, at).index <= range.last;
    return count;
}

static bool can_end_as_new(machine *m, const reading *r, unsigned depth);

static bool leads_to_new(machine *m, reading r, const dfa_edge *edge, symbol_range range, unsigned depth) {
    range = (symbol_range){MAX(range.first, edge->first), MIN(range.last, edge->last)};
    if (distinct_count_rivals(m, &r, range) <= range.last - range.first) return true;
    if (depth > MAX_SEARCH_DEPTH) m->fuel = -1;
    uint32_t node = r.rivals;
    take_edge(m, &r, edge);
    for (uint32_t symbol = range.first; symbol <= range.last && burn(m, 1); symbol++) {
        r.rivals = child(m, node, symbol);
        if (can_end_as_new(m, &r, depth + 1)) return true;
    }
    return false;
}

static bool can_end_as_new(machine *m, const reading *r, unsigned depth) {
    if (text_may_end(m, r) && distinct_is_new(m, r)) return true;
    const dfa *d = &m->grammar->dfas[m->grammar->parts[r->part].dfa];
    for (const dfa_edge *end, *edge = dfa_edges_from(d, r->at, 0, &end); edge < end; edge++)
        if (edge_fits(m, r, edge) && leads_to_new(m, *r, edge, (symbol_range){0, END_OF_ITEM - 1}, depth)) return true;
    return false;
}

bool distinct_allows(machine *m, const reading *r, const dfa_edge *edge, symbol_range range) {
    return leads_to_new(m, *r, edge, range, 0);
}

void distinct_take(machine *m, reading *r, uint32_t symbol) {
    r->rivals = child(m, r->rivals, symbol);
    if (r->written != FORGOTTEN) r->written = note(m, symbol, r->written, NO_FRAME);
}

/* ---- Between items ---- */

/* The list's *memory* is a note that holds its count, its trie and its last item. That item is itself a note of a tag
 * and a text. It is added to the trie only when needed, because most of the tokens that could end it are never
 * chosen. */
static uint32_t all_items(machine *m, uint32_t memory) {
    frame f = frame_of(m, memory), last = frame_of(m, f.fork);
    if (f.fork == NO_FRAME) return f.parent;
    if (last.parent != FORGOTTEN) return insert(m, f.parent, last.index, last.parent);
    gather(m, (reading){.part = PART_IN_DOUBT});
    return FORGOTTEN;
}

/* A frame's note holds the place of the link that it comes after, and the memory. */
static void enter(machine *m, grammar_part id, uint32_t place, uint32_t memory, uint32_t stack) {
    uint32_t next = push(m, (frame){id, note(m, place, memory, NO_FRAME), stack, NO_FRAME});
    plan(m, m->grammar->links.at[m->grammar->parts[id].first + place], 0, next);
}

void distinct_end_item(machine *m, const reading *r) {
    frame list = frame_of(m, r->list), step = frame_of(m, list.index), memory = frame_of(m, step.parent);
    const part *p = &m->grammar->parts[list.part];
    uint32_t last = note(m, m->grammar->links.at[p->first + step.index + WAY_TAG], r->written, NO_FRAME);
    enter(m, list.part, step.index + WAY_CLOSING, note(m, memory.index + 1, memory.parent, last), r->stack);
}

/* Whether a text has more values than any reply has items. */
static bool never_runs_out(const grammar *g, const part *text) {
    return g->dfas[text->dfa].states[0].open && text->most > 1;
}

static void offer_items(machine *m, grammar_part id, uint32_t memory, bool needs_separator, uint32_t stack) {
    const grammar *g = m->grammar;
    const uint32_t *links = g->links.at + g->parts[id].first;
    uint32_t earlier = NO_FRAME;
    for (uint32_t way = DISTINCT_FIRST; way < g->parts[id].count && burn(m, 1); way += WAY_LINKS) {
        reading r = {.part = links[way + WAY_TEXT]};
        if (!never_runs_out(g, &g->parts[r.part])) {
            if (earlier == NO_FRAME) earlier = all_items(m, memory);
            if (earlier == FORGOTTEN) return;
            r.rivals = child(m, earlier, links[way + WAY_TAG]);
            if (!can_end_as_new(m, &r, 0)) continue;
        }
        enter(m, id, needs_separator ? DISTINCT_SEPARATOR : way + WAY_OPENING, memory, stack);
        if (needs_separator) return;
    }
}

void distinct_resume(machine *m, grammar_part id, uint32_t after, uint32_t stack) {
    const part *p = &m->grammar->parts[id];
    const uint32_t *links = m->grammar->links.at + p->first;
    uint32_t place = frame_of(m, after).index, memory = frame_of(m, after).parent, count = frame_of(m, memory).index;
    if (after != NO_FRAME && place == DISTINCT_SEPARATOR) {
        offer_items(m, id, memory, false, stack);
    } else if (after != NO_FRAME && (place - DISTINCT_FIRST) % WAY_LINKS == WAY_OPENING) {
        uint32_t way = place - WAY_OPENING, earlier = all_items(m, memory);
        if (earlier == FORGOTTEN) return;
        uint32_t step = note(m, way, note(m, count, earlier, NO_FRAME), NO_FRAME);
        reading r = {
            .part = links[way + WAY_TEXT], .list = push(m, (frame){.part = id, .index = step}), .stack = stack};
        r.rivals = child(m, earlier, links[way + WAY_TAG]);
        machine_rest_in_text(m, r);
    } else {
        if (count >= p->least) leave(m, stack);
        if (count < p->most) offer_items(m, id, memory, count > 0, stack);
    }
}

/* ---- For masks ---- */

uint32_t machine_forget_items(machine *m, uint32_t state) {
    for (uint32_t i = 0; i < reading_count(m, state); i++) {
        reading r = reading_of(m, state, i);
        if (r.list != NO_FRAME) r.written = FORGOTTEN;
        gather(m, r);
    }
    return machine_finish_state(m);
}

bool machine_is_in_doubt(const machine *m, uint32_t state) {
    return reading_of(m, state, 0).part == PART_IN_DOUBT;
}
