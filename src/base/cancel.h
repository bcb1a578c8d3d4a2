/* Lets one thread stop the long work of another: rendering a template, tokenizing, compiling a grammar. That work asks
 * now and then, and fails once the answer is yes. The flag belongs to the thread, so that it need not be passed through
 * every layer in between. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* From now on the calling thread's work stops once `*flag` is set. NULL ends that. */
void cancel_watch(const atomic_bool *flag);

bool cancel_requested(void);
