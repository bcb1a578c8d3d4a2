/* Parses flags by their tables, suggests a name for a mistyped one, and writes the help. */
#include "cli/flags.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "options/describe.h"

enum { HELP_COLUMN = 32, HELP_WIDTH = 100, MAX_NAME = 80 };

/* Whether `word` is one of the items of `list`. */
static bool list_has(const char *list, const char *separators, const char *word, size_t length) {
    for (const char *at = list; *(at += strspn(at, separators)); at += strcspn(at, separators))
        if (strcspn(at, separators) == length && memcmp(at, word, length) == 0) return true;
    return false;
}

/* ---- Setters ---- */

void flag_list_free(flag_list *list) {
    mem_free(list->items);
    *list = (flag_list){0};
}

pl_status flag_on(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f, (void)text, (void)error;
    *(bool *)field = true;
    return PL_OK;
}

pl_status flag_off(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f, (void)text, (void)error;
    *(bool *)field = false;
    return PL_OK;
}

pl_status flag_text(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f, (void)error;
    *(const char **)field = text;
    return PL_OK;
}

pl_status flag_text_once(const flag *f, const char *text, void *field, pl_error *error) {
    if (*(const char **)field) return error_set(error, PL_ERR_INVALID, "only one may be given");
    return flag_text(f, text, field, error);
}

pl_status flag_choice(const flag *f, const char *text, void *field, pl_error *error) {
    if (!list_has(f->value, "|", text, strlen(text)))
        return error_set(error, PL_ERR_INVALID, "'%s' is not one of %s", text, f->value);
    return flag_text(f, text, field, error);
}

pl_status flag_append(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    flag_list *list = field;
    if (!mem_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items))
        return error_no_memory(error);
    list->items[list->count++] = text;
    return PL_OK;
}

static pl_status read_number(const flag *f, const char *text, bool whole, double type_max, double *out,
                             pl_error *error) {
    char *end;
    double max = f->max != 0 ? f->max : type_max;
    *out = whole ? (double)strtoll(text, &end, 10) : strtod(text, &end);
    if (end == text || *end || !isfinite(*out))
        return error_set(error, PL_ERR_INVALID, "'%s' is not a %snumber", text, whole ? "whole " : "");
    if (*out < f->min)
        return error_set(error, PL_ERR_INVALID, "%s is less than the least allowed, %.10g", text, f->min);
    if (*out > max) return error_set(error, PL_ERR_INVALID, "%s is more than the most allowed, %.10g", text, max);
    return PL_OK;
}

pl_status flag_u32(const flag *f, const char *text, void *field, pl_error *error) {
    double value;
    TRY(read_number(f, text, true, UINT32_MAX, &value, error));
    *(uint32_t *)field = (uint32_t)value;
    return PL_OK;
}

pl_status flag_i32(const flag *f, const char *text, void *field, pl_error *error) {
    double value;
    TRY(read_number(f, text, true, INT32_MAX, &value, error));
    *(int32_t *)field = (int32_t)value;
    return PL_OK;
}

pl_status flag_u64(const flag *f, const char *text, void *field, pl_error *error) {
    double rounded;
    TRY(read_number(f, text, true, DBL_MAX, &rounded, error));
    errno = 0;
    uint64_t value = strtoull(text, NULL, 10);
    if (errno) return error_set(error, PL_ERR_INVALID, "%s does not fit in 64 bits", text);
    *(uint64_t *)field = value;
    return PL_OK;
}

pl_status flag_float(const flag *f, const char *text, void *field, pl_error *error) {
    double value;
    TRY(read_number(f, text, false, FLT_MAX, &value, error));
    *(float *)field = (float)value;
    return PL_OK;
}

pl_status flag_double(const flag *f, const char *text, void *field, pl_error *error) {
    double value;
    TRY(read_number(f, text, false, DBL_MAX, &value, error));
    *(double *)field = value;
    return PL_OK;
}

pl_status flag_ignored(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f, (void)text, (void)field, (void)error;
    return PL_OK;
}

