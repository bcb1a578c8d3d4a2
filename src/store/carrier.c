#include "store/carrier.h"

#include <string.h>

#include "base/mem.h"
#include "store/disk.h"

typedef struct {
    parcel *first, *last;
    size_t bytes;
} parcel_queue;

/* The reader frees it once it is cancelled. */
struct order {
    order_line *lines;
    uint32_t count, read;
    parcel_queue arrived;
    bool failed, cancelled;
    order *next;
};

struct carrier {
    carrier_config config;
    pthread_t reader, writer;
    bool has_reader, has_writer;

    pthread_mutex_t lock; /* guards the rest, and is never held across a file operation */
    pthread_cond_t to_read, to_write, written;
    order *orders;
    parcel_queue writes; /* the first is being written */
    parcel_queue spare;  /* kept, since fresh memory costs more than a copy */
    bool write_failed, stop;
};

/* ---- Parcels ---- */

static void push(parcel_queue *q, parcel *p) {
    p->next = NULL;
    *(q->first ? &q->last->next : &q->first) = p;
    q->last = p;
    q->bytes += p->size;
}

static parcel *pop(parcel_queue *q) {
    parcel *p = q->first;
    if (!p) return NULL;
    q->first = p->next;
    q->bytes -= p->size;
    return p;
}

static void clear(parcel_queue *q) {
    while (q->first) mem_free(pop(q));
}

/* Under the lock. */
static void set_aside(carrier *c, parcel *p) {
    if (c->spare.bytes + p->size > c->config.bytes_in_flight) {
        mem_free(p);
        return;
    }
    p->next = c->spare.first;
    c->spare.first = p;
    c->spare.bytes += p->size;
}

parcel *carrier_make_parcel(carrier *c, size_t payload_bytes) {
    size_t size = ENTRY_HEADER_BYTES + payload_bytes;
    pthread_mutex_lock(&c->lock);
    parcel **link = &c->spare.first;
    while (*link && (*link)->size != size) link = &(*link)->next;
    parcel *p = *link;
    if (p) {
        *link = p->next;
        c->spare.bytes -= size;
    }
    pthread_mutex_unlock(&c->lock);
    if (!p) p = mem_alloc(1, sizeof *p + DISK_BLOCK_BYTES + size);
    if (p) *p = (parcel){.size = size, .bytes = (uint8_t *)(p + 1) + -(uintptr_t)(p + 1) % DISK_BLOCK_BYTES};
    return p;
}

void carrier_recycle(carrier *c, parcel *p) {
    pthread_mutex_lock(&c->lock);
    set_aside(c, p);
    pthread_mutex_unlock(&c->lock);
}

/* ---- Writing ---- */

static pl_status write_parcel(const store_folder *folder, parcel *p, pl_error *error) {
    if (!p->replaces && folder_touch(folder, &p->id)) return PL_OK;
    return folder_write(folder, &p->id, p->parent, p->bytes, p->size, error);
}

static parcel *await_write(carrier *c) {
    pthread_mutex_lock(&c->lock);
    while (!c->writes.first && !c->stop) pthread_cond_wait(&c->to_write, &c->lock);
    parcel *p = c->writes.first;
    pthread_mutex_unlock(&c->lock);
    return p;
}

static void end_write(carrier *c, bool failed) {
    pthread_mutex_lock(&c->lock);
    set_aside(c, pop(&c->writes));
    if (failed) clear(&c->writes);
    c->write_failed |= failed;
    bool is_empty = !c->writes.first;
    pthread_cond_signal(&c->written);
    pthread_mutex_unlock(&c->lock);
    if (is_empty) c->config.wake(c->config.user);
}

/* A full disk fails every write, so of a run of failures only the 1st, 2nd, 4th and so on are logged. */
static void *writer_main(void *argument) {
    carrier *c = argument;
    pl_error error;
    if (folder_tidy(c->config.folder, &error) != PL_OK) notice_send(&c->config.log, "disk cache: %s", error.message);
    uint64_t failures = 0;
    for (parcel *p; (p = await_write(c));) {
        failures = write_parcel(c->config.folder, p, &error) == PL_OK ? 0 : failures + 1;
        if (failures && !(failures & (failures - 1)))
            notice_send(&c->config.log, "disk cache: %s; a prefix is not saved", error.message);
        end_write(c, failures > 0);
    }
    return NULL;
}

size_t carrier_room(carrier *c, bool wait, bool *failed) {
    size_t most = c->config.bytes_in_flight;
    pthread_mutex_lock(&c->lock);
    while (wait && c->writes.bytes >= most) pthread_cond_wait(&c->written, &c->lock);
    size_t room = most - MIN(c->writes.bytes, most);
    *failed = c->write_failed;
    c->write_failed = false;
    pthread_mutex_unlock(&c->lock);
    return room;
}

