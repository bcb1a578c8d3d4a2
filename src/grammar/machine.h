/* Runs a grammar as an automaton over bytes and control tokens. Its states are built lazily, when they are first
 * reached.
 *
 * A state is a set of *readings*. A reading is one way to parse the text so far: a place in a literal or a text part,
 * and a stack of what comes after it. Readings at the same place share one forked stack, as in a GLR parser, so
 * ambiguity does not multiply them. The end of the reply can be reached from every state but DEAD.
 *
 * Whitespace has hundreds of states, and hundreds of keys may follow it. To avoid their product, a reading in
 * whitespace also stands for whatever comes after it. That is worked out only once, as a state of its own. */
#pragma once

#include "grammar/machine_types.h"

void machine_init(machine *m, const grammar *g);
void machine_free(machine *m);

/* When the machine has run out of fuel or memory, every new step leads to DEAD. This says which it was. */
pl_status machine_check(const machine *m, pl_error *error);

/* machine_start returns the state at the start of the reply, after any part of it that the caller wrote.
 * machine_start_at returns the state at the start of another part, such as a check. */
uint32_t machine_start(machine *m);
uint32_t machine_start_at(machine *m, grammar_part root);

uint32_t machine_work_out(machine *m, uint32_t state, uint32_t symbol);

static inline uint32_t machine_step(machine *m, uint32_t state, uint8_t byte) {
    uint32_t next = m->next[state][byte];
    return next == NOT_YET_KNOWN ? machine_work_out(m, state, byte) : next;
}

/* If the state is in whitespace, returns the state after that whitespace. Otherwise returns DEAD. */
uint32_t machine_past_space(machine *m, uint32_t state);

/* Does the same, but only if nothing except whitespace is under way. Any other state is returned as it is. */
uint32_t machine_skip_space(machine *m, uint32_t state);

typedef enum { NO_MEMBER_CHOICE, CHOSE_REQUIRED_MEMBER, CHOSE_OPTIONAL_MEMBER } member_choice;

/* For drafting. Where one of several members of an object may come, narrows the state to the next of them in the
 * schema's order. */
uint32_t machine_expect_member(machine *m, uint32_t state, member_choice *choice);

bool machine_can_end(machine *m, uint32_t state);

/* Calls `visit` with ranges of the control tokens that may come next. */
void machine_list_controls(machine *m, uint32_t state, void (*visit)(void *user, symbol_range tokens), void *user);

/* Sets *characters to how many plain characters (vocab.h) may follow, whichever they are. Returns a state with the
 * remaining readings, which that number does not describe. */
uint32_t machine_split_plain(machine *m, uint32_t state, uint32_t *characters);

/* Inside a list of distinct items, a state remembers the current item, and so every token would lead to a new state.
 * This returns a state that has forgotten the item. It allows the same texts until the item's contents matter. It then
 * leads to a state that is *in doubt*, as are all the states after it. */
uint32_t machine_forget_items(machine *m, uint32_t state);
bool machine_is_in_doubt(const machine *m, uint32_t state);

/* Returns the state in which a thought's closing text comes next, or DEAD outside a thought. */
uint32_t machine_close_thought(machine *m, uint32_t state);

/* Frees every other state, and returns this one's new id. */
uint32_t machine_keep_only(machine *m, uint32_t state);
