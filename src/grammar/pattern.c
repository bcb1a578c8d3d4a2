#include "grammar/pattern.h"

#include <ctype.h>
#include <utf8proc.h>

#include "base/mem.h"
#include "base/os.h"
#include "base/text.h"
#include "base/utf8.h"
#include "grammar/parts.h"

/* These also bound the recursion over a term. */
enum { MAX_PATTERN_BYTES = 4096, MAX_GROUP_DEPTH = 64 };
enum { MAX_COUNT = 1000000000, FUEL_A_CATEGORY = 200000 };
#define NOT_ONE_CHARACTER UINT32_MAX

typedef struct {
    term_pool *pool;
    const char *at, *end;
    unsigned depth;
    const char *problem;
} parser;

static term refuse(parser *s, const char *problem) {
    if (!s->problem) s->problem = problem;
    s->at = s->end;
    return TERM_NONE;
}

static bool sees(const parser *s, const char *text) {
    return text_starts_with((pl_string){s->at, (size_t)(s->end - s->at)}, text_from(text));
}

static bool take(parser *s, const char *text) {
    if (!sees(s, text)) return false;
    s->at += strlen(text);
    return true;
}

static uint32_t take_character(parser *s) {
    uint32_t code = 0;
    int width = s->at < s->end ? utf8_decode(s->at, (size_t)(s->end - s->at), &code) : 0;
    if (width <= 0) return refuse(s, "it ends too early");
    s->at += width;
    return code;
}

static bool take_number(parser *s, unsigned base, size_t least_digits, size_t most_digits, uint32_t *out) {
    uint64_t value = 0;
    size_t digits = 0;
    for (; digits < most_digits && s->at < s->end; digits++, s->at++) {
        unsigned digit = text_digit_value(*s->at);
        if (digit >= base) break;
        value = MIN(value * base + digit, MAX_COUNT);
    }
    *out = (uint32_t)value;
    return digits >= least_digits;
}

static pl_string take_until(parser *s, char closer) {
    const char *start = s->at, *found = memchr(start, closer, (size_t)(s->end - start));
    if (!found) refuse(s, "a name is not closed");
    if (found) s->at = found + 1;
    return (pl_string){start, found ? (size_t)(found - start) : 0};
}

/* ---- Single characters ---- */

static term other_than(parser *s, term characters) {
    return term_without(s->pool, term_range(s->pool, 0, LAST_CHARACTER), characters);
}

static term parse_category(parser *s) {
    static const char *const long_names[][2] = {{"Letter", "L"}, {"Mark", "M"},        {"Number", "N"},
                                                {"Symbol", "S"}, {"Punctuation", "P"}, {"Separator", "Z"}};
    pl_string name = take(s, "{") ? take_until(s, '}') : (pl_string){0};
    for (size_t i = 0; i < COUNT_OF(long_names); i++)
        if (text_is(name, long_names[i][0])) name = (pl_string){long_names[i][1], 1};
    if (!term_burn(s->pool, FUEL_A_CATEGORY)) return TERM_NONE;
    words flips = {0};
    for (int32_t code = 0; name.length && code <= LAST_CHARACTER + 1; code++) {
        pl_string category = {code <= LAST_CHARACTER ? utf8proc_category_string(code) : "--", 2};
        if (text_starts_with(category, name) != flips.count % 2) words_push(&flips, (uint32_t)code);
    }
    s->pool->out_of_memory |= flips.failed;
    term set = flips.count ? term_set(s->pool, flips.at, flips.count)
                           : refuse(s, "of Unicode's properties only the general categories can be enforced");
    words_free(&flips);
    return set;
}

static term parse_named_class(parser *s, int letter) {
    static const uint32_t word[] = {'0', '9' + 1, 'A', 'Z' + 1, '_', '_' + 1, 'a', 'z' + 1};
    static const uint32_t space[] = {0x09,   0x0E,   0x20,   0x21,   0xA0,   0xA1,   0x1680, 0x1681, 0x2000, 0x200B,
                                     0x2028, 0x202A, 0x202F, 0x2030, 0x205F, 0x2060, 0x3000, 0x3001, 0xFEFF, 0xFF00};
    if (letter == 'd') return term_range(s->pool, '0', '9');
    if (letter == 'w') return term_set(s->pool, word, COUNT_OF(word));
    return letter == 's' ? term_set(s->pool, space, COUNT_OF(space)) : parse_category(s);
}

