/* Building JSON documents. A failed allocation gives NULL, which spreads to whatever holds it, so check once. */
#pragma once

#include "base/json.h"
#include "bench/words.h"

/* These take over both arguments and give back the first. */
json_t *json_build_item(json_t *array, json_t *item);
json_t *json_build_members(json_t *object, json_t *members);

/* Paths and arguments need not be UTF-8: what is not becomes U+FFFD. */
json_t *json_build_string(const char *text);
json_t *json_build_words(const words *list);

/* Appends the document and a line break, and frees it. */
void json_build_finish(json_t *root, buf *out);
