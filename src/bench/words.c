#include "bench/words.h"

#include <string.h>
#include <wordexp.h>

#include "base/mem.h"

void words_add(words *list, const char *word) {
    char *copy = list->failed ? NULL : mem_strdup(word);
    if (!copy || !mem_reserve(&list->items, &list->capacity, list->count + 2, sizeof *list->items)) {
        mem_free(copy);
        list->failed = true;
        return;
    }
    list->items[list->count++] = copy;
    list->items[list->count] = NULL;
}

void words_add_all(words *list, char *const *items, size_t count) {
    for (size_t i = 0; i < count; i++) words_add(list, items[i]);
}

pl_status words_split(words *list, const char *line, pl_error *error) {
    wordexp_t split = {0};
    int problem = wordexp(line, &split, WRDE_NOCMD | WRDE_UNDEF);
    if (!problem) words_add_all(list, split.we_wordv, split.we_wordc);
    if (!problem || problem == WRDE_NOSPACE) wordfree(&split);
    if (problem == WRDE_NOSPACE || list->failed) return error_no_memory(error);
    if (!problem) return PL_OK;
    const char *why = problem == WRDE_BADVAL   ? "a variable is not set"
                      : problem == WRDE_SYNTAX ? "a quote is not closed"
                                               : "no shell runs it, so quote any of |&;<>(){}` and line breaks";
    return error_set(error, PL_ERR_INVALID, "cannot split '%s' into arguments: %s", line, why);
}

void words_join(const words *list, buf *out) {
    for (size_t i = 0; i < list->count; i++) {
        const char *word = list->items[i];
        bool plain = *word && !strpbrk(word, " \t\n'\"\\$`|&;<>(){}[]*?~#!");
        buf_puts(out, i ? " " : "");
        buf_puts(out, plain ? "" : "'");
        for (; *word; word++) *word == '\'' ? buf_puts(out, "'\\''") : buf_putc(out, *word);
        buf_puts(out, plain ? "" : "'");
    }
}

bool words_equal(const words *a, const words *b) {
    for (size_t i = 0; i < MIN(a->count, b->count); i++)
        if (strcmp(a->items[i], b->items[i]) != 0) return false;
    return a->count == b->count;
}

bool words_contain(const words *list, const char *word) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i], word) == 0) return true;
    return false;
}

void words_clear(words *list) {
    for (size_t i = 0; i < list->count; i++) mem_free(list->items[i]);
    mem_free(list->items);
    *list = (words){0};
}

json_t *words_json(const words *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) array = node_append(array, node_string(list->items[i]));
    return array;
}
