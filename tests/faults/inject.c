#include "inject.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/disk.h"

enum { MOST_DESCRIPTORS = 64 };

static _Atomic fault_kind armed;
static atomic_long countdown, blocks, mappings;
static atomic_bool paused;
static _Thread_local bool is_parsing;

void inject_arm(fault_kind kind, long nth) {
    countdown = nth;
    armed = kind;
}

void inject_pause(bool pause) {
    paused = pause;
}

bool inject_strikes(fault_kind kind) {
    if (armed != kind || paused || is_parsing || --countdown) return false;
    errno = kind == FAULT_ALLOCATION ? ENOMEM : EIO;
    return true;
}

bool inject_disarm(void) {
    armed = FAULT_NONE;
    return countdown <= 0;
}

holdings inject_holdings(void) {
    holdings held = {blocks, mappings, 0};
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) held.descriptors += fcntl(fd, F_GETFD) >= 0;
    return held;
}

static int fail_disk(const char *operation) {
    (void)operation;
    return inject_strikes(FAULT_FILE) ? EIO : 0;
}

void inject_install(void) {
    disk_fault = fail_disk;
    json_set_alloc_funcs(malloc, free);
}

#define WRAP(type, name, ...)                                                                                          \
    type __real_##name(__VA_ARGS__);                                                                                   \
    type __wrap_##name(__VA_ARGS__);                                                                                   \
    type __wrap_##name(__VA_ARGS__)

static void *counted(void *memory, atomic_long *count) {
    *count += memory != NULL;
    return memory;
}

WRAP(void *, malloc, size_t bytes) {
    return inject_strikes(FAULT_ALLOCATION) ? NULL : counted(__real_malloc(bytes), &blocks);
}

WRAP(void *, calloc, size_t count, size_t size) {
    return inject_strikes(FAULT_ALLOCATION) ? NULL : counted(__real_calloc(count, size), &blocks);
}

WRAP(void *, realloc, void *memory, size_t bytes) {
    if (!memory) return __wrap_malloc(bytes);
    return inject_strikes(FAULT_ALLOCATION) ? NULL : __real_realloc(memory, bytes);
}

WRAP(void, free, void *memory) {
    blocks -= memory != NULL;
    __real_free(memory);
}

WRAP(void *, mem_map, size_t bytes) {
    return inject_strikes(FAULT_ALLOCATION) ? NULL : counted(__real_mem_map(bytes), &mappings);
}

WRAP(void, mem_unmap, void *memory, size_t bytes) {
    mappings -= memory != NULL;
    __real_mem_unmap(memory, bytes);
}

WRAP(int, pthread_create, pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *argument) {
    return inject_strikes(FAULT_ALLOCATION) ? EAGAIN : __real_pthread_create(thread, how, run, argument);
}

/* A whole parse counts as one allocation: what happens inside it is Jansson's to test. */
WRAP(json_t *, json_loadb, const char *text, size_t length, size_t flags, json_error_t *error) {
    if (inject_strikes(FAULT_ALLOCATION)) {
        *error = (json_error_t){.line = -1, .column = -1};
        return NULL;
    }
    is_parsing = true;
    json_t *value = __real_json_loadb(text, length, flags, error);
    is_parsing = false;
    return value;
}

WRAP(int, open, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return inject_strikes(FAULT_FILE) ? -1 : __real_open(path, flags, mode);
}

WRAP(ssize_t, read, int fd, void *out, size_t length) {
    return inject_strikes(FAULT_FILE) ? -1 : __real_read(fd, out, length);
}

WRAP(ssize_t, pread, int fd, void *out, size_t length, off_t offset) {
    return inject_strikes(FAULT_FILE) ? -1 : __real_pread(fd, out, length, offset);
}