static uint32_t parse_unicode_escape(parser *s) {
    uint32_t code, low;
    bool braced = take(s, "{");
    if (!take_number(s, 16, braced ? 1 : 4, braced ? 8 : 4, &code) || (braced && !take(s, "}")) ||
        code > LAST_CHARACTER)
        return refuse(s, "a \\u escape is malformed");
    parser ahead = *s;
    if (code >> 10 != 0xD800 >> 10 || !take(&ahead, "\\u") || !take_number(&ahead, 16, 4, 4, &low) ||
        low >> 10 != 0xDC00 >> 10)
        return code;
    *s = ahead;
    return 0x10000 + ((code & 0x3FF) << 10) + (low & 0x3FF);
}

static uint32_t parse_escaped_character(parser *s, uint32_t c, bool in_class) {
    static const char letters[] = "tnvfr";
    if (c > 0x7F || !isalnum((int)c)) return c;
    if (strchr(letters, (int)c)) return '\t' + (uint32_t)(strchr(letters, (int)c) - letters);
    if (c == 'u') return parse_unicode_escape(s);
    if (c == 'U') /* Python's, which pydantic passes on */
        return take_number(s, 16, 8, 8, &c) && c <= LAST_CHARACTER ? c : refuse(s, "a \\U escape is malformed");
    if (c == 'x') return take_number(s, 16, 2, 2, &c) ? c : refuse(s, "a \\x escape is malformed");
    if (c == 'c' && s->at < s->end && isalpha((unsigned char)*s->at)) return take_character(s) % 32;
    if (c == '0' && !take_number(s, 10, 1, 1, &(uint32_t){0})) return 0;
    if (c == 'b' && in_class) return '\b';
    if (c == 'b' || c == 'B') return refuse(s, "word boundaries cannot be enforced");
    return refuse(s, isdigit((int)c) || c == 'k' ? "backreferences cannot be enforced" : "it has an unknown escape");
}

/* A character, or an escape that stands for several. */
static term parse_character(parser *s, bool in_class, uint32_t *code) {
    bool escaped = take(s, "\\");
    *code = take_character(s);
    if (escaped && *code && *code < 0x80 && strchr("dwspDWSP", (int)*code)) {
        int letter = (int)*code;
        *code = NOT_ONE_CHARACTER;
        term set = parse_named_class(s, tolower(letter));
        return isupper(letter) ? other_than(s, set) : set;
    }
    if (escaped) *code = parse_escaped_character(s, *code, in_class);
    return term_symbol(s->pool, *code);
}

static term parse_class(parser *s) {
    bool negated = take(s, "^");
    term members = TERM_NONE;
    while (!take(s, "]")) {
        if (s->at == s->end) return refuse(s, "a [ is not closed");
        /* ECMAScript would read these as single characters, which is never what was meant. */
        if (sees(s, "&&") || (sees(s, "[:") && os_memmem(s->at, (size_t)(s->end - s->at), ":]", 2)))
            return refuse(s, "POSIX classes and intersections of classes cannot be enforced");
        uint32_t first, last;
        term item = parse_character(s, true, &first);
        if (first != NOT_ONE_CHARACTER && !sees(s, "-]") && take(s, "-")) {
            term other = parse_character(s, true, &last);
            if (last < first) return refuse(s, "a range is out of order");
            item = last != NOT_ONE_CHARACTER
                       ? term_range(s->pool, first, last)
                       : term_either(s->pool, term_either(s->pool, item, other), term_symbol(s->pool, '-'));
        }
        members = term_either(s->pool, members, item);
    }
    return negated ? other_than(s, members) : members;
}

/* ---- Structure ---- */

static term parse_alternatives(parser *s);

