#include "grammar/spelling.h"

#include <ctype.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"
#include "grammar/term.h"

/* A phase is one of these. UTF-8 adds 4 times the width, and the bytes left; the others add the digits read. */
enum { IN_UTF8 = 0x20, AFTER_BACKSLASH = 0x40, IN_UNIT = 0x50, BEFORE_LOW = 0x60, IN_LOW_UNIT = 0x70 };
enum { HIGH_SURROGATES = 0xD800, LOW_SURROGATES = 0xDC00, SURROGATE_SPAN = 0x400, FIRST_ASTRAL = 0x10000 };

static symbol_range overlap(symbol_range a, symbol_range b) {
    return (symbol_range){MAX(a.first, b.first), MIN(a.last, b.last)};
}

static unsigned add_range(symbol_range *out, unsigned count, symbol_range range) {
    if (range.first <= range.last) out[count++] = range;
    return count;
}

/* The values that `bits` more bits can make of a prefix. */
static symbol_range completions(uint32_t prefix, unsigned bits) {
    return (symbol_range){prefix << bits, ((prefix + 1) << bits) - 1};
}

/* ---- UTF-8 ---- */

static symbol_range of_width(uint32_t phase) {
    static const symbol_range by_width[] = {{0x80, 0x7FF}, {0x800, 0xFFFF}, {FIRST_ASTRAL, LAST_CHARACTER}};
    return by_width[(phase - IN_UTF8) / 4 - 2];
}

static unsigned read_utf8(partial *state, uint8_t byte, symbol_range *out) {
    if (state->phase) {
        if ((byte & 0xC0) != 0x80) return 0;
        *state = (partial){state->phase - 1, state->value << 6 | (byte & 0x3F)};
    } else {
        if (byte < 0xC0 || byte > 0xF7) return 0;
        unsigned width = byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
        *state = (partial){IN_UTF8 + 4 * width + width - 1, byte & (0x7Fu >> width)};
    }
    symbol_range range = overlap(completions(state->value, state->phase % 4 * 6), of_width(state->phase));
    if (state->phase % 4 == 0) *state = (partial){0};
    return add_range(out, 0, range);
}

unsigned spelling_free_bytes(partial state) {
    if (state.phase < IN_UTF8 || state.phase >= AFTER_BACKSLASH) return 0;
    symbol_range all = completions(state.value, state.phase % 4 * 6), valid = of_width(state.phase);
    return all.first >= valid.first && all.last <= valid.last ? state.phase % 4 : 0;
}

/* ---- Escapes ---- */

/* All but ASCII letters and digits, the space, and - . _ */
static const symbol_range ESCAPABLE[] = {{0, 0x1F},  {'!', ','}, {'/', '/'},           {':', '@'},
                                         {'[', '^'}, {'`', '`'}, {'{', LAST_CHARACTER}};

bool spelling_is_never_escaped(uint32_t character) {
    for (size_t i = 0; i < COUNT_OF(ESCAPABLE); i++)
        if (character >= ESCAPABLE[i].first && character <= ESCAPABLE[i].last) return false;
    return true;
}

static unsigned add_escapable(spelling how, symbol_range *out, unsigned count, symbol_range range) {
    if (how == SPELL_JSON || how == SPELL_PYTHON) return add_range(out, count, range);
    for (size_t i = 0; i < COUNT_OF(ESCAPABLE); i++) count = add_range(out, count, overlap(range, ESCAPABLE[i]));
    return count;
}

/* The characters whose surrogate pairs have these halves. */
static symbol_range pairs(symbol_range highs, symbol_range lows) {
    highs = overlap(highs, (symbol_range){HIGH_SURROGATES, HIGH_SURROGATES + SURROGATE_SPAN - 1});
    lows = overlap(lows, (symbol_range){LOW_SURROGATES, LOW_SURROGATES + SURROGATE_SPAN - 1});
    if (highs.first > highs.last || lows.first > lows.last) return (symbol_range){1, 0};
    return (symbol_range){FIRST_ASTRAL + highs.first % SURROGATE_SPAN * SURROGATE_SPAN + lows.first % SURROGATE_SPAN,
                          FIRST_ASTRAL + highs.last % SURROGATE_SPAN * SURROGATE_SPAN + lows.last % SURROGATE_SPAN};
}

static const symbol_range ANY_UNIT = {0, 0xFFFF}, ANY_CHARACTER = {0, LAST_CHARACTER};

/* In a low unit, the value's upper half is the high one. */
static unsigned read_digit(spelling how, partial *state, uint8_t byte, symbol_range *out) {
    if (!isxdigit(byte)) return 0;
    uint32_t high = state->value >> 16, left = 4 - ++state->phase % 16;
    uint32_t unit = (state->value & 0xFFFF) << 4 | text_digit_value(byte);
    symbol_range units = completions(unit, 4 * left);
    state->value = high << 16 | unit;
    if (!left)
        *state = unit / SURROGATE_SPAN == HIGH_SURROGATES / SURROGATE_SPAN ? (partial){BEFORE_LOW, unit << 16}
                                                                           : (partial){0};
    if (high) return add_escapable(how, out, 0, pairs((symbol_range){high, high}, units));
    return add_escapable(how, out, add_escapable(how, out, 0, units), pairs(units, ANY_UNIT));
}

static unsigned read_escape(spelling how, partial *state, uint8_t byte, symbol_range *out) {
    const char *letters = how >= SPELL_PYTHON ? "\"\\nrt'" : "\"\\nrt/bf";
    const char *meanings = how >= SPELL_PYTHON ? "\"\\\n\r\t'" : "\"\\\n\r\t/\b\f";
    if (state->phase == BEFORE_LOW || state->phase == BEFORE_LOW + 1) {
        if (byte != (state->phase == BEFORE_LOW ? '\\' : 'u')) return 0;
        state->phase = byte == 'u' ? IN_LOW_UNIT : BEFORE_LOW + 1;
        return add_range(out, 0, pairs((symbol_range){state->value >> 16, state->value >> 16}, ANY_UNIT));
    }
    if (state->phase != AFTER_BACKSLASH) return read_digit(how, state, byte, out);
    state->phase = byte == 'u' ? IN_UNIT : 0;
    if (byte == 'u') return add_escapable(how, out, 0, ANY_CHARACTER);
    const char *letter = byte ? strchr(letters, byte) : NULL;
    if (!letter) return 0;
    uint8_t meaning = (uint8_t)meanings[letter - letters];
    return add_escapable(how, out, 0, (symbol_range){meaning, meaning});
}

unsigned spelling_read(spelling how, partial *state, uint8_t byte, symbol_range out[MAX_SPELLING_RANGES]) {
    if (state->phase >= AFTER_BACKSLASH) return read_escape(how, state, byte, out);
    if (state->phase || (how >= SPELL_UTF8 && byte >= 0x80)) return read_utf8(state, byte, out);
    /* Python would refuse a raw line break, but templates write one and models follow them. */
    if (how >= SPELL_PYTHON && (byte == '\n' || byte == '\t')) return add_range(out, 0, (symbol_range){byte, byte});
    if (how >= SPELL_JSON && (byte < ' ' || byte == (how >= SPELL_PYTHON ? '\'' : '"'))) return 0;
    if (how < SPELL_JSON || byte != '\\') return add_range(out, 0, (symbol_range){byte, byte});
    state->phase = AFTER_BACKSLASH;
    return add_escapable(how, out, 0, ANY_CHARACTER);
}
