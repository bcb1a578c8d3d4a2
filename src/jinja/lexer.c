#include "jinja/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/text.h"
#include "base/utf8.h"

/* Every line ending becomes \n, and the last is dropped. */
lexer lexer_start(vm *m, span source) {
    if (!utf8_is_valid(source.data, source.length)) vm_abort(m, PL_ERR_FORMAT, "the template is not UTF-8");
    str *copy = str_create(m);
    for (size_t at = 0; at < source.length;) {
        size_t found = span_find(m, source, span_of("\r"), at), end = MIN(found, source.length);
        str_append(m, copy, span_cut(source, at, end));
        if (end < source.length && !span_has_at(source, end, span_of("\r\n"))) str_puts(m, copy, "\n");
        at = end + 1;
    }
    span text = {.data = copy->text.data, .length = copy->text.length};
    if (text.length && text.data[text.length - 1] == '\n') text.length--;
    return (lexer){.m = m, .source = text, .line = 1};
}

static int peek(const lexer *l, size_t ahead) {
    return l->at + ahead < l->source.length ? (unsigned char)l->source.data[l->at + ahead] : 0;
}

static bool take(lexer *l, const char *word) {
    if (!span_has_at(l->source, l->at, span_of(word))) return false;
    l->at += strlen(word);
    return true;
}

static void skip_space(lexer *l) {
    l->at = l->source.length - span_strip(l->m, span_from(l->source, l->at), SIDE_LEFT, NULL).length;
}

static void count_lines(lexer *l) {
    for (; l->counted < l->at; l->counted++) l->line += l->source.data[l->counted] == '\n';
    l->m->line = l->line;
}

/* Takes the end of a tag, whose first byte is `mark`, and the whitespace that it trims. */
static bool take_closer(lexer *l, char mark) {
    int sign = peek(l, 0) == '-' || (peek(l, 0) == '+' && mark != '}') ? peek(l, 0) : 0;
    size_t skip = sign ? 1 : 0;
    if (peek(l, skip) != mark || peek(l, skip + 1) != '}') return false;
    l->at += skip + 2;
    if (sign == '-') skip_space(l);
    if (!sign && mark != '}') take(l, "\n");
    return true;
}

static bool take_opener(lexer *l, const char *opener) {
    if (!take(l, opener)) return false;
    if (!take(l, "-")) take(l, "+");
    return true;
}

/* Takes a whole {% raw %} or {% endraw %}, or nothing. The newline after the first is not trimmed. */
static bool take_raw_tag(lexer *l, bool opening) {
    size_t start = l->at;
    if (take_opener(l, "{%")) {
        skip_space(l);
        if (take(l, opening ? "raw" : "endraw")) {
            skip_space(l);
            if ((opening && take(l, "%}")) || take_closer(l, '%')) return true;
        }
    }
    l->at = start;
    return false;
}

/* The text from `start` to the tag at `tag`, less what that tag strips. */
static span text_before_tag(const lexer *l, size_t start, size_t tag) {
    span text = span_cut(l->source, start, tag);
    if (tag == l->source.length) return text;
    int sign = tag + 2 < l->source.length ? l->source.data[tag + 2] : 0;
    if (sign == '-') return span_strip(l->m, text, SIDE_RIGHT, NULL);
    if (sign == '+' || l->source.data[tag + 1] == '{') return text;
    size_t line = tag, words_end = start + span_strip(l->m, text, SIDE_RIGHT, NULL).length;
    while (line > words_end && l->source.data[line - 1] != '\n') line--;
    return line == 0 || l->source.data[line - 1] == '\n' ? span_cut(l->source, start, line) : text;
}

static span read_raw_text(lexer *l) {
    for (size_t start = l->at; l->at < l->source.length; l->at++) {
        size_t tag = l->at;
        if (take_raw_tag(l, false)) return text_before_tag(l, start, tag);
    }
    vm_fail(l->m, "a raw block is not closed");
}

static void skip_comment(lexer *l) {
    while (!take_closer(l, '#'))
        if (l->at++ >= l->source.length) vm_fail(l->m, "a comment is not closed");
}

static bool at_tag(const lexer *l) {
    return peek(l, 0) == '{' && (peek(l, 1) == '{' || peek(l, 1) == '%' || peek(l, 1) == '#');
}

static lexeme read_outside_tag(lexer *l) {
    for (count_lines(l); take_opener(l, "{#"); count_lines(l)) skip_comment(l);
    size_t start = l->at;
    if (start == l->source.length) return (lexeme){.kind = LEX_END};
    if (take_raw_tag(l, true)) return (lexeme){.kind = LEX_TEXT, .text = read_raw_text(l)};
    bool prints = take_opener(l, "{{");
    if (prints || take_opener(l, "{%")) {
        l->closer = prints ? LEX_PRINT_CLOSE : LEX_BLOCK_CLOSE;
        return (lexeme){.kind = prints ? LEX_PRINT_OPEN : LEX_BLOCK_OPEN};
    }
    while (l->at < l->source.length && !at_tag(l)) l->at++;
    return (lexeme){.kind = LEX_TEXT, .text = text_before_tag(l, start, l->at)};
}

