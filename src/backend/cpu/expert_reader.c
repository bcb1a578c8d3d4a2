#include "backend/cpu/expert_reader.h"

#include <stdatomic.h>
#include <unistd.h>

#include "base/clock.h"

enum { COPY_TASK_BYTES = 128 << 10 };

typedef enum { BUFFER_FREE, BUFFER_READING, BUFFER_TO_COPY, BUFFER_READY } buffer_state;

/* One matrix of an expert. */
typedef struct {
    os_read read; /* first, so that a finished read leads back to its part */
    struct read_buffer *owner;
    file_place place;
    size_t bytes;
    uint8_t *rows;
    bool needs_copy;
} read_part;

typedef struct read_buffer {
    buffer_state state;
    const expert_stacks *stacks;
    uint32_t expert, parts_reading;
    read_part parts[STACK_KINDS];
    expert_rows rows;
} read_buffer;

typedef struct {
    const file *file;
    int fd; /* -1 where there is no direct I/O */
} direct_file;

struct expert_reader {
    pool *threads;
    expert_reads *counts;
    os_read_queue queue;
    direct_file *files;
    size_t file_count, file_capacity;

    uint8_t *memory;
    size_t buffer_bytes;
    uint32_t buffer_count, unfinished; /* how many are neither free nor ready */
    int64_t busy_since_ns;
    read_buffer buffers[MOST_EXPERT_BUFFERS];
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `b` is being declared */
#define EACH_BUFFER(reader, b)                                                                                         \
    for (read_buffer *b = (reader)->buffers; b < (reader)->buffers + (reader)->buffer_count; b++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Creating ---- */

expert_reader *expert_reader_create(pool *threads, uint32_t buffers, expert_reads *counts) {
    expert_reader *reader = mem_zalloc(1, sizeof *reader);
    if (!reader) return NULL;
    reader->threads = threads;
    reader->counts = counts;
    reader->buffer_count = MIN(buffers, MOST_EXPERT_BUFFERS);
    os_read_queue_open(&reader->queue, reader->buffer_count * STACK_KINDS);
    return reader;
}

void expert_reader_destroy(expert_reader *reader) {
    if (!reader) return;
    os_read_queue_close(&reader->queue);
    for (size_t i = 0; i < reader->file_count; i++)
        if (reader->files[i].fd >= 0) close(reader->files[i].fd);
    mem_unmap(reader->memory, reader->buffer_count * reader->buffer_bytes);
    mem_free(reader->files);
    mem_free(reader);
}

pl_status expert_reader_add(expert_reader *reader, const expert_stacks *stacks, pl_error *error) {
    size_t bytes = expert_buffer_bytes(expert_bytes(stacks));
    if (bytes <= reader->buffer_bytes) return PL_OK;
    mem_unmap(reader->memory, reader->buffer_count * reader->buffer_bytes);
    reader->memory = mem_map(reader->buffer_count * bytes);
    reader->buffer_bytes = reader->memory ? bytes : 0;
    return reader->memory ? PL_OK : error_no_memory(error);
}

/* ---- Starting ---- */

static int direct_descriptor(expert_reader *reader, const file *f) {
    for (size_t i = 0; i < reader->file_count; i++)
        if (reader->files[i].file == f) return reader->files[i].fd;
    if (!mem_reserve(&reader->files, &reader->file_capacity, reader->file_count + 1, sizeof *reader->files)) return -1;
    reader->files[reader->file_count] = (direct_file){f, os_file_reopen_direct(f->fd)};
    return reader->files[reader->file_count++].fd;
}

static uint32_t rows_of_expert(const read_buffer *b, stack_kind kind) {
    return b->stacks->tensors[kind]->rows / b->stacks->count;
}

static void advise(const read_buffer *b, stack_kind kind, file_advice advice) {
    const weight_tensor *tensor = b->stacks->tensors[kind];
    tensor->advise(tensor, b->expert * rows_of_expert(b, kind), rows_of_expert(b, kind), advice);
}

/* Starts a read into `room`, and returns how much of that it takes. */
static size_t start_part(expert_reader *reader, read_buffer *b, stack_kind kind, uint8_t *room) {
    const weight_tensor *tensor = b->stacks->tensors[kind];
    read_part *part = &b->parts[kind];
    *part = (read_part){.owner = b, .bytes = expert_part_bytes(b->stacks, kind)};
    if (tensor->locate && reader->queue.handle)
        part->place = tensor->locate(tensor, b->expert * rows_of_expert(b, kind));
    size_t lead = part->place.offset % OS_DIRECT_ALIGNMENT;
    b->rows.rows[kind] = part->rows = room + lead;
    part->read = (os_read){part->place.file ? direct_descriptor(reader, part->place.file) : -1,
                           part->place.offset - lead, room, .bytes = round_up(lead + part->bytes, OS_DIRECT_ALIGNMENT)};
    part->needs_copy = part->read.fd < 0 || !os_read_start(&reader->queue, &part->read);
    if (part->needs_copy) advise(b, kind, FILE_NEEDED_SOON);
    b->parts_reading += !part->needs_copy;
    return part->read.bytes;
}

bool expert_reader_start(expert_reader *reader, const expert_stacks *stacks, uint32_t expert) {
    uint32_t index = 0;
    while (index < reader->buffer_count && reader->buffers[index].state != BUFFER_FREE) index++;
    if (index == reader->buffer_count) return false;
    if (!reader->unfinished++) reader->busy_since_ns = clock_now_ns();
    read_buffer *b = &reader->buffers[index];
    *b = (read_buffer){.stacks = stacks, .expert = expert};
    uint8_t *room = reader->memory + index * reader->buffer_bytes;
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (stacks->tensors[kind]) room += start_part(reader, b, kind, room);
    b->state = b->parts_reading ? BUFFER_READING : BUFFER_TO_COPY;
    return true;
}

/* ---- Finishing ---- */

static void make_ready(expert_reader *reader, read_buffer *b) {
    b->state = BUFFER_READY;
    reader->counts->bytes += expert_bytes(b->stacks);
    if (!--reader->unfinished) reader->counts->read_ns += clock_now_ns() - reader->busy_since_ns;
}

/* A read at the end of the file may be short by its padding. The file is checked after the read, since a writer marks
 * it as changed before it writes. */
static bool was_read_right(const read_part *part) {
    if (part->read.result < (int64_t)(part->place.offset + part->bytes - part->read.offset)) return false;
    const read_buffer *b = part->owner;
    stack_kind kind = (stack_kind)(part - b->parts);
    const weight_tensor *tensor = b->stacks->tensors[kind];
    if (!tensor->check) return file_check_unchanged(part->place.file, NULL) == PL_OK;
    return tensor->check(tensor, b->expert * rows_of_expert(b, kind), rows_of_expert(b, kind), part->rows);
}

static void finish_part(expert_reader *reader, read_part *part) {
    part->needs_copy = !was_read_right(part);
    read_buffer *b = part->owner;
    if (--b->parts_reading) return;
    b->state = BUFFER_TO_COPY;
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (b->parts[kind].needs_copy) return;
    make_ready(reader, b);
}

static bool is_reading(expert_reader *reader) {
    EACH_BUFFER(reader, b) if (b->state == BUFFER_READING) return true;
    return false;
}

void expert_reader_poll(expert_reader *reader) {
    for (os_read *read; is_reading(reader) && (read = os_read_next(&reader->queue, false));)
        finish_part(reader, (read_part *)read);
}

/* If the queue itself fails, it is given up, and whatever it was reading is copied instead. */
static void wait_for_disk(expert_reader *reader) {
    os_read *read = os_read_next(&reader->queue, true);
    if (read) {
        finish_part(reader, (read_part *)read);
        return;
    }
    os_read_queue_close(&reader->queue);
    EACH_BUFFER(reader, b) {
        if (b->state != BUFFER_READING) continue;
        b->state = BUFFER_TO_COPY;
        for (stack_kind kind = 0; kind < STACK_KINDS; kind++) b->parts[kind].needs_copy = b->parts[kind].owner;
    }
}

typedef struct {
    const weight_tensor *tensor;
    uint32_t first, rows, rows_per_task;
    uint8_t *out;
    atomic_bool failed;
    pl_error *error; /* written by whoever sets `failed` */
    pl_status status;
} copy_job;

static void copy_rows(void *context, uint32_t task, uint32_t thread) {
    (void)thread;
    copy_job *job = context;
    uint32_t done = task * job->rows_per_task;
    uint8_t *out = job->out + done * quant_row_bytes(job->tensor->traits, job->tensor->cols);
    pl_error error;
    pl_status status =
        job->tensor->read(job->tensor, job->first + done, MIN(job->rows_per_task, job->rows - done), out, &error);
    if (status != PL_OK && !atomic_exchange(&job->failed, true))
        job->status = error_set(job->error, status, "%s", error.message);
}

static pl_status copy_expert(expert_reader *reader, read_buffer *b, pl_error *error) {
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++) {
        if (!b->parts[kind].needs_copy) continue;
        const weight_tensor *tensor = b->stacks->tensors[kind];
        uint32_t rows = rows_of_expert(b, kind);
        uint32_t rows_per_task = (uint32_t)ceil_div(COPY_TASK_BYTES, quant_row_bytes(tensor->traits, tensor->cols));
        copy_job job = {tensor, b->expert * rows, rows, rows_per_task, b->parts[kind].rows, .error = error};
        pool_for(reader->threads, (uint32_t)ceil_div(rows, rows_per_task), copy_rows, &job);
        TRY(job.status);
    }
    /* Two parts may share their pages, so none is dropped until all have been copied. */
    for (stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (b->parts[kind].needs_copy) advise(b, kind, FILE_NOT_NEEDED);
    make_ready(reader, b);
    return PL_OK;
}

pl_status expert_reader_wait(expert_reader *reader, pl_error *error) {
    int64_t began_ns = clock_now_ns();
    read_buffer *earliest = NULL;
    EACH_BUFFER(reader, b) if (b->state == BUFFER_TO_COPY && (!earliest || b->expert < earliest->expert)) earliest = b;
    pl_status status = earliest ? copy_expert(reader, earliest, error) : PL_OK;
    if (!earliest) wait_for_disk(reader);
    reader->counts->wait_ns += clock_now_ns() - began_ns;
    return status;
}

const expert_rows *expert_reader_find(const expert_reader *reader, uint32_t expert) {
    for (const read_buffer *b = reader->buffers; b < reader->buffers + reader->buffer_count; b++)
        if (b->state == BUFFER_READY && b->expert == expert) return &b->rows;
    return NULL;
}

void expert_reader_release(expert_reader *reader, uint32_t expert) {
    EACH_BUFFER(reader, b) if (b->state == BUFFER_READY && b->expert == expert) b->state = BUFFER_FREE;
}

void expert_reader_abandon(expert_reader *reader) {
    while (is_reading(reader)) wait_for_disk(reader);
    EACH_BUFFER(reader, b) b->state = BUFFER_FREE;
    reader->unfinished = 0;
}
