/* The one way to memory. Sizes are count times element size, checked for overflow. NULL means failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t ceil_div(size_t value, size_t unit) {
    return (value + unit - 1) / unit;
}

static inline size_t round_up(size_t value, size_t unit) {
    return ceil_div(value, unit) * unit;
}

void *mem_alloc(size_t count, size_t size);
void *mem_zalloc(size_t count, size_t size);
void *mem_realloc(void *memory, size_t count, size_t size);
void mem_free(void *memory);

/* Copies `length` bytes and adds a NUL. */
char *mem_strndup(const char *text, size_t length);
char *mem_strdup(const char *text);

/* Grows *array (pass its address) by doubling until it holds `needed` elements. On failure nothing changes. */
bool mem_reserve(void *array, size_t *capacity, size_t needed, size_t size);

/* Zeroed, page-aligned address space that takes memory only as it is touched, in huge pages where the system allows. */
void *mem_map(size_t bytes);
void mem_unmap(void *memory, size_t bytes);
