#include "jinja/vm.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>

#define LEAST_GARBAGE ((size_t)256 << 10)

static bool attempt(vm *m, void (*work)(vm *m, void *context), void *context) {
    if (setjmp(m->escape)) return false;
    work(m, context);
    return true;
}

pl_status vm_run(vm *m, void (*work)(vm *m, void *context), void *context, pl_error *error) {
    /* The host program's locale must not change decimal points or month names. */
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain) return error_no_memory(error);
    locale_t previous = uselocale(plain);
    bool finished = attempt(m, work, context);
    uselocale(previous);
    freelocale(plain);
    return finished ? PL_OK : error_set(error, m->error.status, "%s", m->error.message);
}

static void free_object(vm *m, object *o) {
    m->bytes -= o->size + o->storage_bytes;
    mem_free(o->storage);
    mem_free(o);
}

void vm_free(vm *m) {
    while (m->objects) {
        object *o = m->objects;
        m->objects = o->next;
        free_object(m, o);
    }
    mem_free(m->roots);
}

void vm_abort(vm *m, pl_status status, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(m->error.message, sizeof m->error.message, format, args);
    va_end(args);
    for (char *c = m->error.message; *c; c++)
        if ((unsigned char)*c < ' ') *c = ' ';
    m->error.status = status;
    longjmp(m->escape, 1);
}

void vm_fail(vm *m, const char *format, ...) {
    char message[sizeof m->error.message];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    vm_abort(m, m->compiling ? PL_ERR_FORMAT : PL_ERR_INVALID, "line %u: %s", m->line, message);
}

static _Noreturn void out_of_memory(vm *m) {
    vm_abort(m, PL_ERR_MEMORY, "out of memory");
}

static void check_room(vm *m, size_t held, size_t count, size_t size) {
    size_t wanted;
    if (__builtin_mul_overflow(count, size, &wanted) || wanted > m->limits.memory_bytes - held)
        vm_fail(m, "the template passed the memory limit of %zu bytes", m->limits.memory_bytes);
}

static void add_root(vm *m, object *o) {
    if (m->root_count == m->root_capacity) {
        size_t before = m->root_capacity;
        check_room(m, m->bytes, before + 64, sizeof *m->roots);
        if (!mem_reserve(&m->roots, &m->root_capacity, before + 1, sizeof *m->roots)) out_of_memory(m);
        m->bytes = MIN(m->bytes + (m->root_capacity - before) * sizeof *m->roots, m->limits.memory_bytes);
    }
    m->roots[m->root_count++] = o;
}

void *vm_allocate(vm *m, size_t size) {
    vm_spend(m, 4);
    check_room(m, m->bytes, 1, size);
    object *o = mem_zalloc(1, size);
    if (!o) out_of_memory(m);
    o->next = m->objects;
    o->size = (uint32_t)size;
    o->shared = m->compiling;
    m->objects = o;
    m->bytes += size;
    if (!o->shared) add_root(m, o);
    return o;
}

void vm_resize_storage(vm *m, object *o, size_t count, size_t size) {
    check_room(m, m->bytes - o->storage_bytes, count, size);
    void *storage = mem_realloc(o->storage, count, size);
    if (!storage) out_of_memory(m);
    m->bytes += count * size - o->storage_bytes;
    o->storage = storage;
    o->storage_bytes = count * size;
}

static object *object_of(value v) {
    return v.kind >= KIND_UNDEFINED ? v.object : NULL;
}

value vm_keep(vm *m, value v) {
    object *o = object_of(v);
    if (o && !o->shared) add_root(m, o);
    return v;
}

static void mark_object(object *o, object **to_scan) {
    if (!o || o->shared || o->marked) return;
    o->marked = true;
    o->next_to_scan = *to_scan;
    *to_scan = o;
}

static void collect(vm *m) {
    object *to_scan = NULL;
    uint64_t visited = m->root_count;
    for (size_t i = 0; i < m->root_count; i++) mark_object(m->roots[i], &to_scan);
    while (to_scan) {
        object *o = to_scan;
        to_scan = o->next_to_scan;
        mark_object(o->link, &to_scan);
        for (size_t i = 0; i < o->count; i++) mark_object(object_of(o->items[i]), &to_scan);
        visited += 1 + o->count / 4;
    }
    for (object **slot = &m->objects; *slot;) {
        object *o = *slot;
        if (o->marked) {
            o->marked = false;
            slot = &o->next;
        } else {
            *slot = o->next;
            free_object(m, o);
        }
    }
    m->collect_at = m->bytes + MIN(m->bytes + LEAST_GARBAGE, (m->limits.memory_bytes - m->bytes) / 2);
    vm_spend(m, visited);
}

void vm_release(vm *m, size_t mark) {
    m->root_count = mark;
    if (m->bytes > m->collect_at) collect(m);
}
