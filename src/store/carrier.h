/* The two threads that carry entries between host memory and the folder, so that the engine thread never waits for a
 * disk. That thread alone calls these. */
#pragma once

#include "store/folder.h"

typedef struct carrier carrier;

/* One entry's file in memory. */
typedef struct parcel {
    entry_id id;
    entry_place parent;
    bool replaces; /* a file of its name, which is suspected of damage */

    /* The carrier's own. */
    struct parcel *next;
    size_t size;
    uint8_t *bytes; /* aligned to a block, in the same allocation */
} parcel;

static inline void *parcel_payload(parcel *p) {
    return p->bytes + ENTRY_HEADER_BYTES;
}

typedef struct {
    entry_id id;
    size_t payload_bytes;
} order_line;

/* Entries to read, which arrive in their order. */
typedef struct order order;

typedef struct {
    const store_folder *folder; /* borrowed */
    size_t bytes_in_flight;     /* about the most that waits to be written, and to be taken of each order */
    notice_sink log;
    void (*wake)(void *user); /* from either thread: there is a parcel to take, or room for one */
    void *user;
} carrier_config;

pl_status carrier_create(const carrier_config *config, carrier **out, pl_error *error);

/* Finishes the writes. Every order must have been cancelled. */
void carrier_destroy(carrier *c);

/* NULL when out of memory. Give it to carrier_write or carrier_recycle. */
parcel *carrier_make_parcel(carrier *c, size_t payload_bytes);
void carrier_recycle(carrier *c, parcel *p);

/* How many bytes more may be written now; with `wait`, once there is room. *failed says whether a write has failed
 * since the last call, which drops those behind it. */
size_t carrier_room(carrier *c, bool wait, bool *failed);
void carrier_write(carrier *c, parcel *p);

/* Takes over `lines`, from mem_alloc, unless it gives NULL for want of memory. */
order *carrier_order(carrier *c, order_line *lines, uint32_t count);

/* The next parcel, or NULL if it has not arrived. *failed says that it never will, and why has been logged. */
parcel *carrier_take(carrier *c, order *o, bool *failed);

/* Frees an order, whether or not it is complete. */
void carrier_cancel(carrier *c, order *o);
