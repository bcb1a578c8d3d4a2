/* Reads experts from their files into a few buffers, several at once, while the caller computes.
 *
 * Where it can, the disk writes straight into a buffer, past the page cache. Otherwise the system is asked to read the
 * expert into its page cache, from which it is later copied and then dropped. A direct read that goes wrong in any way
 * is repeated like that, so the tensor's own `read` is what names every error. */
#pragma once

#include "backend/streaming.h"
#include "base/pool.h"

typedef struct expert_reader expert_reader;

/* An expert that has arrived: the rows of each of its matrices, as the tensor's `read` yields them. */
typedef struct {
    const uint8_t *rows[STACK_KINDS];
} expert_rows;

/* NULL when out of memory. `counts` gets the bytes and the times. */
expert_reader *expert_reader_create(pool *threads, uint32_t buffers, expert_reads *counts);
void expert_reader_destroy(expert_reader *reader);

/* Prepares for a layer's experts. No read may be under way. */
pl_status expert_reader_add(expert_reader *reader, const expert_stacks *stacks, pl_error *error);

/* Starts to read an expert, or returns false if every buffer is taken. Those in buffers are all of one layer. */
bool expert_reader_start(expert_reader *reader, const expert_stacks *stacks, uint32_t expert);

/* Notes which reads have finished, without waiting. */
void expert_reader_poll(expert_reader *reader);

/* Waits until some read has come further. One must be under way. It may use the threads. */
pl_status expert_reader_wait(expert_reader *reader, pl_error *error);

/* NULL unless the expert has arrived. */
const expert_rows *expert_reader_find(const expert_reader *reader, uint32_t expert);

/* Frees the buffer of an expert that has arrived. */
void expert_reader_release(expert_reader *reader, uint32_t expert);

/* Waits for the disk, and frees every buffer. */
void expert_reader_abandon(expert_reader *reader);
