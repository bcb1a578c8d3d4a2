#include "store/io.h"

#include <string.h>

#include "base/mem.h"
#include "base/pool.h"
#include "store/disk.h"

typedef struct {
    io_buffer *first, *last;
    size_t bytes;
} buffer_queue;

/* The reader thread frees a job once it is cancelled. */
struct read_job {
    read_item *items;
    uint32_t count, read;
    buffer_queue arrived;
    bool failed, cancelled;
    read_job *next;
};

struct store_io {
    io_config config;
    pthread_t reader, writer;
    bool has_reader, has_writer;

    pthread_mutex_t lock; /* guards the rest, and is never held across a file operation */
    pthread_cond_t to_read, to_write, written;
    read_job *read_jobs;
    buffer_queue writes; /* the first is being written */
    buffer_queue spare;  /* kept for reuse, since touching fresh memory costs more than the copy into it */
    bool write_failed, stop;
};

/* ---- Buffers ---- */

static void push(buffer_queue *q, io_buffer *buffer) {
    buffer->next = NULL;
    *(q->first ? &q->last->next : &q->first) = buffer;
    q->last = buffer;
    q->bytes += buffer->size;
}

static io_buffer *pop(buffer_queue *q) {
    io_buffer *buffer = q->first;
    if (!buffer) return NULL;
    q->first = buffer->next;
    q->bytes -= buffer->size;
    return buffer;
}

static void clear(buffer_queue *q) {
    while (q->first) mem_free(pop(q));
}

/* The caller holds the lock. */
static void keep_for_reuse(store_io *io, io_buffer *buffer) {
    if (io->spare.bytes + buffer->size > io->config.bytes_in_flight) {
        mem_free(buffer);
        return;
    }
    buffer->next = io->spare.first;
    io->spare.first = buffer;
    io->spare.bytes += buffer->size;
}

io_buffer *io_buffer_get(store_io *io, size_t payload_bytes) {
    size_t size = ENTRY_HEADER_BYTES + payload_bytes;
    pthread_mutex_lock(&io->lock);
    io_buffer **link = &io->spare.first;
    while (*link && (*link)->size != size) link = &(*link)->next;
    io_buffer *buffer = *link;
    if (buffer) {
        *link = buffer->next;
        io->spare.bytes -= size;
    }
    pthread_mutex_unlock(&io->lock);
    if (!buffer) buffer = mem_alloc(1, sizeof *buffer + DISK_BLOCK_BYTES + size);
    if (buffer)
        *buffer =
            (io_buffer){.size = size, .bytes = (uint8_t *)(buffer + 1) + -(uintptr_t)(buffer + 1) % DISK_BLOCK_BYTES};
    return buffer;
}

void io_buffer_release(store_io *io, io_buffer *buffer) {
    pthread_mutex_lock(&io->lock);
    keep_for_reuse(io, buffer);
    pthread_mutex_unlock(&io->lock);
}

/* ---- Writing ---- */

static pl_status write_entry(const store_folder *folder, io_buffer *buffer, pl_error *error) {
    if (!buffer->replaces && folder_touch(folder, &buffer->id)) return PL_OK;
    return folder_write(folder, &buffer->id, buffer->parent, buffer->bytes, buffer->size, error);
}

static io_buffer *await_write(store_io *io) {
    pthread_mutex_lock(&io->lock);
    while (!io->writes.first && !io->stop) pthread_cond_wait(&io->to_write, &io->lock);
    io_buffer *buffer = io->writes.first;
    pthread_mutex_unlock(&io->lock);
    return buffer;
}

static void end_write(store_io *io, bool failed) {
    pthread_mutex_lock(&io->lock);
    keep_for_reuse(io, pop(&io->writes));
    if (failed) clear(&io->writes);
    io->write_failed |= failed;
    bool is_empty = !io->writes.first;
    pthread_cond_signal(&io->written);
    pthread_mutex_unlock(&io->lock);
    if (is_empty) io->config.wake(io->config.user);
}

/* A full disk fails every write, so of a run of failures only the 1st, 2nd, 4th and so on are logged. */
static void *writer_main(void *argument) {
    store_io *io = argument;
    pl_error error;
    if (folder_tidy(io->config.folder, &error) != PL_OK) notice_send(&io->config.log, "disk cache: %s", error.message);
    uint64_t failures = 0;
    for (io_buffer *buffer; (buffer = await_write(io));) {
        failures = write_entry(io->config.folder, buffer, &error) == PL_OK ? 0 : failures + 1;
        if (failures && !(failures & (failures - 1)))
            notice_send(&io->config.log, "disk cache: %s; a prefix is not saved", error.message);
        end_write(io, failures > 0);
    }
    return NULL;
}

