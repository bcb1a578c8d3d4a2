/* What the parsers of expressions and of statements share. */
#pragma once

#include "jinja/lexer.h"
#include "jinja/syntax.h"

typedef struct {
    vm *m;
    lexer lexer;
    lexeme current, ahead;
    unsigned uses; /* NODE_USES_*, for the macro being read */
    bool in_loop;
} parser;

void parser_advance(parser *p);
_Noreturn void parser_expected(parser *p, const char *wanted);

/* `word` is a name or a symbol. */
bool parser_at(const parser *p, const char *word);
bool parser_take(parser *p, const char *word);
void parser_require(parser *p, const char *word);
value parser_take_name(parser *p);

node *parser_node(parser *p, node_kind kind, node *left);

/* Adds to a chain and returns its new end. */
static inline node **node_append(node **end, node *n) {
    *end = n;
    return &n->next;
}

node *parse_expression(parser *p);
node *parse_without_choice(parser *p);
node *parse_primary(parser *p);

/* One item, or several with commas as a tuple. */
node *parse_tuple(parser *p, node *(*parse_item)(parser *p));

/* After the '|'. */
node *parse_filter(parser *p, node *input);
