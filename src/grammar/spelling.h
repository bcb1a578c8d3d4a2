/* How a text's symbols are written as bytes, read one byte at a time. */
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

/* The tight spellings are for keys and listed values. They never escape these characters, as no writer of JSON does,
 * which leaves one way to write most such texts, so that they can be forced. */
bool spelling_is_never_escaped(uint32_t character);

/* The part of a character that has been read. Zero is between characters. */
typedef struct {
    uint32_t phase, value;
} partial;

typedef struct {
    uint32_t first, last;
} symbol_range;

enum { MAX_SPELLING_RANGES = 8 };

/* Reads a byte, and lists the symbols that the character can still be: one when it is whole, none if the byte is wrong.
 * Returns the number of ranges. */
unsigned spelling_read(spelling how, partial *state, uint8_t byte, symbol_range out[MAX_SPELLING_RANGES]);

/* How many bytes are left of a UTF-8 character, if any continuation bytes would do; otherwise 0. */
unsigned spelling_free_bytes(partial state);
