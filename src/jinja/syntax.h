/* The tree that a template compiles to. Lists of nodes are chained by `next`. */
#pragma once

#include "jinja/operators.h"

typedef enum {
    /* Expressions. */
    NODE_CONSTANT,  /* constant */
    NODE_NAME,      /* constant is the name, here and wherever else there is one */
    NODE_LIST,      /* items */
    NODE_TUPLE,     /* items */
    NODE_DICT,      /* items: keys and values in turn */
    NODE_ATTRIBUTE, /* left.name */
    NODE_SUBSCRIPT, /* left[right] */
    NODE_SLICE,     /* left[items: start, stop and step] */
    NODE_CALL,      /* left(items) */
    NODE_FILTER,    /* left | name(items); without left it takes a block's text */
    NODE_TEST,      /* left is name(items) */
    NODE_NOT,       /* not left */
    NODE_NEGATE,    /* -left */
    NODE_PLUS,      /* +left */
    NODE_BINARY,    /* left op right */
    NODE_COMPARE,   /* left, then items: each an op and its right */
    NODE_AND,       /* left and right */
    NODE_OR,        /* left or right */
    NODE_CHOICE,    /* left if condition else right */

    /* Parts of other nodes. */
    NODE_OPERAND,      /* op right */
    NODE_KEYWORD,      /* name = right: an argument, or a parameter whose default may be NULL */
    NODE_SPREAD,       /* *right */
    NODE_SPREAD_NAMED, /* **right */

    /* Statements. */
    NODE_PRINT,      /* left */
    NODE_IF,         /* condition, body, otherwise */
    NODE_FOR,        /* for left in right if condition: body, otherwise */
    NODE_SET,        /* left = right */
    NODE_CAPTURE,    /* body's text, through the filters in right, is assigned to left or else printed */
    NODE_SCOPE,      /* body, in a scope that holds the NODE_SETs in items */
    NODE_MACRO,      /* name(items): body */
    NODE_CALL_BLOCK, /* the call in left, with the macro in right as its caller */
    NODE_BREAK,
    NODE_CONTINUE,
} node_kind;

enum {
    NODE_RECURSIVE = 1, /* a loop */
    /* A macro takes these only if its body names them. */
    NODE_USES_CALLER = 2,
    NODE_USES_VARARGS = 4,
    NODE_USES_KWARGS = 8,
};

typedef struct node {
    object head;
    node_kind kind;
    operation op;
    unsigned line, flags;
    value constant;
    const struct builtin *builtin; /* the filter or test; NULL if it is unknown */
    struct node *left, *right, *condition, *items, *body, *otherwise, *next;
} node;

/* The template's statements. They live as long as the vm. */
node *syntax_parse(vm *m, span source);
