/* The syntax tree of a GBNF grammar. gbnf_parse.c builds it, and gbnf.c compiles it. */
#pragma once

#include "grammar/parts.h"

typedef enum {
    GBNF_LITERAL,
    GBNF_CLASS,
    GBNF_TOKEN,       /* one of some tokens */
    GBNF_OTHER_TOKEN, /* any token but those */
    GBNF_REFERENCE,
    GBNF_SEQUENCE,
    GBNF_CHOICE,
    GBNF_REPEAT,
} gbnf_kind;

typedef struct {
    gbnf_kind kind;
    uint32_t line;
    /* For a literal, this is a range of the tree's `text`. For other kinds it is a range of the tree's `lists`, which
     * holds either the child nodes or the first and last id of each range of tokens. */
    uint32_t first, count;
    uint32_t least, most; /* of a repeat */
    uint32_t rule;        /* that a reference names */
    term characters;      /* of a class */
} gbnf_node;

typedef struct {
    pl_string name; /* in the source */
    uint32_t line;  /* of its definition, or of its first use until it has one */
    uint32_t body;
    bool defined;
} gbnf_rule;

/* Start from {0}. */
typedef struct {
    gbnf_node *nodes;
    gbnf_rule *rules;
    uint32_t node_count, rule_count, root;
    size_t node_capacity, rule_capacity;
    words lists;
    buf text;
} gbnf_tree;

/* A node's depth within its rule is at most a small multiple of this, so a walk over one rule may be recursive. */
enum { GBNF_MAX_DEPTH = 200 };

/* Returns false if the builder has failed. Otherwise there is a root, and every rule is defined. Free the tree in
 * either case. */
bool gbnf_parse(grammar_builder *b, pl_string source, gbnf_tree *tree);
void gbnf_tree_free(gbnf_tree *tree);

#define GBNF_FAIL(b, line, format, ...) builder_fail(b, PL_ERR_INVALID, "grammar: line %u: " format, line, __VA_ARGS__)

/* The two arguments of "%.*s" for a name, cut to fit a message. */
#define GBNF_SHOW(name) (int)MIN((name).length, 80), (name).data