void carrier_write(carrier *c, parcel *p) {
    pthread_mutex_lock(&c->lock);
    push(&c->writes, p);
    pthread_cond_signal(&c->to_write);
    pthread_mutex_unlock(&c->lock);
}

/* ---- Reading ---- */

static void append_order(carrier *c, order *o) {
    order **link = &c->orders;
    while (*link) link = &(*link)->next;
    o->next = NULL;
    *link = o;
}

/* Under the lock. Orders take turns, so that a short one does not wait for a long one. */
static order *next_order(carrier *c) {
    for (order **link = &c->orders, *o; (o = *link);) {
        if (o->cancelled) {
            *link = o->next;
            clear(&o->arrived);
            mem_free(o->lines);
            mem_free(o);
        } else if (!o->failed && o->read < o->count && o->arrived.bytes < c->config.bytes_in_flight) {
            *link = o->next;
            append_order(c, o);
            return o;
        } else {
            link = &o->next;
        }
    }
    return NULL;
}

static parcel *read_parcel(carrier *c, const order_line *line) {
    pl_error error;
    parcel *p = carrier_make_parcel(c, line->payload_bytes);
    if ((p ? folder_read(c->config.folder, &line->id, p->bytes, p->size, &error) : error_no_memory(&error)) == PL_OK)
        return p;
    notice_send(&c->config.log, "disk cache: %s; the rest of that prefix is computed", error.message);
    mem_free(p);
    return NULL;
}

static order *await_order(carrier *c) {
    pthread_mutex_lock(&c->lock);
    order *o;
    while (!(o = next_order(c)) && !c->stop) pthread_cond_wait(&c->to_read, &c->lock);
    pthread_mutex_unlock(&c->lock);
    return o;
}

static void *reader_main(void *argument) {
    carrier *c = argument;
    for (order *o; (o = await_order(c));) {
        parcel *p = read_parcel(c, &o->lines[o->read++]);
        pthread_mutex_lock(&c->lock);
        if (p) push(&o->arrived, p);
        o->failed = !p;
        pthread_mutex_unlock(&c->lock);
        c->config.wake(c->config.user);
    }
    return NULL;
}

static void unlock_and_wake_reader(carrier *c) {
    pthread_cond_signal(&c->to_read);
    pthread_mutex_unlock(&c->lock);
}

order *carrier_order(carrier *c, order_line *lines, uint32_t count) {
    order *o = mem_alloc(1, sizeof *o);
    if (!o) return NULL;
    *o = (order){lines, .count = count};
    pthread_mutex_lock(&c->lock);
    append_order(c, o);
    unlock_and_wake_reader(c);
    return o;
}

parcel *carrier_take(carrier *c, order *o, bool *failed) {
    pthread_mutex_lock(&c->lock);
    parcel *p = pop(&o->arrived);
    *failed = !p && o->failed;
    unlock_and_wake_reader(c);
    return p;
}

void carrier_cancel(carrier *c, order *o) {
    pthread_mutex_lock(&c->lock);
    o->cancelled = true;
    unlock_and_wake_reader(c);
}

/* ---- Life ---- */

pl_status carrier_create(const carrier_config *config, carrier **out, pl_error *error) {
    carrier *c = mem_alloc(1, sizeof *c);
    if (!c) return error_no_memory(error);
    *c = (carrier){*config, .lock = PTHREAD_MUTEX_INITIALIZER, .to_read = PTHREAD_COND_INITIALIZER,
                   .to_write = PTHREAD_COND_INITIALIZER, .written = PTHREAD_COND_INITIALIZER};
    int failure = thread_start(&c->reader, reader_main, c);
    c->has_reader = !failure;
    if (!failure) failure = thread_start(&c->writer, writer_main, c);
    c->has_writer = !failure;
    if (!failure) {
        *out = c;
        return PL_OK;
    }
    carrier_destroy(c);
    return error_set(error, PL_ERR_MEMORY, "cannot start the disk cache's threads: %s", strerror(failure));
}

void carrier_destroy(carrier *c) {
    if (!c) return;
    pthread_mutex_lock(&c->lock);
    c->stop = true;
    pthread_cond_signal(&c->to_write);
    unlock_and_wake_reader(c);
    if (c->has_reader) pthread_join(c->reader, NULL);
    if (c->has_writer) pthread_join(c->writer, NULL);
    clear(&c->spare);
    mem_free(c);
}
