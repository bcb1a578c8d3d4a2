/* Decodes the characters of a text part one byte at a time. A *spelling* says how they are written as bytes: as they
 * are, as UTF-8, or with the escapes of a JSON or Python string. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    SPELL_BYTES,  /* a symbol is a byte */
    SPELL_NUMBER, /* likewise, and only digits count towards the length */
    SPELL_UTF8,
    SPELL_JSON, /* as inside a string */
    SPELL_JSON_TIGHT,
    SPELL_PYTHON, /* as inside single quotes */
    SPELL_PYTHON_TIGHT,
} spelling;

/* The *tight* spellings are for keys and for values that a schema lists. They never escape these characters, and no
 * JSON writer does either. That leaves only one way to write most such texts, so their tokens can be forced. */
bool spelling_is_never_escaped(uint32_t character);

/* The part of a character that has been read so far. It is all zeros between characters. */
typedef struct {
    uint32_t phase, value;
} partial;

typedef struct {
    uint32_t first, last;
} symbol_range;

enum { MAX_SPELLING_RANGES = 8 };

/* Reads a byte, lists the ranges of symbols that the character can still become, and returns their number. A complete
 * character gives one symbol, and an invalid byte gives none. */
unsigned spelling_read(spelling how, partial *state, uint8_t byte, symbol_range out[MAX_SPELLING_RANGES]);

/* If any continuation bytes would complete a UTF-8 character, returns how many it still needs. Otherwise returns 0. */
unsigned spelling_free_bytes(partial state);
