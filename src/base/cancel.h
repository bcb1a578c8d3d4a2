/* Lets one thread cancel long work on another, such as rendering a template, tokenizing or compiling a grammar. That
 * work calls cancel_requested now and then, and fails once it returns true. The flag is thread-local, so that it
 * need not be passed through every function in between. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

/* From now on the calling thread's work stops once `*flag` is set. NULL ends that. */
void cancel_watch(const atomic_bool *flag);

bool cancel_requested(void);
