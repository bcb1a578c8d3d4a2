/* UTF-8 strings that record, for every byte, whether it came from the user. Positions are in bytes unless their name
 * says otherwise. */
#pragma once

#include <string.h>

#include "jinja/vm.h"

/* Borrowed text. Without `origins`, `user` holds for all of it. */
typedef struct {
    const char *data;
    size_t length;
    const bool *origins;
    bool user;
} span;

/* Its text is in its own storage, in that of head.link, or in the rendering's variables. */
typedef struct str {
    object head;
    span text;
} str;

/* The arguments of a "%.*s" in a message. */
#define SPAN_ARGS(s) (int)((s).length < 200 ? (s).length : 200), (s).data

#define NOT_FOUND SIZE_MAX

static inline span span_of(const char *text) {
    return (span){.data = text, .length = strlen(text)};
}

static inline span span_cut(span s, size_t from, size_t to) {
    return (span){s.data + from, to - from, s.origins ? s.origins + from : NULL, s.user};
}

static inline span span_from(span s, size_t from) {
    return span_cut(s, from, s.length);
}

static inline bool span_is_user(span s, size_t at) {
    return s.origins ? s.origins[at] : s.user;
}

static inline bool span_equal(span a, span b) {
    return a.length == b.length && memcmp(a.data, b.data, a.length) == 0;
}

static inline bool span_is(span s, const char *word) {
    return s.length && s.data[0] == word[0] && span_equal(s, span_of(word));
}

static inline bool span_has_at(span s, size_t at, span part) {
    return at <= s.length && s.length - at >= part.length && memcmp(s.data + at, part.data, part.length) == 0;
}

/* Read the character that starts, or ends, at *at, and move past it. */
uint32_t span_next(span s, size_t *at);
uint32_t span_previous(span s, size_t *at);

size_t span_count_chars(vm *m, span s);

/* Where character number `index` starts; the length if there are fewer. */
size_t span_char_offset(vm *m, span s, size_t index);

size_t span_find(vm *m, span s, span part, size_t from);
size_t span_find_last(vm *m, span s, span part);

/* Python's str.isspace. */
bool char_is_space(uint32_t code);

enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 };

/* Strips the characters in `set`, or whitespace if it is NULL. */
span span_strip(vm *m, span s, int sides, const span *set);

/* An empty string, to append to until something else refers to it. */
str *str_create(vm *m);
void str_append(vm *m, str *s, span text);
void str_append_repeated(vm *m, str *s, span text, int64_t times);
void str_put_char(vm *m, str *s, uint32_t code, bool user);

/* These append the template's own text, or with str_put_as a replacement for a byte of the given origin. */
void str_puts(vm *m, str *s, const char *text);
void str_put_as(vm *m, str *s, const char *text, bool user);
void str_printf(vm *m, str *s, const char *format, ...) PRINTF_LIKE(3); /* for numbers: at most 511 bytes */

/* A string that shares `text` with `owner`, or with something that outlives the vm if that is NULL. */
value str_view(vm *m, str *owner, span text);

static inline value str_value(str *s) {
    return (value){.kind = KIND_STRING, .string = s};
}

typedef enum {
    CASE_LOWER,
    CASE_UPPER,
    CASE_CAPITALIZE,
    CASE_TITLE,       /* Python's method */
    CASE_TITLE_WORDS, /* Jinja's filter, which has its own idea of a word */
    CASE_SWAP,
    CASE_FOLD,
} letter_case;

value str_change_case(vm *m, span s, letter_case wanted);

typedef enum { CLASS_SPACE, CLASS_DIGIT, CLASS_NUMERIC, CLASS_ALPHA, CLASS_ALNUM, CLASS_LOWER, CLASS_UPPER } char_class;

bool char_is(uint32_t code, char_class wanted);
bool char_is_printable(uint32_t code);

/* Python's isdigit, islower and so on. */
bool span_is_class(vm *m, span s, char_class wanted);
