/* Runs a set of members, such as an object's, each of which may come once. Its frames hold a list of notes (frames.h)
 * that names the members written so far, newest first. So only the orders that a reply actually tries become states. */
#include "grammar/frames.h"
#include "grammar/machine.h"

/* A note holds the place of a member in the part's links, or one of these. */
enum { SEPARATOR = MEMBERS_SEPARATOR, OTHER = MEMBERS_OTHER };

/* Marks the places of the members written in the machine's scratch words, and returns how many there are. */
static uint32_t mark_written(machine *m, const part *p, uint32_t written) {
    uint32_t count = 0;
    m->scratch.count = 0;
    words_set(&m->scratch, p->count, false);
    for (; written != NO_FRAME && burn(m, 1); written = frame_of(m, written).parent, count++)
        words_set(&m->scratch, frame_of(m, written).index, true);
    return count;
}

static void enter(machine *m, grammar_part id, uint32_t place, uint32_t written, uint32_t stack) {
    const part *p = &m->grammar->parts[id];
    /* Unnamed members are recorded only if a bound needs their number. Otherwise they lead back to the same state. */
    if (place != OTHER || written == NO_FRAME || p->most != UNBOUNDED) written = note(m, place, written, NO_FRAME);
    plan(m, m->grammar->links.at[p->first + place], 0, push(m, (frame){id, written, stack, NO_FRAME}));
}

void members_resume(machine *m, grammar_part id, uint32_t written, uint32_t stack) {
    const part *parts = m->grammar->parts, *p = &parts[id];
    const uint32_t *links = m->grammar->links.at + p->first;
    bool separated = written != NO_FRAME && frame_of(m, written).index == SEPARATOR;
    if (separated) written = frame_of(m, written).parent;
    uint32_t count = mark_written(m, p, written), owed = 0;
    if (!burn(m, p->count / 2)) return;
    for (uint32_t place = MEMBERS_FIRST; place < p->count; place += 2)
        owed += !m->scratch.at[place] && links[place + 1] != MEMBER_OPTIONAL;
    if (!separated && !owed && count >= p->least) leave(m, stack);

    bool has_room = count + owed < p->most, is_waiting = false;
    for (uint32_t place = OTHER; place < p->count; place += place == OTHER ? 1 : 2) {
        member_rule rule = place == OTHER ? MEMBER_OPTIONAL : links[place + 1];
        if ((place != OTHER && m->scratch.at[place]) || !parts[links[place]].viable) continue;
        if (rule == MEMBER_OPTIONAL ? !has_room : rule == MEMBER_IN_ORDER && is_waiting) continue;
        is_waiting |= rule == MEMBER_IN_ORDER;
        if (count && !separated) {
            enter(m, id, SEPARATOR, written, stack);
            return;
        }
        enter(m, id, place, written, stack);
    }
}

/* ---- Guessing ---- */

/* Says which member a reading is in, for the innermost set of members on its stack. */
typedef struct {
    uint32_t set;  /* the stack under that set, which is higher for an inner one; NO_FRAME outside any */
    uint32_t rank; /* lowest for the first member after the one before it */
    bool is_required;
} membership;

static membership membership_of(const machine *m, uint32_t stack) {
    enum { MOST_FRAMES = 16 }; /* a key is never that deep in its member */
    const grammar *g = m->grammar;
    for (unsigned i = 0; i < MOST_FRAMES && stack != NO_FRAME && g->parts[frame_of(m, stack).part].kind != KIND_MEMBERS;
         i++)
        stack = frame_of(m, stack).parent;
    frame top = frame_of(m, stack);
    const part *p = &g->parts[top.part];
    if (p->kind != KIND_MEMBERS) return (membership){0};
    uint32_t place = frame_of(m, top.index).index, previous = frame_of(m, frame_of(m, top.index).parent).index;
    if (place < MEMBERS_FIRST) return (membership){top.parent, 2 * p->count, false};
    return (membership){top.parent, place > previous ? place : p->count + place,
                        g->links.at[p->first + place + 1] != MEMBER_OPTIONAL};
}

uint32_t machine_expect_member(machine *m, uint32_t state, member_choice *choice) {
    membership best = {0};
    uint32_t count = reading_count(m, state);
    *choice = NO_MEMBER_CHOICE;
    for (uint32_t i = 0; count > 1 && i < count; i++) {
        membership each = membership_of(m, reading_of(m, state, i).stack);
        if (each.set > best.set || (each.set == best.set && each.rank < best.rank)) best = each;
    }
    if (best.set == NO_FRAME) return state;
    for (uint32_t i = 0; i < count; i++) {
        membership each = membership_of(m, reading_of(m, state, i).stack);
        if (each.set == best.set && each.rank == best.rank)
            gather(m, reading_of(m, state, i));
        else
            *choice = best.is_required ? CHOSE_REQUIRED_MEMBER : CHOSE_OPTIONAL_MEMBER;
    }
    return machine_finish_state(m);
}