static term parse_group(parser *s) {
    if (sees(s, "?<=") || sees(s, "?<!")) return refuse(s, "lookbehind cannot be enforced");
    bool wanted = take(s, "?="), unwanted = !wanted && take(s, "?!");
    if (!wanted && !unwanted && !take(s, "?:")) {
        if (take(s, "?<") || take(s, "?P<")) take_until(s, '>');
        if (sees(s, "?")) return refuse(s, "flags and other (? groups cannot be enforced");
    }
    if (++s->depth > MAX_GROUP_DEPTH) return refuse(s, "its groups nest more than 64 deep");
    term inside = parse_alternatives(s);
    s->depth--;
    if (!take(s, ")")) return refuse(s, "a ( is not closed");
    return wanted || unwanted ? term_ahead(s->pool, inside, wanted) : inside;
}

/* A brace that starts no count is an ordinary character. {,n} is Python's. */
static bool take_quantifier(parser *s, uint32_t *least, uint32_t *most) {
    *least = sees(s, "+");
    *most = sees(s, "?") ? 1 : UNBOUNDED;
    if (take(s, "*") || take(s, "+") || take(s, "?")) return true;
    parser ahead = *s;
    if (!take(&ahead, "{") || !take_number(&ahead, 10, !sees(&ahead, ","), SIZE_MAX, least)) return false;
    *most = *least;
    if (take(&ahead, ",") && !take_number(&ahead, 10, 1, SIZE_MAX, most)) *most = UNBOUNDED;
    if (!take(&ahead, "}")) return false;
    *s = ahead;
    return true;
}

static term parse_atom(parser *s) {
    static const uint32_t line_breaks[] = {'\n', '\n' + 1, '\r', '\r' + 1, 0x2028, 0x202A};
    uint32_t unused;
    if (take(s, "(")) return parse_group(s);
    if (take(s, "[")) return parse_class(s);
    if (take(s, "^")) return term_at_start(s->pool);
    if (take(s, "$")) return term_at_end(s->pool);
    if (take(s, ".")) return other_than(s, term_set(s->pool, line_breaks, COUNT_OF(line_breaks)));
    if (take_quantifier(s, &unused, &unused)) return refuse(s, "a quantifier has nothing to repeat");
    return parse_character(s, false, &unused);
}

static term parse_repeated(parser *s) {
    term atom = parse_atom(s);
    uint32_t least, most;
    if (!take_quantifier(s, &least, &most)) return atom;
    take(s, "?"); /* laziness does not change what matches */
    if (least > most) return refuse(s, "a count is out of order");
    if (most > 1 && s->pool->facts[atom].asserts)
        return refuse(s, "an anchor or a lookahead cannot be enforced inside a repetition");
    return term_repeat(s->pool, atom, least, most);
}

static term parse_sequence(parser *s) {
    words items = {0};
    while (s->at < s->end && !sees(s, "|") && !sees(s, ")")) words_push(&items, parse_repeated(s));
    term whole = TERM_EMPTY;
    while (items.count) whole = term_then(s->pool, items.at[--items.count], whole);
    s->pool->out_of_memory |= items.failed;
    words_free(&items);
    return whole;
}

static term parse_alternatives(parser *s) {
    term whole = parse_sequence(s);
    while (take(s, "|")) whole = term_either(s->pool, whole, parse_sequence(s));
    return whole;
}

static const char *parse(term_pool *p, pl_string source, bool anchored, term *out) {
    if (source.length > MAX_PATTERN_BYTES) return "it is longer than 4096 bytes";
    parser s = {.pool = p, .at = source.data, .end = source.data + source.length};
    term whole = parse_alternatives(&s);
    if (s.at < s.end) refuse(&s, "a ) has no (");
    if (anchored) whole = term_then(p, term_at_start(p), term_then(p, whole, term_at_end(p)));
    if (!s.problem) *out = term_search(p, whole);
    return s.problem;
}

const char *pattern_parse(term_pool *p, pl_string source, term *out) {
    return parse(p, source, false, out);
}

grammar_part grammar_regex(grammar_builder *b, pl_string source) {
    term language = TERM_NONE;
    grammar_part made = PART_NOTHING;
    const char *problem = parse(&b->terms, source, true, &language);
    if (!problem && !part_text(b, language, SPELL_UTF8, 0, UNBOUNDED, &made))
        problem = "enforcing it would take too many states";
    if (made == PART_NOTHING) builder_fail(b, PL_ERR_INVALID, "regex: %s", problem ? problem : "no text matches it");
    return made;
}
