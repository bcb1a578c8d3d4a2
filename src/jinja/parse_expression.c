/* Jinja's grammar of expressions, from the tightest binding to the loosest. */
#include <stdio.h>

#include "jinja/builtins.h"
#include "jinja/parser.h"

void parser_advance(parser *p) {
    p->current = p->ahead;
    p->ahead = lexer_next(&p->lexer);
    p->m->line = p->current.line;
}

void parser_expected(parser *p, const char *wanted) {
    if (p->current.kind == LEX_END) vm_fail(p->m, "expected %s before the end of the template", wanted);
    span found = p->current.text.length ? span_strip(p->m, p->current.text, SIDE_BOTH, NULL) : span_of("{");
    vm_fail(p->m, "expected %s, not '%.*s'", wanted, SPAN_ARGS(found));
}

static bool lexeme_is(const lexeme *l, const char *word) {
    return (l->kind == LEX_NAME || l->kind == LEX_SYMBOL) && span_is(l->text, word);
}

bool parser_at(const parser *p, const char *word) {
    return lexeme_is(&p->current, word);
}

bool parser_take(parser *p, const char *word) {
    if (!parser_at(p, word)) return false;
    parser_advance(p);
    return true;
}

void parser_require(parser *p, const char *word) {
    if (parser_take(p, word)) return;
    char quoted[32];
    snprintf(quoted, sizeof quoted, "'%s'", word);
    parser_expected(p, quoted);
}

value parser_take_name(parser *p) {
    if (p->current.kind != LEX_NAME) parser_expected(p, "a name");
    value name = str_view(p->m, NULL, p->current.text);
    parser_advance(p);
    return name;
}

node *parser_node(parser *p, node_kind kind, node *left) {
    node *n = vm_allocate(p->m, sizeof *n);
    n->kind = kind;
    n->line = p->current.line;
    n->left = left;
    return n;
}

static node *constant(parser *p, value v) {
    node *n = parser_node(p, NODE_CONSTANT, NULL);
    n->constant = v;
    return n;
}

node *parse_tuple(parser *p, node *(*parse_item)(parser *p)) {
    node *first = parse_item(p);
    if (!parser_at(p, ",")) return first;
    node *tuple = parser_node(p, NODE_TUPLE, NULL), **end = node_append(&tuple->items, first);
    while (parser_take(p, ",") && p->current.kind != LEX_PRINT_CLOSE && p->current.kind != LEX_BLOCK_CLOSE &&
           !parser_at(p, ")") && !parser_at(p, "]"))
        end = node_append(end, parse_item(p));
    return tuple;
}

/* Whether another item comes before `closer`. Takes the comma or the closer. */
static bool more_items(parser *p, bool first, const char *closer) {
    if (!first && !parser_take(p, ",")) {
        parser_require(p, closer);
        return false;
    }
    return !parser_take(p, closer);
}

static node *parse_collection(parser *p, node_kind kind, const char *closer) {
    node *n = parser_node(p, kind, NULL), **end = &n->items;
    for (bool first = true; more_items(p, first, closer); first = false) {
        end = node_append(end, parse_expression(p));
        if (kind != NODE_DICT) continue;
        parser_require(p, ":");
        end = node_append(end, parse_expression(p));
    }
    return n;
}

static node *parse_name(parser *p) {
    if (parser_take(p, "true") || parser_take(p, "True")) return constant(p, value_bool(true));
    if (parser_take(p, "false") || parser_take(p, "False")) return constant(p, value_bool(false));
    if (parser_take(p, "none") || parser_take(p, "None")) return constant(p, VALUE_NONE);
    if (parser_at(p, "caller")) p->uses |= NODE_USES_CALLER;
    if (parser_at(p, "varargs")) p->uses |= NODE_USES_VARARGS;
    if (parser_at(p, "kwargs")) p->uses |= NODE_USES_KWARGS;
    node *n = parser_node(p, NODE_NAME, NULL);
    n->constant = parser_take_name(p);
    return n;
}

static node *parse_literal(parser *p) {
    node *n = constant(p, p->current.constant);
    for (parser_advance(p); n->constant.kind == KIND_STRING && p->current.kind == LEX_STRING; parser_advance(p))
        str_append(p->m, n->constant.string, p->current.constant.string->text);
    return n;
}

