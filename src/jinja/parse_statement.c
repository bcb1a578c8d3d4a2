/* Parses a template's statements into a tree. */
#include "jinja/parser.h"

static node *parse_statements(parser *p);

static void take_closer(parser *p, lexeme_kind closer) {
    if (p->current.kind != closer) parser_expected(p, closer == LEX_PRINT_CLOSE ? "'}}'" : "'%}'");
    parser_advance(p);
}

/* From the end of a tag to the name in the tag that ends or divides its block. */
static node *parse_body(parser *p) {
    parser_take(p, ":");
    take_closer(p, LEX_BLOCK_CLOSE);
    return parse_statements(p);
}

static void check_target(parser *p, const node *n) {
    if (n->kind != NODE_NAME && n->kind != NODE_TUPLE) vm_fail(p->m, "only names can be assigned to");
    for (const node *item = n->items; item; item = item->next) check_target(p, item);
}

static node *parse_name_target(parser *p) {
    node *n = parse_primary(p);
    check_target(p, n);
    return n;
}

static node *parse_set_target(parser *p) {
    node *n = parse_name_target(p);
    if (n->kind != NODE_NAME || !parser_take(p, ".")) return n;
    n = parser_node(p, NODE_ATTRIBUTE, n);
    n->constant = parser_take_name(p);
    return n;
}

static void parse_if(parser *p, node *n) {
    for (;; n = n->otherwise) {
        n->condition = parse_tuple(p, parse_without_choice);
        n->body = parse_body(p);
        if (!parser_take(p, "elif")) break;
        n->otherwise = parser_node(p, NODE_IF, NULL);
    }
    if (parser_take(p, "else")) n->otherwise = parse_body(p);
    parser_require(p, "endif");
}

/* A body in which `break` does, or does not, have a loop to leave. */
static node *parse_body_with_loop(parser *p, bool in_loop) {
    bool outer = p->in_loop;
    p->in_loop = in_loop;
    node *body = parse_body(p);
    p->in_loop = outer;
    return body;
}

static void parse_for(parser *p, node *n) {
    n->left = parse_tuple(p, parse_name_target);
    parser_require(p, "in");
    n->right = parse_tuple(p, parse_without_choice);
    if (parser_take(p, "if")) n->condition = parse_expression(p);
    if (parser_take(p, "recursive")) n->flags = NODE_RECURSIVE;
    n->body = parse_body_with_loop(p, true);
    if (parser_take(p, "else")) n->otherwise = parse_body_with_loop(p, p->in_loop && !n->flags);
    parser_require(p, "endfor");
}

static void parse_capture(parser *p, node *n, const char *end) {
    while (parser_take(p, "|")) n->right = parse_filter(p, n->right);
    n->body = parse_body(p);
    parser_require(p, end);
}

static void parse_set(parser *p, node *n) {
    n->left = parse_tuple(p, parse_set_target);
    if (parser_take(p, "=")) {
        n->right = parse_tuple(p, parse_expression);
    } else {
        n->kind = NODE_CAPTURE;
        parse_capture(p, n, "endset");
    }
}

static void parse_filter_block(parser *p, node *n) {
    n->right = parse_filter(p, NULL);
    parse_capture(p, n, "endfilter");
}

static void parse_with(parser *p, node *n) {
    for (node **end = &n->items; p->current.kind != LEX_BLOCK_CLOSE;) {
        if (n->items) parser_require(p, ",");
        node *assignment = parser_node(p, NODE_SET, parse_tuple(p, parse_name_target));
        parser_require(p, "=");
        assignment->right = parse_expression(p);
        end = node_append(end, assignment);
    }
    n->body = parse_body(p);
    parser_require(p, "endwith");
}

/* transformers marks the assistant's text with this for training. Here it is only a scope. */
static void parse_generation(parser *p, node *n) {
    n->body = parse_body_with_loop(p, false);
    parser_require(p, "endgeneration");
}

/* After the '('. */
static void parse_parameters(parser *p, node *macro) {
    bool defaults = false;
    for (node **end = &macro->items; !parser_take(p, ")");) {
        if (macro->items) parser_require(p, ",");
        node *parameter = parser_node(p, NODE_KEYWORD, NULL);
        parameter->constant = parser_take_name(p);
        if (parser_take(p, "=")) parameter->right = parse_expression(p);
        if (defaults && !parameter->right) vm_fail(p->m, "a parameter without a default follows one with a default");
        defaults = parameter->right;
        end = node_append(end, parameter);
    }
}

