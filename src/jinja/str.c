#include "jinja/str.h"

#include <stdarg.h>
#include <stdio.h>
#include <utf8proc.h>

#include "base/os.h"
#include "base/utf8.h"

uint32_t span_next(span s, size_t *at) {
    uint32_t code = (unsigned char)s.data[*at];
    int width = code < 0x80 ? 1 : utf8_decode(s.data + *at, s.length - *at, &code);
    *at += width > 0 ? (size_t)width : 1;
    return width > 0 ? code : 0xFFFD;
}

uint32_t span_previous(span s, size_t *at) {
    --*at;
    while (*at && utf8_is_continuation(s.data[*at])) --*at;
    size_t start = *at;
    return span_next(s, &start);
}

size_t span_count_chars(vm *m, span s) {
    vm_spend(m, 1 + s.length / 16);
    return utf8_count_characters(s.data, s.length);
}

size_t span_char_offset(vm *m, span s, size_t index) {
    size_t at = 0;
    while (at < s.length && (utf8_is_continuation(s.data[at]) || index--)) at++;
    vm_spend(m, 1 + at / 16);
    return at;
}

size_t span_find(vm *m, span s, span part, size_t from) {
    if (from > s.length || part.length > s.length - from) return NOT_FOUND;
    const char *found = os_memmem(s.data + from, s.length - from, part.data, part.length);
    vm_spend(m, 1 + ((found ? (size_t)(found - s.data) : s.length) - from + part.length) / 16);
    return found ? (size_t)(found - s.data) : NOT_FOUND;
}

size_t span_find_last(vm *m, span s, span part) {
    for (size_t end = s.length + 1; end-- > part.length;) {
        vm_spend_copy(m, part.length);
        if (span_has_at(s, end - part.length, part)) return end - part.length;
    }
    return NOT_FOUND;
}

static bool is_stripped(vm *m, span character, uint32_t code, const span *set) {
    vm_spend(m, 1);
    return set ? span_find(m, *set, character, 0) != NOT_FOUND : char_is_space(code);
}

span span_strip(vm *m, span s, int sides, const span *set) {
    size_t start = 0, end = s.length;
    for (size_t at = start; (sides & SIDE_LEFT) && at < end; start = at) {
        uint32_t code = span_next(s, &at);
        if (!is_stripped(m, span_cut(s, start, at), code, set)) break;
    }
    for (size_t at = end; (sides & SIDE_RIGHT) && at > start; end = at) {
        uint32_t code = span_previous(s, &at);
        if (at < start || !is_stripped(m, span_cut(s, at, end), code, set)) break;
    }
    return span_cut(s, start, end);
}

str *str_create(vm *m) {
    str *s = vm_allocate(m, sizeof *s);
    s->text.data = "";
    return s;
}

static _Noreturn void too_long(vm *m) {
    vm_fail(m, "the template passed the output limit of %zu bytes", m->limits.output_bytes);
}

/* The first half of the storage holds the text and the second half its origins. */
static void make_room(vm *m, str *s, size_t extra) {
    size_t length = s->text.length, capacity = s->head.storage_bytes / 2;
    if (extra <= capacity - length) return;
    if (extra > m->limits.output_bytes - length) too_long(m);
    size_t grown = MIN(MAX(length + extra + 32, capacity + capacity / 2), m->limits.output_bytes);
    vm_resize_storage(m, &s->head, grown, 2);
    char *storage = s->head.storage;
    memmove(storage + grown, storage + capacity, length);
    s->text.data = storage;
    s->text.origins = (const bool *)(storage + grown);
}

void str_append(vm *m, str *s, span text) {
    vm_spend_copy(m, text.length);
    if (!text.length) return;
    make_room(m, s, text.length);
    char *end = (char *)s->head.storage + s->text.length, *origins = end + s->head.storage_bytes / 2;
    memcpy(end, text.data, text.length);
    if (text.origins)
        memcpy(origins, text.origins, text.length);
    else
        memset(origins, text.user, text.length);
    s->text.length += text.length;
}

void str_append_repeated(vm *m, str *s, span text, int64_t times) {
    if (times <= 0 || !text.length) return;
    if ((uint64_t)times > m->limits.output_bytes / text.length) too_long(m);
    for (int64_t i = 0; i < times; i++) str_append(m, s, text);
}

void str_put_char(vm *m, str *s, uint32_t code, bool user) {
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) vm_fail(m, "U+%04X is not a character", code);
    char bytes[4];
    size_t width = (size_t)utf8proc_encode_char((int32_t)code, (uint8_t *)bytes);
    str_append(m, s, (span){.data = bytes, .length = width, .user = user});
}

void str_put_as(vm *m, str *s, const char *text, bool user) {
    str_append(m, s, (span){.data = text, .length = strlen(text), .user = user});
}

void str_puts(vm *m, str *s, const char *text) {
    str_put_as(m, s, text, false);
}

void str_printf(vm *m, str *s, const char *format, ...) {
    char text[512];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (length < 0 || (size_t)length >= sizeof text) vm_fail(m, "a formatted number is too long");
    vm_spend(m, 4 + (size_t)length);
    str_puts(m, s, text);
}

value str_view(vm *m, str *owner, span text) {
    str *s = vm_allocate(m, sizeof *s);
    if (owner) s->head.link = owner->head.link ? owner->head.link : &owner->head;
    s->text = text;
    return str_value(s);
}
