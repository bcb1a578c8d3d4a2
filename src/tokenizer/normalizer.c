#include "tokenizer/normalizer.h"

#include <stdlib.h>
#include <utf8proc.h>

#include "base/mem.h"
#include "base/utf8.h"

enum { LONGEST_DECOMPOSITION = 18, CODE_BITS = 21, MAX_GROWTH = 64 };

/* One step's pass over a text, as a series of edits from left to right. Text with no edits is never copied. */
typedef struct {
    segment source;
    rewritten_text *out;
    size_t done;
    bool edited;
} editor;

static void copy_up_to(editor *e, size_t end) {
    buf_append(&e->out->text, e->source.data + e->done, end - e->done);
    if (e->source.from_user) buf_append(&e->out->from_user, e->source.from_user + e->done, end - e->done);
    e->done = end;
}

static void edit(editor *e, size_t start, size_t end, pl_string replacement) {
    copy_up_to(e, start);
    buf_append(&e->out->text, replacement.data, replacement.length);
    bool from_user = segment_has_user_text(e->source, start, end);
    for (size_t i = 0; e->source.from_user && i < replacement.length; i++) buf_putc(&e->out->from_user, from_user);
    e->done = end;
    e->edited = true;
}

static uint64_t combining_class(int32_t code) {
    return code < 0x300 ? 0 : (uint64_t)utf8proc_get_property(code)->combining_class;
}

static int compare_marks(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

/* A stable sort by combining class. utf8proc's own takes quadratic time on a long run of marks. */
static bool sort_marks(normalizer_scratch *s, int32_t *codes, size_t count) {
    if (!mem_reserve(&s->marks, &s->mark_capacity, count, sizeof *s->marks)) return false;
    for (size_t i = 0; i < count; i++) s->marks[i] = combining_class(codes[i]) << 56 | i << CODE_BITS | codes[i];
    qsort(s->marks, count, sizeof *s->marks, compare_marks);
    for (size_t i = 0; i < count; i++) codes[i] = (int32_t)(s->marks[i] & ((1u << CODE_BITS) - 1));
    return true;
}

/* The normal form of `text`, in s->codes. False when memory runs out. */
static bool normal_form(const normalize_step *step, normalizer_scratch *s, segment text, pl_string *out) {
    utf8proc_option_t options = UTF8PROC_STABLE | (step->compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                (step->compatibility ? UTF8PROC_COMPAT : 0);
    size_t count = 0;
    for (size_t at = 0; at < text.length;) {
        uint32_t code;
        at += (size_t)utf8_decode(text.data + at, text.length - at, &code);
        if (!mem_reserve(&s->codes, &s->code_capacity, count + LONGEST_DECOMPOSITION + 1, sizeof *s->codes))
            return false;
        count += (size_t)utf8proc_decompose_char((int32_t)code, s->codes + count, LONGEST_DECOMPOSITION, options, NULL);
    }
    for (size_t start = 0, end = 0; start < count; start = ++end) {
        while (end < count && combining_class(s->codes[end])) end++;
        if (end - start > 1 && !sort_marks(s, s->codes + start, end - start)) return false;
    }
    *out = (pl_string){(const char *)s->codes, (size_t)utf8proc_reencode(s->codes, (utf8proc_ssize_t)count, options)};
    return true;
}

/* ASCII never combines with what precedes it. Nor does U+11A7, which utf8proc 2.8 drops after a Hangul syllable. */
static bool starts_run(segment text, size_t at) {
    return !(text.data[at] & 0x80) || (text.length - at >= 3 && memcmp(text.data + at, "\xE1\x86\xA7", 3) == 0);
}

/* Each run is normalized on its own. One of a single byte is ASCII, and normal already. */
static pl_status normalize_unicode(const normalize_step *step, normalizer_scratch *s, editor *e, pl_error *error) {
    segment text = e->source;
    for (size_t start = 0, end; start < text.length; start = end) {
        end = start + 1;
        while (end < text.length && !starts_run(text, end)) end++;
        if (end == start + 1) continue;
        pl_string normal;
        if (!normal_form(step, s, segment_slice(text, start, end), &normal)) return error_no_memory(error);
        size_t same = 0;
        while (same < MIN(normal.length, end - start) && normal.data[same] == text.data[start + same]) same++;
        if (same == normal.length && same == end - start) continue;
        edit(e, start + same, end, (pl_string){normal.data + same, normal.length - same});
    }
    return PL_OK;
}

static pl_status replace(const normalize_step *step, normalizer_scratch *s, editor *e, size_t limit, pl_error *error) {
    pattern_search search = {.pattern = &step->pattern, .text = e->source, .scratch = &s->search};
    for (;;) {
        TRY(pattern_next(&search, error));
        if (!search.found) return PL_OK;
        edit(e, search.match.start, search.match.end, text_of(&step->content));
        if (e->out->text.length > limit)
            return error_set(error, PL_ERR_UNSUPPORTED, "the tokenizer's normalizer makes the text far longer");
    }
}

pl_status normalizer_apply(const normalizer *n, normalizer_scratch *scratch, segment *text, pl_error *error) {
    size_t spare = 0, limit = MAX_GROWTH * (text->length + 1);
    for (const normalize_step *step = n->steps; step < n->steps + n->count && text->length; step++) {
        editor e = {.source = *text, .out = &scratch->results[spare]};
        buf_truncate(&e.out->text, 0);
        buf_truncate(&e.out->from_user, 0);
        if (step->kind == NORMALIZE_UNICODE) TRY(normalize_unicode(step, scratch, &e, error));
        if (step->kind == NORMALIZE_REPLACE) TRY(replace(step, scratch, &e, limit, error));
        if (step->kind == NORMALIZE_PREPEND) edit(&e, 0, 0, text_of(&step->content));
        if (!e.edited) continue;

        copy_up_to(&e, text->length);
        if (e.out->text.failed || e.out->from_user.failed) return error_no_memory(error);
        text->data = buf_text(&e.out->text);
        text->length = e.out->text.length;
        if (text->from_user) text->from_user = buf_text(&e.out->from_user);
        spare ^= 1;
    }
    return PL_OK;
}

void normalizer_free(normalizer *n) {
    for (size_t i = 0; i < n->count; i++) {
        pattern_free(&n->steps[i].pattern);
        buf_free(&n->steps[i].content);
    }
}

void normalizer_scratch_free(normalizer_scratch *scratch) {
    for (size_t i = 0; i < COUNT_OF(scratch->results); i++) {
        buf_free(&scratch->results[i].text);
        buf_free(&scratch->results[i].from_user);
    }
    pattern_scratch_free(&scratch->search);
    mem_free(scratch->codes);
    mem_free(scratch->marks);
}