static void parse_macro_body(parser *p, node *macro, const char *end) {
    unsigned outer = p->uses;
    p->uses = 0;
    macro->body = parse_body_with_loop(p, false);
    macro->flags = p->uses;
    p->uses |= outer;
    for (const node *parameter = macro->items; parameter; parameter = parameter->next) {
        span name = parameter->constant.string->text;
        if (span_is(name, "caller")) macro->flags &= ~(unsigned)NODE_USES_CALLER;
        if (span_is(name, "varargs")) macro->flags &= ~(unsigned)NODE_USES_VARARGS;
        if (span_is(name, "kwargs")) macro->flags &= ~(unsigned)NODE_USES_KWARGS;
    }
    parser_require(p, end);
}

static void parse_macro(parser *p, node *n) {
    n->constant = parser_take_name(p);
    parser_require(p, "(");
    parse_parameters(p, n);
    parse_macro_body(p, n, "endmacro");
}

static void parse_call_block(parser *p, node *n) {
    n->right = parser_node(p, NODE_MACRO, NULL);
    n->right->constant = str_view(p->m, NULL, span_of("caller"));
    if (parser_take(p, "(")) parse_parameters(p, n->right);
    n->left = parse_expression(p);
    if (n->left->kind != NODE_CALL) vm_fail(p->m, "a call block needs a call");
    parse_macro_body(p, n->right, "endcall");
}

static void parse_print(parser *p, node *n) {
    n->left = parse_expression(p);
}

static void parse_loop_control(parser *p, node *n) {
    if (!p->in_loop) vm_fail(p->m, "'%s' is outside a loop", n->kind == NODE_BREAK ? "break" : "continue");
}

static node *parse_tag(parser *p) {
    static const struct {
        const char *name;
        node_kind kind;
        void (*parse)(parser *p, node *n);
    } tags[] = {
        {"if", NODE_IF, parse_if},
        {"for", NODE_FOR, parse_for},
        {"set", NODE_SET, parse_set},
        {"macro", NODE_MACRO, parse_macro},
        {"call", NODE_CALL_BLOCK, parse_call_block},
        {"filter", NODE_CAPTURE, parse_filter_block},
        {"with", NODE_SCOPE, parse_with},
        {"generation", NODE_SCOPE, parse_generation},
        {"print", NODE_PRINT, parse_print},
        {"break", NODE_BREAK, parse_loop_control},
        {"continue", NODE_CONTINUE, parse_loop_control},
    };
    for (size_t i = 0; i < COUNT_OF(tags); i++) {
        if (!parser_take(p, tags[i].name)) continue;
        node *n = parser_node(p, tags[i].kind, NULL);
        tags[i].parse(p, n);
        take_closer(p, LEX_BLOCK_CLOSE);
        return n;
    }
    if (p->current.kind != LEX_NAME) parser_expected(p, "a tag's name");
    vm_fail(p->m, "unsupported tag '%.*s'", SPAN_ARGS(p->current.text));
}

static bool at_end_of_block(const parser *p) {
    return parser_at(p, "else") || parser_at(p, "elif") ||
           (p->current.kind == LEX_NAME && span_has_at(p->current.text, 0, span_of("end")));
}

static node *parse_statements(parser *p) {
    node *first = NULL, **end = &first;
    vm_enter(p->m);
    while (p->current.kind != LEX_END) {
        lexeme opener = p->current;
        parser_advance(p);
        if (opener.kind == LEX_BLOCK_OPEN) {
            if (at_end_of_block(p)) break;
            end = node_append(end, parse_tag(p));
        } else if (opener.kind == LEX_PRINT_OPEN) {
            end = node_append(end, parser_node(p, NODE_PRINT, parse_tuple(p, parse_expression)));
            take_closer(p, LEX_PRINT_CLOSE);
        } else if (opener.text.length) {
            node *text = parser_node(p, NODE_CONSTANT, NULL);
            text->constant = str_view(p->m, NULL, opener.text);
            end = node_append(end, parser_node(p, NODE_PRINT, text));
        }
    }
    vm_leave(p->m);
    return first;
}

node *syntax_parse(vm *m, span source) {
    parser p = {.m = m, .lexer = lexer_start(m, source)};
    p.ahead = lexer_next(&p.lexer);
    parser_advance(&p);
    node *statements = parse_statements(&p);
    if (p.current.kind != LEX_END) vm_fail(m, "'%.*s' has no block to end", SPAN_ARGS(p.current.text));
    return statements;
}
