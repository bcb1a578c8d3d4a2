#include "base/mem.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"

void *mem_realloc(void *memory, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) return NULL;
    return realloc(memory, bytes ? bytes : 1);
}

void *mem_alloc(size_t count, size_t size) {
    return mem_realloc(NULL, count, size);
}

void *mem_zalloc(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) return NULL;
    return calloc(1, bytes ? bytes : 1);
}

void mem_free(void *memory) {
    free(memory);
}

char *mem_strndup(const char *text, size_t length) {
    char *copy = length < SIZE_MAX ? mem_alloc(length + 1, 1) : NULL;
    if (!copy) return NULL;
    if (length) memcpy(copy, text, length);
    copy[length] = '\0';
    return copy;
}

char *mem_strdup(const char *text) {
    return mem_strndup(text, strlen(text));
}

bool mem_reserve(void *array, size_t *capacity, size_t needed, size_t size) {
    if (needed <= *capacity) return true;
    size_t grown = MAX(needed, MAX(*capacity * 2, 8));
    void *memory;
    memcpy(&memory, array, sizeof memory);
    memory = mem_realloc(memory, grown, size);
    if (!memory) return false;
    memcpy(array, &memory, sizeof memory);
    *capacity = grown;
    return true;
}

void *mem_map(size_t bytes) {
    return bytes > PTRDIFF_MAX ? NULL : os_map_pages(bytes);
}

void mem_unmap(void *memory, size_t bytes) {
    if (memory) os_unmap_pages(memory, bytes);
}
