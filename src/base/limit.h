/* The limits that `ulimit` puts on the process, so that a failure can name the one behind it. */
#pragma once

#include <stdint.h>

typedef struct {
    char text[160];
} limit_words;

/* What strerror says, and the file-size limit where that is the cause. Any thread may call it. */
limit_words limit_strerror(int number);

/* Names the limits on memory that are set, each after "; ". Empty if there are none. */
limit_words limit_on_memory(void);

/* Bytes that can still be mapped by a process with this much address space and data. UINT64_MAX with no limit. */
uint64_t limit_memory_left(uint64_t address_space, uint64_t data);
