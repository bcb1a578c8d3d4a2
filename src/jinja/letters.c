/* Character classes and case, as Python has them. */
#include <utf8proc.h>

#include "jinja/str.h"

enum { CAPITAL_I_WITH_DOT = 0x130, DOT_ABOVE = 0x307, CAPITAL_SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };

static utf8proc_category_t category_of(uint32_t code) {
    return utf8proc_category((utf8proc_int32_t)code);
}

static bool in_categories(uint32_t code, utf8proc_category_t first, utf8proc_category_t last) {
    return category_of(code) >= first && category_of(code) <= last;
}

bool char_is_space(uint32_t code) {
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
    return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool char_is_printable(uint32_t code) {
    return code == ' ' || in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

bool char_is(uint32_t code, char_class wanted) {
    utf8proc_int32_t c = (utf8proc_int32_t)code;
    switch (wanted) {
    case CLASS_SPACE:
        return char_is_space(code);
    case CLASS_DIGIT:
        return category_of(code) == UTF8PROC_CATEGORY_ND;
    case CLASS_NUMERIC:
        return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
    case CLASS_ALPHA:
        return in_categories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
    case CLASS_ALNUM:
        return char_is(code, CLASS_ALPHA) || char_is(code, CLASS_NUMERIC);
    case CLASS_LOWER:
        return category_of(code) == UTF8PROC_CATEGORY_LL || (utf8proc_toupper(c) != c && utf8proc_tolower(c) == c);
    case CLASS_UPPER:
        return category_of(code) == UTF8PROC_CATEGORY_LU ||
               (category_of(code) != UTF8PROC_CATEGORY_LT && utf8proc_tolower(c) != c);
    }
    return false;
}

static bool is_cased(uint32_t code) {
    return char_is(code, CLASS_LOWER) || char_is(code, CLASS_UPPER) || category_of(code) == UTF8PROC_CATEGORY_LT;
}

bool span_is_class(vm *m, span s, char_class wanted) {
    vm_spend(m, 1 + s.length);
    bool any = false, cased_only = wanted == CLASS_LOWER || wanted == CLASS_UPPER;
    for (size_t at = 0; at < s.length;) {
        uint32_t code = span_next(s, &at);
        if (cased_only && !is_cased(code)) continue;
        if (!char_is(code, wanted)) return false;
        any = true;
    }
    return any;
}

static bool is_case_ignorable(uint32_t code) {
    utf8proc_category_t category = category_of(code);
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME || category == UTF8PROC_CATEGORY_CF ||
           category == UTF8PROC_CATEGORY_LM || category == UTF8PROC_CATEGORY_SK || code == '\'' || code == '.' ||
           code == ':' || code == 0xB7 || code == 0x2019;
}

static bool has_cased_neighbour(span s, size_t at, bool after) {
    while (after ? at < s.length : at > 0) {
        uint32_t code = after ? span_next(s, &at) : span_previous(s, &at);
        if (!is_case_ignorable(code)) return is_cased(code);
    }
    return false;
}

static void put_lower(vm *m, str *out, span s, size_t start) {
    size_t end = start;
    uint32_t code = span_next(s, &end);
    bool user = span_is_user(s, start);
    bool final = code == CAPITAL_SIGMA && has_cased_neighbour(s, start, false) && !has_cased_neighbour(s, end, true);
    str_put_char(m, out, final ? FINAL_SIGMA : (uint32_t)utf8proc_tolower((utf8proc_int32_t)code), user);
    if (code == CAPITAL_I_WITH_DOT) str_put_char(m, out, DOT_ABOVE, user);
}

/* The letters whose capital is several letters, such as ß and the ligatures, are those that fold to several. */
static void put_cased(vm *m, str *out, uint32_t code, letter_case wanted, bool user) {
    utf8proc_int32_t letters[4];
    utf8proc_ssize_t count =
        utf8proc_decompose_char((utf8proc_int32_t)code, letters, COUNT_OF(letters), UTF8PROC_CASEFOLD, NULL);
    bool usable = count >= 1 && (size_t)count <= COUNT_OF(letters);
    bool has_own_form = count == 1 || category_of(code) == UTF8PROC_CATEGORY_LU ||
                        (wanted == CASE_TITLE &&
                         category_of((uint32_t)utf8proc_totitle((utf8proc_int32_t)code)) == UTF8PROC_CATEGORY_LT);
    if (!usable || (wanted != CASE_FOLD && has_own_form)) {
        letters[0] = (utf8proc_int32_t)code;
        count = 1;
    }
    for (utf8proc_ssize_t i = 0; i < count; i++) {
        if (wanted == CASE_UPPER) letters[i] = utf8proc_toupper(letters[i]);
        if (wanted == CASE_TITLE && i == 0) letters[i] = utf8proc_totitle(letters[i]);
        str_put_char(m, out, (uint32_t)letters[i], user);
    }
}

static letter_case case_for(letter_case wanted, uint32_t code, uint32_t before, bool first) {
    switch (wanted) {
    case CASE_CAPITALIZE:
        return first ? CASE_TITLE : CASE_LOWER;
    case CASE_TITLE:
        return is_cased(before) ? CASE_LOWER : CASE_TITLE;
    case CASE_TITLE_WORDS:
        return char_is_space(before) || (before && before < 0x80 && strchr("-({[<", (int)before)) ? CASE_UPPER
                                                                                                  : CASE_LOWER;
    case CASE_SWAP:
        return char_is(code, CLASS_UPPER) ? CASE_LOWER : CASE_UPPER;
    default:
        return wanted;
    }
}

value str_change_case(vm *m, span s, letter_case wanted) {
    str *out = str_create(m);
    uint32_t before = ' ';
    for (size_t at = 0; at < s.length;) {
        size_t start = at;
        uint32_t code = span_next(s, &at);
        letter_case here = case_for(wanted, code, before, start == 0);
        if (here == CASE_LOWER)
            put_lower(m, out, s, start);
        else
            put_cased(m, out, code, here, span_is_user(s, start));
        before = code;
    }
    return str_value(out);
}