pl_status flag_refused(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f, (void)text, (void)field;
    return error_set(error, PL_ERR_UNSUPPORTED, "not in this release of Paceline; leave it out");
}

/* ---- Suggestions ---- */

/* Insertions, deletions, replacements and swaps of neighbours. Both lengths are below the size of flag_guess.best. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    enum { SIZE = sizeof((flag_guess){0}.best) };
    unsigned char d[SIZE][SIZE] = {{0}};
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            size_t best = MAX(i, j);
            if (i && j) best = MIN(MIN(d[i - 1][j], d[i][j - 1]) + 1, d[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) best = MIN(best, d[i - 2][j - 2] + 1u);
            d[i][j] = (unsigned char)best;
        }
    return d[a_length][b_length];
}

void flag_guess_offer(flag_guess *guess, const char *candidate, size_t length) {
    size_t typed = strlen(guess->word), letters = typed - strspn(guess->word, "-");
    if (typed >= sizeof guess->best || length >= sizeof guess->best || letters < 3) return;
    size_t distance = edit_distance(guess->word, typed, candidate, length);
    bool abbreviates = typed < length && memcmp(guess->word, candidate, typed) == 0;
    if ((!abbreviates && distance > (letters > 4 ? 2 : 1)) || (*guess->best && distance >= guess->distance)) return;
    snprintf(guess->best, sizeof guess->best, "%.*s", (int)length, candidate);
    guess->distance = distance;
}

static pl_status unknown_flag(const flag_syntax *syntax, const char *argument, size_t length, pl_error *error) {
    char word[MAX_NAME];
    snprintf(word, sizeof word, "%.*s", (int)MIN(length, sizeof word), argument);
    flag_guess guess = {.word = word};
    for (const flag_group *group = syntax->groups; group->flags; group++)
        for (const flag *f = group->flags; f->names; f++)
            for (const char *name = f->names; f->help && *(name += strspn(name, " ")); name += strcspn(name, " "))
                flag_guess_offer(&guess, name, strcspn(name, " "));
    if (*guess.best) return error_set(error, PL_ERR_INVALID, "unknown flag %s; did you mean %s?", word, guess.best);
    return error_set(error, PL_ERR_INVALID, "unknown flag %s", word);
}

/* ---- Parsing ---- */

/* As in llama.cpp, --min_p is --min-p. */
bool flag_has_name(const flag *f, const char *name, size_t length) {
    char dashed[MAX_NAME];
    if (length > sizeof dashed) return false;
    for (size_t i = 0; i < length; i++) dashed[i] = name[i] == '_' ? '-' : name[i];
    return list_has(f->names, " ", dashed, length);
}

static const flag *find_flag(const flag_syntax *syntax, const char *name, size_t length, void **field) {
    for (const flag_group *group = syntax->groups; group->flags; group++)
        for (const flag *f = group->flags; f->names; f++)
            if (flag_has_name(f, name, length)) {
                *field = group->settings ? (char *)group->settings + f->offset : NULL;
                return f;
            }
    return NULL;
}

/* A prompt may start with a dash, as "- item" and "-5 plus 3" do. */
static bool looks_like_flag(const char *argument) {
    size_t dashes = strspn(argument, "-"), length = strcspn(argument, "=");
    return dashes && dashes < length && strcspn(argument, " \n") >= length;
}

/* Parses the flag at argv[*at], and moves *at to the last argument that it takes. */
static pl_status parse_flag(const flag_syntax *syntax, int argc, char *const *argv, int *at, flag_result *result,
                            pl_error *error) {
    const char *name = argv[*at], *next = *at + 1 < argc ? argv[*at + 1] : NULL;
    int length = (int)strcspn(name, "=");
    const char *text = name[length] ? name + length + 1 : NULL;
    void *field;
    const flag *f = find_flag(syntax, name, (size_t)length, &field);
    if (!f) return unknown_flag(syntax, name, (size_t)length, error);

    bool optional = f->value && f->value[0] == '[';
    if (!text && next && f->value && (!optional || list_has(f->value, "[|]", next, strlen(next)))) text = argv[++*at];
    if (f->set != flag_refused && text && !f->value)
        return error_set(error, PL_ERR_INVALID, "%.*s takes no value", length, name);
    if (!text && f->value && !optional) return error_set(error, PL_ERR_INVALID, "%s needs a value: %s", name, f->value);

    if (f->set == flag_ignored && !list_has(buf_text(&result->ignored), ", ", name, (size_t)length))
        buf_printf(&result->ignored, "%s%.*s", result->ignored.length ? ", " : "", length, name);
    pl_status status = f->set(f, text, field, error);
    if (status != PL_OK) error_prefix(error, "%.*s", length, name);
    return status;
}

