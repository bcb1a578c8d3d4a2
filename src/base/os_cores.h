/* Chooses the placement of threads and memory for the machine that the process runs on. */
#pragma once

#include "base/placement.h"

/* Applies placement_choose to the cores that the calling thread may run on, and to the container's CPU quota. `threads`
 * is 0 for the default number. `root` is as in os.h. */
placement os_choose_placement(const char *root, uint32_t threads);