static uint32_t read_code(lexer *l, unsigned base, int least, int most) {
    uint32_t code = 0;
    int digits = 0;
    for (; digits < most && text_digit_value(peek(l, 0)) < base; digits++, l->at++)
        code = code * base + text_digit_value(peek(l, 0));
    if (digits < least) vm_fail(l->m, "an escape has too few digits");
    return code;
}

static void read_escape(lexer *l, str *out) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    int c = peek(l, 0);
    const char *found = c ? strchr(letters, c) : NULL;
    int hex_digits = c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    if (c == 'N') vm_fail(l->m, "\\N escapes are not supported");
    if (found || hex_digits) {
        l->at++;
        str_put_char(l->m, out, found ? (uint32_t)meanings[found - letters] : read_code(l, 16, hex_digits, hex_digits),
                     false);
    } else if (text_digit_value(c) < 8) {
        str_put_char(l->m, out, read_code(l, 8, 1, 3), false);
    } else if (!take(l, "\n")) {
        str_puts(l->m, out, "\\");
    }
}

static value read_string(lexer *l) {
    int quote = peek(l, 0);
    str *out = str_create(l->m);
    for (l->at++;;) {
        size_t start = l->at;
        while (l->at < l->source.length && peek(l, 0) != quote && peek(l, 0) != '\\') l->at++;
        str_append(l->m, out, span_cut(l->source, start, l->at));
        if (l->at == l->source.length) vm_fail(l->m, "a string is not closed");
        if (l->source.data[l->at++] == quote) return str_value(out);
        read_escape(l, out);
    }
}

typedef struct {
    char text[400];
    size_t length;
} numeral;

static void copy_byte(lexer *l, numeral *n) {
    if (n->length + 1 == sizeof n->text) vm_fail(l->m, "a number is too long");
    n->text[n->length++] = l->source.data[l->at++];
}

static void copy_digits(lexer *l, numeral *n, unsigned base) {
    while (text_digit_value(peek(l, peek(l, 0) == '_')) < base) {
        take(l, "_");
        copy_byte(l, n);
    }
}

static value read_number(lexer *l) {
    bool after_dot = l->source.data[l->at - 1] == '.', real = false; /* a.0.1 is two subscripts */
    int prefix = peek(l, 0) == '0' ? tolower(peek(l, 1)) : 0;
    unsigned base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    if (text_digit_value(peek(l, 2)) >= base) base = 10;
    if (base != 10) l->at += 2;
    numeral n = {0};
    copy_digits(l, &n, base);
    if (base == 10 && !after_dot && peek(l, 0) == '.' && isdigit(peek(l, 1))) {
        copy_byte(l, &n);
        copy_digits(l, &n, 10);
        real = true;
    }
    size_t sign = peek(l, 1) == '+' || peek(l, 1) == '-';
    if (base == 10 && !after_dot && tolower(peek(l, 0)) == 'e' && isdigit(peek(l, 1 + sign))) {
        for (size_t i = 0; i <= sign; i++) copy_byte(l, &n);
        copy_digits(l, &n, 10);
        real = true;
    }
    if (real) return value_float(strtod(n.text, NULL));
    errno = 0;
    long long integer = strtoll(n.text, NULL, (int)base);
    if (errno) vm_fail(l->m, "an integer does not fit in 64 bits");
    return value_int(integer);
}

static bool take_name(lexer *l) {
    size_t start = l->at;
    for (size_t next = start; next < l->source.length; l->at = next) {
        uint32_t code = span_next(l->source, &next);
        if (code != '_' && !char_is(code, CLASS_ALNUM)) break;
    }
    return l->at > start;
}

static void take_symbol(lexer *l) {
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (take(l, pairs[i])) return;
    size_t start = l->at;
    uint32_t code = span_next(l->source, &l->at);
    if (!code || code >= 0x80 || !strchr("+-*/%~[](){}<>=.:|,", (int)code))
        vm_fail(l->m, "unexpected '%.*s'", SPAN_ARGS(span_cut(l->source, start, l->at)));
    if (strchr("([{", (int)code)) l->brackets++;
    if (strchr(")]}", (int)code) && l->brackets) l->brackets--;
}

static lexeme read_inside_tag(lexer *l) {
    skip_space(l);
    count_lines(l);
    size_t start = l->at;
    lexeme next = {.kind = LEX_END};
    if (start == l->source.length) return next;
    if (!l->brackets && take_closer(l, l->closer == LEX_PRINT_CLOSE ? '}' : '%')) {
        next.kind = l->closer;
        l->closer = LEX_END;
    } else if (isdigit(peek(l, 0))) {
        next = (lexeme){.kind = LEX_NUMBER, .constant = read_number(l)};
    } else if (peek(l, 0) == '"' || peek(l, 0) == '\'') {
        next = (lexeme){.kind = LEX_STRING, .constant = read_string(l)};
    } else if (take_name(l)) {
        next.kind = LEX_NAME;
    } else {
        take_symbol(l);
        next.kind = LEX_SYMBOL;
    }
    next.text = span_cut(l->source, start, l->at);
    return next;
}

lexeme lexer_next(lexer *l) {
    lexeme next = l->closer == LEX_END ? read_outside_tag(l) : read_inside_tag(l);
    next.line = l->line;
    return next;
}