pl_status flags_parse(const flag_syntax *syntax, int argc, char *const *argv, flag_result *result, pl_error *error) {
    bool only_operands = false;
    for (int at = 0; at < argc; at++) {
        const char *argument = argv[at];
        if (!only_operands && strcmp(argument, "--") == 0) {
            only_operands = true;
        } else if (only_operands || !looks_like_flag(argument)) {
            if (!syntax->operands) return error_set(error, PL_ERR_INVALID, "unexpected argument '%s'", argument);
            TRY(flag_append(NULL, argument, syntax->operands, error));
        } else if (strcmp(argument, "-h") == 0 || strcmp(argument, "--help") == 0) {
            result->help = true;
            return PL_OK;
        } else {
            TRY(parse_flag(syntax, argc, argv, &at, result, error));
        }
    }
    return PL_OK;
}

/* ---- Help ---- */

/* The cursor is at column `indent`. */
static void write_wrapped(buf *out, const char *text, size_t indent) {
    size_t column = indent;
    for (const char *word = text; *(word += strspn(word, " "));) {
        size_t length = strcspn(word, " \n");
        if (*word == '\n' || (column > indent && column + 1 + length > HELP_WIDTH)) {
            buf_printf(out, "\n%*s", (int)indent, "");
            column = indent;
        }
        buf_printf(out, "%s%.*s", column > indent ? " " : "", (int)length, word);
        column += length + (column > indent);
        word += MAX(length, 1);
    }
    buf_putc(out, '\n');
}

/* An option's row adds its special values and its default to the help. */
static void write_option_help(const flag *f, buf *out) {
    buf text = {0}, usual = {0};
    buf_puts(&text, f->help);
    option_write_special_values(f->option, "-1", &text);
    if (f->value) option_write_default(f->option, &usual);
    if (usual.length) buf_printf(&text, ". Default: %s", usual.data);
    write_wrapped(out, buf_text(&text), HELP_COLUMN);
    out->failed |= text.failed || usual.failed;
    buf_free(&text);
    buf_free(&usual);
}

static void write_flag(buf *out, const flag *f) {
    size_t start = out->length;
    buf_puts(out, "  ");
    for (const char *c = f->names; *c; c++) buf_printf(out, "%s%c", *c == ' ' ? "," : "", *c);
    if (f->value) buf_printf(out, " %s", f->value);
    size_t column = out->length - start;
    if (column + 2 > HELP_COLUMN) {
        buf_putc(out, '\n');
        column = 0;
    }
    buf_printf(out, "%*s", (int)(HELP_COLUMN - column), "");
    if (f->option)
        write_option_help(f, out);
    else
        write_wrapped(out, f->help, HELP_COLUMN);
}

static bool is_overridden(const flag_syntax *syntax, const flag *f) {
    void *field;
    return find_flag(syntax, f->names, strcspn(f->names, " "), &field) != f;
}

void flags_write_help(const flag_syntax *syntax, buf *out) {
    buf_printf(out, "Usage: paceline %s\n", syntax->usage);
    if (syntax->about) {
        buf_putc(out, '\n');
        write_wrapped(out, syntax->about, 0);
    }
    for (const flag_group *group = syntax->groups; group->flags; group++) {
        if (group->title) buf_printf(out, "\n%s:\n", group->title);
        for (const flag *f = group->flags; f->names; f++)
            if (f->help && !is_overridden(syntax, f)) write_flag(out, f);
    }
}
