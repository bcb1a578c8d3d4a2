/* A command line as a list of words. Start from {0}; the list owns its strings. After a failed allocation `failed`
 * stays set and additions do nothing. */
#pragma once

#include "base/json_node.h"

typedef struct {
    char **items; /* NULL until the first addition; then always followed by a NULL */
    size_t count, capacity;
    bool failed;
} words;

void words_add(words *list, const char *word);
void words_add_all(words *list, char *const *items, size_t count);

/* Appends the words of `line` as a shell would split it, with quotes, `~` and variables, but runs no command. */
pl_status words_split(words *list, const char *line, pl_error *error);

/* Appends the words, quoted where a shell would need it. */
void words_join(const words *list, buf *out);

bool words_equal(const words *a, const words *b);
bool words_contain(const words *list, const char *word);
void words_clear(words *list);

/* Returns the words as a JSON array, or NULL when out of memory. */
json_t *words_json(const words *list);
