/* Runs a grammar as an automaton over bytes and control tokens, whose states are made as they are first reached.
 *
 * A state is a set of readings: a place in a literal or a text, with the stack of what comes after it. Readings at the
 * same place share one forked stack, so ambiguity does not multiply them. Every state but DEAD can reach the end.
 *
 * Whitespace has hundreds of states, and hundreds of keys may follow it. So a reading in whitespace stands for what
 * comes after it too, which is worked out once, as a state of its own. */
#pragma once

#include "grammar/machine_types.h"

void machine_init(machine *m, const grammar *g);
void machine_free(machine *m);

/* Without fuel or memory every new step leads to DEAD, and this says why. */
pl_status machine_check(const machine *m, pl_error *error);

/* At the start of the reply, after what the caller wrote of it; and at the start of a check. */
uint32_t machine_start(machine *m);
uint32_t machine_start_at(machine *m, grammar_part root);

uint32_t machine_work_out(machine *m, uint32_t state, uint32_t symbol);

static inline uint32_t machine_step(machine *m, uint32_t state, uint8_t byte) {
    uint32_t next = m->next[state][byte];
    return next == NOT_YET_KNOWN ? machine_work_out(m, state, byte) : next;
}

/* The state in which the whitespace that this one is in has ended, or DEAD if it is in none. */
uint32_t machine_past_space(machine *m, uint32_t state);

/* Likewise, but a state in which more than whitespace may go on is returned as it is. */
uint32_t machine_skip_space(machine *m, uint32_t state);

typedef enum { NO_MEMBER_CHOICE, CHOSE_REQUIRED_MEMBER, CHOSE_OPTIONAL_MEMBER } member_choice;

/* For guesses: where one of several members may come, narrows the state to the next in the order they were given. */
uint32_t machine_expect_member(machine *m, uint32_t state, member_choice *choice);

bool machine_can_end(machine *m, uint32_t state);

/* Calls `visit` with ranges of the control tokens that may come next. */
void machine_list_controls(machine *m, uint32_t state, void (*visit)(void *user, symbol_range tokens), void *user);

/* How many plain characters (see vocab.h) may follow, whatever they are. The state that it returns holds the readings
 * which that does not describe. */
uint32_t machine_split_plain(machine *m, uint32_t state, uint32_t *characters);

/* A state that remembers the item it is in would lead to a new state for every token. This one does not remember, and
 * allows the same until the item is needed: it then leads to a state that is in doubt, and stays in doubt. */
uint32_t machine_forget_items(machine *m, uint32_t state);
bool machine_is_in_doubt(const machine *m, uint32_t state);

/* The state in which a thought's closing comes next, or DEAD outside a thought. */
uint32_t machine_close_thought(machine *m, uint32_t state);

/* Forgets every other state, and returns this one's new id. */
uint32_t machine_keep_only(machine *m, uint32_t state);
