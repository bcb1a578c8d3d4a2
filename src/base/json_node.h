/* Builds JSON output as a jansson tree, together with json_pack.
 *
 * Every function here takes over the nodes that it is given, as json_pack's "o" does. A NULL node means that memory ran
 * out: it makes the result NULL as well, so a whole tree can be built without checks and tested once, by node_write. */
#pragma once

#include "base/json.h"

/* A string of any bytes. Those that are not UTF-8 become U+FFFD. Use these for a model's or a user's text, because
 * json_pack's "s" fails on such bytes. */
json_t *node_text(pl_string text);
json_t *node_string(const char *text);

/* The same, and frees `text`, so that a long reply is not in memory once more than it must be. */
json_t *node_take_text(buf *text);

/* Numbers for which jansson would print 17 digits. node_float is the shortest that reads back as the same float, and
 * node_fixed is rounded to `decimals` places. Both are null if the value is not finite. */
json_t *node_float(float value);
json_t *node_fixed(double value, int decimals);

/* JSON that has been printed already, which node_write copies as it is. */
json_t *node_verbatim(pl_string json);

/* The same, and frees `json`. */
json_t *node_take_verbatim(buf *json);

typedef struct {
    const char *key;
    json_t *value;
} node_member;

/* An object of these members, in order: NODE_OBJECT({"n", json_integer(1)}, {"ok", json_true()}). With many members it
 * is easier to read than json_pack's format. */
#define NODE_OBJECT(...) node_object((const node_member[]){__VA_ARGS__, {0}})
json_t *node_object(const node_member *members);

/* Each returns its first argument, changed. */
json_t *node_set(json_t *object, const char *key, json_t *value);
json_t *node_merge(json_t *object, json_t *members);
json_t *node_append(json_t *array, json_t *item);

/* Appends the node's text and frees the node. A NULL node marks `out` as failed. */
void node_write(buf *out, json_t *node);

/* The same for a file that people may read: indented, with reals to 10 digits and a final line break. jansson does the
 * printing, so the tree may hold nothing from node_float, node_fixed or the verbatim and list functions. */
void node_write_indented(buf *out, json_t *node);

/* ---- Printed lists ----
 *
 * An array with an item for each token is kept as the text of its items, with commas between them. A tree would take
 * several times the memory, and would have to be printed all at once at the end. */

/* Starts the next item, and returns the list to print it into. */
static inline buf *list_next_item(buf *list) {
    if (list->length) buf_putc(list, ',');
    return list;
}

/* The array of those items. Frees `list`. */
json_t *node_take_list(buf *list);
