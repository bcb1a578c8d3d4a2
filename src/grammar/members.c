/* Runs a set of members, such as an object's, each of which may come once. Its frames carry a list of notes that names
 * the members written so far, the newest first, so only the orders that a reply tries ever become states. */
#include "grammar/frames.h"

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
    /* Other members are listed only as far as a bound needs their number, so that they lead back to the same state. */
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
