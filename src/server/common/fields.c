#include "server/common/fields.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

fields fields_member(const fields *f, const char *name) {
    fields member = {.refusal = f->refusal};
    if (snprintf(member.path, sizeof member.path, "%s%s%s", f->path, *f->path ? "." : "", name) < 0) *member.path = 0;
    return member;
}

void fields_refuse(const fields *f, const char *name, const char *fault) {
    fields member = fields_member(f, name);
    refuse_field(f->refusal, member.path, "%s", fault);
}

static void refuse_value(const fields *f, const char *name, const char *wanted) {
    fields member = fields_member(f, name);
    refuse_field(f->refusal, member.path, "must be %s", wanted);
}

static unsigned kind_of(const json_t *value) {
    if (json_is_boolean(value)) return FIELD_BOOL;
    if (json_is_number(value)) return FIELD_NUMBER;
    if (json_is_string(value)) return FIELD_STRING;
    return json_is_array(value) ? FIELD_ARRAY : FIELD_OBJECT;
}

json_t *fields_get(const fields *f, const char *name, unsigned kinds) {
    static const char *const names[] = {"a boolean", "a number", "a string", "an array", "an object"};
    json_t *value = json_read_member(f->object, name);
    if (!value || kind_of(value) & kinds) return value;
    char wanted[80] = "";
    for (int i = 0, at = 0; i < (int)COUNT_OF(names); i++)
        if (kinds >> i & 1) at += snprintf(wanted + at, sizeof wanted - at, "%s%s", at ? " or " : "", names[i]);
    refuse_value(f, name, wanted);
    return NULL;
}

json_t *fields_need(const fields *f, const char *name, unsigned kinds) {
    if (!json_read_member(f->object, name)) fields_refuse(f, name, "is required");
    return fields_get(f, name, kinds);
}

bool fields_bool(const fields *f, const char *name, bool absent) {
    const json_t *value = fields_get(f, name, FIELD_BOOL);
    return value ? json_is_true(value) : absent;
}

bool fields_is_integer(const json_t *value, int64_t low, int64_t high, int64_t *out) {
    double real = json_real_value(value);
    if (json_is_integer(value))
        *out = json_integer_value(value);
    else if (json_is_real(value) && real == floor(real) && fabs(real) <= 0x1p53)
        *out = (int64_t)real;
    else
        return false;
    return *out >= low && *out <= high;
}

int64_t fields_integer(const fields *f, const char *name, int64_t low, int64_t high, int64_t absent) {
    const json_t *value = json_read_member(f->object, name);
    int64_t number;
    if (!value) return absent;
    if (fields_is_integer(value, low, high, &number)) return number;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "an integer from %" PRId64 " to %" PRId64, low, high);
    refuse_value(f, name, wanted);
    return absent;
}

double fields_number(const fields *f, const char *name, double low, double high, double absent) {
    const json_t *value = fields_get(f, name, FIELD_NUMBER);
    if (!value) return absent;
    double number = json_number_value(value);
    if (number >= low && number <= high) return number;
    char wanted[80];
    snprintf(wanted, sizeof wanted, "a number from %g to %g", low, high);
    refuse_value(f, name, wanted);
    return absent;
}

const char *fields_string(const fields *f, const char *name, const char *absent) {
    const json_t *value = fields_get(f, name, FIELD_STRING);
    return value ? json_string_value(value) : absent;
}

fields fields_object(const fields *f, const char *name) {
    fields member = fields_member(f, name);
    member.object = fields_get(f, name, FIELD_OBJECT);
    return member;
}

bool fields_next_word(const char **words, pl_string *word) {
    if (!*words || !**words) return false;
    *word = (pl_string){*words, strcspn(*words, " ")};
    *words += word->length + strspn(*words + word->length, " ");
    return true;
}

bool fields_is_word(pl_string text, const char *words) {
    for (pl_string word; fields_next_word(&words, &word);)
        if (text_equals(text, word)) return true;
    return false;
}

const char *fields_word(const fields *f, const char *name, const char *words, const char *absent) {
    const json_t *value = fields_get(f, name, FIELD_STRING);
    if (!value) return absent;
    if (fields_is_word(fields_text(value), words)) return json_string_value(value);
    fields member = fields_member(f, name);
    refuse_field(f->refusal, member.path, "is \"%.40s\", which is not supported here; it may be: %s",
                 json_string_value(value), words);
    return absent;
}

bool fields_item(const fields *f, const char *name, size_t index, fields *item) {
    json_t *value = json_array_get(json_object_get(f->object, name), index);
    if (!value || f->refusal->status) return false;
    char indexed[MAX_FIELD_PATH];
    snprintf(indexed, sizeof indexed, "%s[%zu]", name, index);
    *item = fields_member(f, indexed);
    item->object = value;
    if (!json_is_object(value)) refuse_value(f, indexed, "an object");
    return json_is_object(value);
}
