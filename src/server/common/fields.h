/* Reads a request's JSON. null is absent. A wrong type or value is recorded in the refusal, which names the field, and
 * reads as absent, so a reader runs straight through and its caller checks once. */
#pragma once

#include "base/json.h"
#include "server/http/refusal.h"

typedef struct {
    json_t *object;            /* may be NULL: then everything is absent */
    char path[MAX_FIELD_PATH]; /* of `object`; empty at the top */
    refusal *refusal;
} fields;

enum { FIELD_BOOL = 1, FIELD_NUMBER = 2, FIELD_STRING = 4, FIELD_ARRAY = 8, FIELD_OBJECT = 16 };

/* Only the path of a member, cut if it is too long. */
fields fields_member(const fields *f, const char *name);

/* The value, if it is of one of the `kinds`; otherwise NULL. */
json_t *fields_get(const fields *f, const char *name, unsigned kinds);

/* The same, and it must be there. */
json_t *fields_need(const fields *f, const char *name, unsigned kinds);

bool fields_bool(const fields *f, const char *name, bool absent);
int64_t fields_integer(const fields *f, const char *name, int64_t low, int64_t high, int64_t absent);
double fields_number(const fields *f, const char *name, double low, double high, double absent);
const char *fields_string(const fields *f, const char *name, const char *absent);
fields fields_object(const fields *f, const char *name);

/* In a list of words, spaces separate them, and NULL has none. The first takes one from the front of the list. */
bool fields_next_word(const char **words, pl_string *word);
bool fields_is_word(pl_string text, const char *words);

/* A string that must be one of `words`. */
const char *fields_word(const fields *f, const char *name, const char *words, const char *absent);

/* An item of an array, which must be an object. False past the end, if there is no array, and after any refusal. */
bool fields_item(const fields *f, const char *name, size_t index, fields *item);

void fields_refuse(const fields *f, const char *name, const char *fault);

/* Whether the value is a whole number in the range; 2.0 counts. */
bool fields_is_integer(const json_t *value, int64_t low, int64_t high, int64_t *out);

static inline pl_string fields_text(const json_t *string) {
    return (pl_string){json_string_value(string), json_string_length(string)};
}