size_t io_write_room(store_io *io, bool wait, bool *failed) {
    size_t most = io->config.bytes_in_flight;
    pthread_mutex_lock(&io->lock);
    while (wait && io->writes.bytes >= most) pthread_cond_wait(&io->written, &io->lock);
    size_t room = most - MIN(io->writes.bytes, most);
    *failed = io->write_failed;
    io->write_failed = false;
    pthread_mutex_unlock(&io->lock);
    return room;
}

void io_write(store_io *io, io_buffer *buffer) {
    pthread_mutex_lock(&io->lock);
    push(&io->writes, buffer);
    pthread_cond_signal(&io->to_write);
    pthread_mutex_unlock(&io->lock);
}

/* ---- Reading ---- */

static void append_job(store_io *io, read_job *job) {
    read_job **link = &io->read_jobs;
    while (*link) link = &(*link)->next;
    job->next = NULL;
    *link = job;
}

/* Picks the job to read from next, round robin so that a short job does not wait for a long one. Also frees the
 * cancelled jobs. The caller holds the lock. */
static read_job *next_job(store_io *io) {
    for (read_job **link = &io->read_jobs, *job; (job = *link);) {
        if (job->cancelled) {
            *link = job->next;
            clear(&job->arrived);
            mem_free(job->items);
            mem_free(job);
        } else if (!job->failed && job->read < job->count && job->arrived.bytes < io->config.bytes_in_flight) {
            *link = job->next;
            append_job(io, job);
            return job;
        } else {
            link = &job->next;
        }
    }
    return NULL;
}

static io_buffer *read_entry(store_io *io, const read_item *item) {
    pl_error error;
    io_buffer *buffer = io_buffer_get(io, item->payload_bytes);
    if ((buffer ? folder_read(io->config.folder, &item->id, buffer->bytes, buffer->size, &error)
                : error_no_memory(&error)) == PL_OK)
        return buffer;
    notice_send(&io->config.log, "disk cache: %s; the rest of that prefix is computed", error.message);
    mem_free(buffer);
    return NULL;
}

static read_job *await_job(store_io *io) {
    pthread_mutex_lock(&io->lock);
    read_job *job;
    while (!(job = next_job(io)) && !io->stop) pthread_cond_wait(&io->to_read, &io->lock);
    pthread_mutex_unlock(&io->lock);
    return job;
}

static void *reader_main(void *argument) {
    store_io *io = argument;
    for (read_job *job; (job = await_job(io));) {
        io_buffer *buffer = read_entry(io, &job->items[job->read++]);
        pthread_mutex_lock(&io->lock);
        if (buffer) push(&job->arrived, buffer);
        job->failed = !buffer;
        pthread_mutex_unlock(&io->lock);
        io->config.wake(io->config.user);
    }
    return NULL;
}

static void unlock_and_wake_reader(store_io *io) {
    pthread_cond_signal(&io->to_read);
    pthread_mutex_unlock(&io->lock);
}

read_job *io_read_start(store_io *io, read_item *items, uint32_t count) {
    read_job *job = mem_alloc(1, sizeof *job);
    if (!job) return NULL;
    *job = (read_job){items, .count = count};
    pthread_mutex_lock(&io->lock);
    append_job(io, job);
    unlock_and_wake_reader(io);
    return job;
}

io_buffer *io_read_next(store_io *io, read_job *job, bool *failed) {
    pthread_mutex_lock(&io->lock);
    io_buffer *buffer = pop(&job->arrived);
    *failed = !buffer && job->failed;
    unlock_and_wake_reader(io);
    return buffer;
}

void io_read_end(store_io *io, read_job *job) {
    pthread_mutex_lock(&io->lock);
    job->cancelled = true;
    unlock_and_wake_reader(io);
}

/* ---- Creating and destroying ---- */

pl_status io_create(const io_config *config, store_io **out, pl_error *error) {
    store_io *io = mem_alloc(1, sizeof *io);
    if (!io) return error_no_memory(error);
    *io = (store_io){*config, .lock = PTHREAD_MUTEX_INITIALIZER, .to_read = PTHREAD_COND_INITIALIZER,
                     .to_write = PTHREAD_COND_INITIALIZER, .written = PTHREAD_COND_INITIALIZER};
    int failure = thread_start(&io->reader, reader_main, io);
    io->has_reader = !failure;
    if (!failure) failure = thread_start(&io->writer, writer_main, io);
    io->has_writer = !failure;
    if (!failure) {
        *out = io;
        return PL_OK;
    }
    io_destroy(io);
    return error_set(error, PL_ERR_MEMORY, "cannot start the disk cache's threads: %s", strerror(failure));
}

void io_destroy(store_io *io) {
    if (!io) return;
    pthread_mutex_lock(&io->lock);
    io->stop = true;
    pthread_cond_signal(&io->to_write);
    unlock_and_wake_reader(io);
    if (io->has_reader) pthread_join(io->reader, NULL);
    if (io->has_writer) pthread_join(io->writer, NULL);
    clear(&io->spare);
    mem_free(io);
}
