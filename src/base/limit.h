/* Reads the limits that `ulimit` puts on the process, so that an error message can name the limit that caused it. */
#pragma once

#include <stdint.h>

typedef struct {
    char text[160];
} limit_words;

/* Returns strerror's text, followed by the limit on file size if that is the cause. Any thread may call it. */
limit_words limit_strerror(int number);

/* Describes each limit on memory that is set, with "; " before it. The text is empty if none is set. */
limit_words limit_on_memory(void);

/* How many more bytes a process can map if it already uses this much address space and data. UINT64_MAX if neither
 * is limited. */
uint64_t limit_memory_left(uint64_t address_space, uint64_t data);

/* The largest file that the process may write, or UINT64_MAX. Going past it raises a signal. */
uint64_t limit_file_size(void);
