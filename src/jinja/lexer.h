/* Cuts a template's source into tokens, one at a time, with Jinja's trim_blocks and lstrip_blocks on. */
#pragma once

#include "jinja/value.h"

typedef enum {
    LEX_END,
    LEX_TEXT,
    LEX_PRINT_OPEN,
    LEX_PRINT_CLOSE,
    LEX_BLOCK_OPEN,
    LEX_BLOCK_CLOSE,
    LEX_NAME,
    LEX_SYMBOL,
    LEX_STRING,
    LEX_NUMBER,
} lexeme_kind;

typedef struct {
    lexeme_kind kind;
    unsigned line;
    span text;      /* in the vm's copy of the source */
    value constant; /* of a string or a number */
} lexeme;

typedef struct {
    vm *m;
    span source;
    size_t at, counted; /* `line` is that of the byte at `counted` */
    unsigned line;
    lexeme_kind closer; /* what ends the tag that is open; LEX_END outside tags */
    size_t brackets;
} lexer;

lexer lexer_start(vm *m, span source);
lexeme lexer_next(lexer *l);
