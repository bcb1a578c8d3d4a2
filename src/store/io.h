/* The disk tier's reader thread and writer thread. They move entries between host memory and the folder, so that the
 * engine thread never waits for the disk. Only the engine thread calls these functions. */
#pragma once

#include "store/folder.h"

typedef struct store_io store_io;

/* The contents of one entry's file, in memory. */
typedef struct io_buffer {
    /* Set these before io_write. */
    entry_id id;
    entry_short_id parent;
    bool replaces; /* write it even if the file exists, since that may be damaged */

    /* io.c sets these. */
    struct io_buffer *next;
    size_t size;    /* of the header and the payload */
    uint8_t *bytes; /* aligned to a disk block, in the same allocation as this struct */
} io_buffer;

static inline void *io_buffer_payload(io_buffer *buffer) {
    return buffer->bytes + ENTRY_HEADER_BYTES;
}

typedef struct {
    const store_folder *folder; /* borrowed */
    size_t bytes_in_flight;     /* about the most that may wait in the write queue, and in each read job */
    notice_sink log;
    void (*wake)(void *user); /* is called on either thread when a read has finished or the write queue is empty */
    void *user;
} io_config;

pl_status io_create(const io_config *config, store_io **out, pl_error *error);

/* Finishes the queued writes. Every read job must have been ended. */
void io_destroy(store_io *io);

/* Returns NULL when out of memory. Give the buffer to io_write or io_buffer_release. */
io_buffer *io_buffer_get(store_io *io, size_t payload_bytes);
void io_buffer_release(store_io *io, io_buffer *buffer);

/* ---- Writing ---- */

/* Returns how many more bytes may be queued now. With `wait`, it first waits until there is some room. Sets *failed if
 * a write has failed since the last call, in which case the writes that were queued behind it have been dropped. */
size_t io_write_room(store_io *io, bool wait, bool *failed);

/* Queues a write, and takes over the buffer. */
void io_write(store_io *io, io_buffer *buffer);

/* ---- Reading ---- */

typedef struct {
    entry_id id;
    size_t payload_bytes;
} read_item;

/* A list of entries that the reader thread reads in order. */
typedef struct read_job read_job;

/* Takes over `items`, which must come from mem_alloc. When out of memory, returns NULL and leaves them alone. */
read_job *io_read_start(store_io *io, read_item *items, uint32_t count);

/* Returns the next entry for the caller to release, or NULL if it has not been read yet. Sets *failed if it never will
 * be; the cause has then been logged. */
io_buffer *io_read_next(store_io *io, read_job *job, bool *failed);

/* Frees a job, whether or not it is complete. */
void io_read_end(store_io *io, read_job *job);
