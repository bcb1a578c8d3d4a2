/* Turns Ctrl-C, SIGTERM and SIGHUP into a flag, which every wait in the benchmark checks. */
#pragma once

#include "base/error.h"

/* From now on those signals end blocking calls with EINTR and no longer end the process. */
void interrupt_catch(void);

/* PL_ERR_CANCELLED once one has arrived. */
pl_status interrupt_check(pl_error *error);

/* Returns early on a signal. */
void interrupt_sleep_us(int64_t microseconds);