node *parse_primary(parser *p) {
    if (p->current.kind == LEX_NAME) return parse_name(p);
    if (p->current.kind == LEX_STRING || p->current.kind == LEX_NUMBER) return parse_literal(p);
    if (parser_take(p, "[")) return parse_collection(p, NODE_LIST, "]");
    if (parser_take(p, "{")) return parse_collection(p, NODE_DICT, "}");
    if (!parser_take(p, "(")) parser_expected(p, "an expression");
    node *n = parser_at(p, ")") ? parser_node(p, NODE_TUPLE, NULL) : parse_tuple(p, parse_expression);
    parser_require(p, ")");
    return n;
}

static node *parse_argument(parser *p) {
    node *n;
    if (parser_take(p, "*")) {
        n = parser_node(p, NODE_SPREAD, NULL);
    } else if (parser_take(p, "**")) {
        n = parser_node(p, NODE_SPREAD_NAMED, NULL);
    } else if (p->current.kind == LEX_NAME && lexeme_is(&p->ahead, "=")) {
        n = parser_node(p, NODE_KEYWORD, NULL);
        n->constant = parser_take_name(p);
        parser_advance(p);
    } else {
        return parse_expression(p);
    }
    n->right = parse_expression(p);
    return n;
}

/* After the '('. */
static node *parse_arguments(parser *p, node *n) {
    bool named = false;
    node **end = &n->items;
    for (bool first = true; more_items(p, first, ")"); first = false) {
        node *argument = parse_argument(p);
        if (named && argument->kind < NODE_KEYWORD) vm_fail(p->m, "a positional argument follows a named one");
        named |= argument->kind >= NODE_KEYWORD;
        end = node_append(end, argument);
    }
    return n;
}

static node *parse_slice_bound(parser *p) {
    return parser_at(p, ":") || parser_at(p, "]") ? constant(p, VALUE_NONE) : parse_expression(p);
}

/* After the '['. */
static node *parse_subscript(parser *p, node *of) {
    node *n = parser_node(p, NODE_SUBSCRIPT, of);
    node *first = parser_at(p, ":") ? constant(p, VALUE_NONE) : parse_tuple(p, parse_expression);
    if (parser_take(p, ":")) {
        n->kind = NODE_SLICE;
        node **end = node_append(node_append(&n->items, first), parse_slice_bound(p));
        node_append(end, parser_take(p, ":") ? parse_slice_bound(p) : constant(p, VALUE_NONE));
    } else {
        n->right = first;
    }
    parser_require(p, "]");
    return n;
}

static node *parse_postfix(parser *p, node *n) {
    for (;;) {
        if (parser_take(p, "[")) {
            n = parse_subscript(p, n);
        } else if (parser_take(p, "(")) {
            n = parse_arguments(p, parser_node(p, NODE_CALL, n));
        } else if (!parser_take(p, ".")) {
            return n;
        } else if (p->current.kind == LEX_NUMBER) {
            n = parser_node(p, NODE_SUBSCRIPT, n);
            n->right = parse_literal(p);
        } else {
            n = parser_node(p, NODE_ATTRIBUTE, n);
            n->constant = parser_take_name(p);
        }
    }
}

node *parse_filter(parser *p, node *input) {
    node *n = parser_node(p, NODE_FILTER, input);
    n->constant = parser_take_name(p);
    n->builtin = builtin_filter(n->constant.string->text);
    return parser_take(p, "(") ? parse_arguments(p, n) : n;
}

static bool at_bare_test_argument(const parser *p) {
    if (p->current.kind == LEX_NAME) return !parser_at(p, "else") && !parser_at(p, "or") && !parser_at(p, "and");
    return p->current.kind == LEX_STRING || p->current.kind == LEX_NUMBER || parser_at(p, "[") || parser_at(p, "{");
}

/* After the 'is'. */
static node *parse_test(parser *p, node *input) {
    bool negated = parser_take(p, "not");
    node *n = parser_node(p, NODE_TEST, input);
    n->constant = parser_take_name(p);
    n->builtin = builtin_test(n->constant.string->text);
    if (parser_take(p, "("))
        parse_arguments(p, n);
    else if (at_bare_test_argument(p))
        n->items = parse_postfix(p, parse_primary(p));
    return negated ? parser_node(p, NODE_NOT, n) : n;
}

