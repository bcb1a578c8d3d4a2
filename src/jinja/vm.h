/* The state of one compilation or rendering, used by one thread: its heap, its limits and its way to fail.
 *
 * The vm owns every allocation, so vm_fail can jump straight out of vm_run and no function in this module returns an
 * error. Garbage is collected only in vm_release, between statements. The roots are the objects made or passed to
 * vm_keep by the statements that are still running. */
#pragma once

#include <setjmp.h>
#include <time.h>

#include "base/cancel.h"
#include "base/error.h"
#include "base/mem.h"
#include "jinja/limits.h"

typedef enum {
    KIND_ABSENT, /* an argument that was not passed; templates never see it */
    KIND_NONE,
    KIND_BOOL,
    KIND_INT,
    KIND_FLOAT,
    KIND_UNDEFINED, /* this and all below point to an object; here it is the name, or NULL */
    KIND_STRING,
    KIND_LIST,
    KIND_TUPLE,
    KIND_RANGE,
    KIND_KEYS,
    KIND_VALUES,
    KIND_ITEMS,
    KIND_DICT,
    KIND_NAMESPACE,
    KIND_GENERATOR,
    KIND_CYCLER,
    KIND_LOOP,
    KIND_MACRO,
    KIND_FUNCTION,
    KIND_LONG, /* a number of the input's that keeps its digits (base/json_long.h) */
} value_kind;

typedef enum {
    FLAVOR_PLAIN,
    FLAVOR_MARKUP,    /* a string marked `safe` */
    FLAVOR_FORBIDDEN, /* undefined because the method would change its object */
    FLAVOR_GROUP,     /* a tuple from `groupby` */
} value_flavor;

typedef struct {
    value_kind kind;
    value_flavor flavor;
    union {
        int64_t integer; /* and bool */
        double real;
        struct object *object, *list; /* a list, from KIND_LIST to KIND_ITEMS */
        struct str *string;
        struct dict *dict;
        struct cursor *cursor;
        struct loop *loop;
        struct closure *closure;
        struct long_number *long_number;
    };
} value;

/* The first member of everything on the heap. It keeps alive `link` and the first `count` of `items`. */
typedef struct object {
    struct object *next, *next_to_scan, *link;
    union {
        void *storage;
        value *items;
    };
    size_t count, storage_bytes;
    uint32_t size;
    bool marked;
    bool shared; /* part of a compiled template, which renderings only read */
} object;

typedef struct {
    jinja_limits limits;
    bool compiling;
    time_t now;
    value today; /* the input's variable of that name, or KIND_ABSENT */
    unsigned line, depth;
    uint64_t steps;
    object *objects;
    size_t bytes, collect_at;
    object **roots;
    size_t root_count, root_capacity;
    jmp_buf escape;
    pl_error error;
} vm;

/* Calls `work` in the C locale and returns how it ended. Call vm_free afterwards either way. */
pl_status vm_run(vm *m, void (*work)(vm *m, void *context), void *context, pl_error *error);
void vm_free(vm *m);

/* vm_fail puts the template's line before the message. */
_Noreturn void vm_fail(vm *m, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void vm_abort(vm *m, pl_status status, const char *format, ...) PRINTF_LIKE(3);

/* A zeroed struct of `size` bytes that starts with an object. */
void *vm_allocate(vm *m, size_t size);
void vm_resize_storage(vm *m, object *o, size_t count, size_t size);

value vm_keep(vm *m, value v);

/* Drops the roots added since root_count was `mark`, and collects garbage if it is time to. */
void vm_release(vm *m, size_t mark);

static inline void vm_spend(vm *m, uint64_t steps) {
    enum { CANCEL_CHECK_BITS = 16 };
    uint64_t before = m->steps;
    m->steps += steps;
    if ((before ^ m->steps) >> CANCEL_CHECK_BITS && cancel_requested()) vm_fail(m, "rendering was cancelled");
    if (m->steps > m->limits.steps)
        vm_fail(m, "the template passed the limit of %llu steps", (unsigned long long)m->limits.steps);
}

/* For bytes that are copied or compared in bulk, and for bytes that are looked at one by one. */
static inline void vm_spend_copy(vm *m, size_t bytes) {
    vm_spend(m, 1 + bytes / 64);
}

static inline void vm_spend_scan(vm *m, size_t bytes) {
    vm_spend(m, 1 + bytes / 4);
}

/* Around every recursion. */
static inline void vm_enter(vm *m) {
    vm_spend(m, 1);
    if (++m->depth > m->limits.depth) vm_fail(m, "the template passed the depth limit of %u", m->limits.depth);
}

static inline void vm_leave(vm *m) {
    m->depth--;
}
