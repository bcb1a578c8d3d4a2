/* Memory allocation. All of Paceline allocates through these functions. A size is given as a count and the size of
 * one element, and their product is checked for overflow. NULL means failure. */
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

/* Maps zeroed, page-aligned address space that takes memory only as it is touched, in huge pages where the system
 * allows. Use it for large arrays such as weights and the KV cache. */
void *mem_map(size_t bytes);
void mem_unmap(void *memory, size_t bytes);