static node *parse_signed(parser *p) {
    vm_enter(p->m);
    node *n = parser_take(p, "-")   ? parser_node(p, NODE_NEGATE, parse_signed(p))
              : parser_take(p, "+") ? parser_node(p, NODE_PLUS, parse_signed(p))
                                    : parse_primary(p);
    n = parse_postfix(p, n);
    vm_leave(p->m);
    return n;
}

static node *parse_filtered(parser *p) {
    for (node *n = parse_signed(p);;) {
        if (parser_take(p, "|"))
            n = parse_filter(p, n);
        else if (parser_take(p, "is"))
            n = parse_test(p, n);
        else if (parser_take(p, "("))
            n = parse_arguments(p, parser_node(p, NODE_CALL, n));
        else
            return n;
    }
}

enum { BINDS_COMPARISON, BINDS_SUM, BINDS_JOIN, BINDS_PRODUCT, BINDS_POWER };

static const struct {
    const char *word;
    int binds;
} operators[] = {
    [OP_ADD] = {"+", BINDS_SUM},
    [OP_SUBTRACT] = {"-", BINDS_SUM},
    [OP_MULTIPLY] = {"*", BINDS_PRODUCT},
    [OP_DIVIDE] = {"/", BINDS_PRODUCT},
    [OP_FLOOR_DIVIDE] = {"//", BINDS_PRODUCT},
    [OP_MODULO] = {"%", BINDS_PRODUCT},
    [OP_POWER] = {"**", BINDS_POWER},
    [OP_JOIN] = {"~", BINDS_JOIN},
    [OP_EQUAL] = {"==", BINDS_COMPARISON},
    [OP_NOT_EQUAL] = {"!=", BINDS_COMPARISON},
    [OP_LESS] = {"<", BINDS_COMPARISON},
    [OP_LESS_EQUAL] = {"<=", BINDS_COMPARISON},
    [OP_GREATER] = {">", BINDS_COMPARISON},
    [OP_GREATER_EQUAL] = {">=", BINDS_COMPARISON},
    [OP_IN] = {"in", BINDS_COMPARISON},
    [OP_NOT_IN] = {"not", BINDS_COMPARISON},
};

/* Takes an operator that binds at least as tightly as `least`. */
static bool take_operator(parser *p, int least, operation *op) {
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (operators[i].binds < least || !parser_take(p, operators[i].word)) continue;
        *op = (operation)i;
        if (*op == OP_NOT_IN) parser_require(p, "in");
        return true;
    }
    return false;
}

/* All of these group from the left, ** too. */
static node *parse_arithmetic(parser *p, int least) {
    node *n = parse_filtered(p);
    for (operation op; take_operator(p, least, &op);) {
        n = parser_node(p, NODE_BINARY, n);
        n->op = op;
        n->right = parse_arithmetic(p, operators[op].binds + 1);
    }
    return n;
}

static node *parse_comparison(parser *p) {
    node *first = parse_arithmetic(p, BINDS_SUM), *operands = NULL, **end = &operands;
    for (operation op; take_operator(p, BINDS_COMPARISON, &op);) {
        node *operand = parser_node(p, NODE_OPERAND, NULL);
        operand->op = op;
        operand->right = parse_arithmetic(p, BINDS_SUM);
        end = node_append(end, operand);
    }
    if (!operands) return first;
    node *n = parser_node(p, NODE_COMPARE, first);
    n->items = operands;
    return n;
}

static node *parse_not(parser *p) {
    vm_enter(p->m);
    node *n = parser_take(p, "not") ? parser_node(p, NODE_NOT, parse_not(p)) : parse_comparison(p);
    vm_leave(p->m);
    return n;
}

static node *parse_logic(parser *p, node_kind kind) {
    node *n = kind == NODE_OR ? parse_logic(p, NODE_AND) : parse_not(p);
    while (parser_take(p, kind == NODE_OR ? "or" : "and")) {
        n = parser_node(p, kind, n);
        n->right = kind == NODE_OR ? parse_logic(p, NODE_AND) : parse_not(p);
    }
    return n;
}

node *parse_without_choice(parser *p) {
    return parse_logic(p, NODE_OR);
}

node *parse_expression(parser *p) {
    vm_enter(p->m);
    node *n = parse_without_choice(p);
    while (parser_take(p, "if")) {
        n = parser_node(p, NODE_CHOICE, n);
        n->condition = parse_without_choice(p);
        if (parser_take(p, "else")) n->right = parse_expression(p);
    }
    vm_leave(p->m);
    return n;
}
