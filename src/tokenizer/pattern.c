#include "tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/mem.h"
#include "base/os.h"
#include "base/utf8.h"

/* Unicode's White_Space. PCRE2's own \s also takes U+180E. */
#define WHITE_SPACE "\\t-\\r\\x{85}\\p{Z}"

/* Since PCRE2 10.40, a script's bare name also takes the punctuation that it shares with other scripts. */
#if PCRE2_MAJOR > 10 || PCRE2_MINOR >= 40
#define SCRIPT(name) "\\p{sc:" name "}"
#else
#define SCRIPT(name) "\\p{" name "}"
#endif
#define NO_LETTER_OR_MARK "\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}"

/* Appends PCRE2's form of the construct that `source` starts with, and returns its length there, or 0 for any other. */
static size_t translate_known(const char *source, bool in_class, buf *out) {
    static const char *const known[][2] = {
        {PATTERN_UPPER_BUT_HAN, "[^\\p{Ll}" NO_LETTER_OR_MARK SCRIPT("Han") "]"},
        {PATTERN_LOWER_BUT_HAN, "[^\\p{Lu}\\p{Lt}" NO_LETTER_OR_MARK SCRIPT("Han") "]"},
        {"\\p{Han}", SCRIPT("Han")},
        {"\\p{Hangul}", SCRIPT("Hangul")},
        {"\\p{Hiragana}", SCRIPT("Hiragana")},
        {"\\p{Katakana}", SCRIPT("Katakana")},
    };
    for (size_t i = 0; i < COUNT_OF(known) && !(in_class && *source == '['); i++) {
        if (strncmp(source, known[i][0], strlen(known[i][0])) != 0) continue;
        buf_puts(out, known[i][1]);
        return strlen(known[i][0]);
    }
    return 0;
}

static pl_status refuse(const char *construct, pl_error *error) {
    return error_set(error, PL_ERR_UNSUPPORTED, "\"%.2s\" in a pattern is not supported", construct);
}

static pl_status translate_escape(const char *escape, bool in_class, buf *out, pl_error *error) {
    char letter = escape[1];
    if (letter && strchr("wWbBhHvVQE", letter)) return refuse(escape, error);
    if (letter == 's')
        buf_puts(out, in_class ? WHITE_SPACE : "[" WHITE_SPACE "]");
    else if (letter == 'S')
        buf_puts(out, in_class ? "\\P{White_Space}" : "[^" WHITE_SPACE "]");
    else
        buf_append(out, escape, 2);
    return PL_OK;
}

/* Rewrites what PCRE2 reads differently from Oniguruma, or refuses it. */
static pl_status translate(const buf *source, buf *out, pl_error *error) {
    bool in_class = false;
    for (size_t at = 0; at < source->length; at++) {
        const char *c = source->data + at;
        size_t known = translate_known(c, in_class, out);
        if (known) {
            at += known - 1;
            continue;
        }
        if (*c == '\\' && at + 1 < source->length) {
            TRY(translate_escape(c, in_class, out, error));
            at++;
            continue;
        }
        if (in_class && (*c == '[' || (*c == '&' && c[1] == '&'))) return refuse(c, error);
        if (*c == '[' || *c == ']') in_class = *c == '[';
        buf_putc(out, *c);
    }
    return out->failed ? error_no_memory(error) : PL_OK;
}

static pl_status compile(const buf *translated, pattern *out, pl_error *error) {
    int code;
    size_t offset;
    uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
    out->regex = pcre2_compile((PCRE2_SPTR)buf_text(translated), translated->length, options, &code, &offset, NULL);
    if (!out->regex) {
        PCRE2_UCHAR why[128];
        pcre2_get_error_message(code, why, sizeof why);
        return error_set(error, PL_ERR_FORMAT, "a pattern is invalid: %s", (const char *)why);
    }
    /* Where the system forbids compiling to machine code, PCRE2 interprets. */
    (void)pcre2_jit_compile(out->regex, PCRE2_JIT_COMPLETE);
    return PL_OK;
}

pl_status pattern_compile(pl_string source, bool is_regex, pattern *out, pl_error *error) {
    if (!source.length || !utf8_is_valid(source.data, source.length))
        return error_set(error, PL_ERR_FORMAT, "a pattern is empty or not UTF-8");
    buf_append(&out->source, source.data, source.length);
    if (out->source.failed) return error_no_memory(error);
    if (!is_regex) return PL_OK;
    buf translated = {0};
    pl_status status = translate(&out->source, &translated, error);
    if (status == PL_OK) status = compile(&translated, out, error);
    buf_free(&translated);
    return status;
}

void pattern_free(pattern *p) {
    pcre2_code_free(p->regex);
    buf_free(&p->source);
}

void pattern_scratch_free(pattern_scratch *scratch) {
    pcre2_match_data_free(scratch->match);
    pcre2_match_context_free(scratch->limits);
}

static void find_string(pattern_search *search, size_t from) {
    const buf *wanted = &search->pattern->source;
    const char *found = os_memmem(search->text.data + from, search->text.length - from, wanted->data, wanted->length);
    search->found = found != NULL;
    if (!found) return;
    search->match.start = (size_t)(found - search->text.data);
    search->match.end = search->match.start + wanted->length;
}

static pl_status find_regex(pattern_search *search, size_t from, pl_error *error) {
    pattern_scratch *scratch = search->scratch;
    if (!scratch->match) scratch->match = pcre2_match_data_create(1, NULL);
    if (!scratch->limits) scratch->limits = pcre2_match_context_create(NULL);
    if (!scratch->match || !scratch->limits) return error_no_memory(error);
    /* Enough to backtrack over one long run of text, and too little for a pattern that explodes. */
    pcre2_set_match_limit(scratch->limits, (uint32_t)MIN(10000000 + 16 * (uint64_t)search->text.length, UINT32_MAX));

    /* The text was checked once; checking it at every match would take quadratic time. */
    int result = pcre2_match(search->pattern->regex, (PCRE2_SPTR)search->text.data, search->text.length, from,
                             PCRE2_NO_UTF_CHECK, scratch->match, scratch->limits);
    search->found = result >= 0;
    if (result == PCRE2_ERROR_NOMATCH) return PL_OK;
    if (result == PCRE2_ERROR_NOMEMORY) return error_no_memory(error);
    const size_t *offsets = pcre2_get_ovector_pointer(scratch->match);
    if (result < 0 || offsets[0] < from || offsets[1] < offsets[0])
        return error_set(error, PL_ERR_UNSUPPORTED, "the tokenizer's pattern fails on this text (PCRE2: %d)", result);
    search->match = (text_range){offsets[0], offsets[1]};
    return PL_OK;
}

pl_status pattern_next(pattern_search *search, pl_error *error) {
    size_t from = search->match.end;
    if (!search->pattern->regex) {
        find_string(search, from);
        return PL_OK;
    }
    bool follows_match = search->found;
    TRY(find_regex(search, from, error));
    if (!search->found || !follows_match || search->match.end > from) return PL_OK;
    /* An empty match where the last one ended does not count. */
    search->found = false;
    if (from == search->text.length) return PL_OK;
    return find_regex(search, text_next_char(search->text.data, search->text.length, from), error);
}
