/* Parses the text of a GBNF grammar into a tree. After a failure every loop ends, and return values mean nothing. */
#include <ctype.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "base/mem.h"
#include "base/text.h"
#include "base/utf8.h"
#include "grammar/gbnf_tree.h"

enum { FUEL_A_NODE = 24, END_OF_SOURCE = -1, MAX_COUNT = 1000000000 };

typedef struct {
    grammar_builder *b;
    gbnf_tree *tree;
    const char *at, *end;
    uint32_t line;
    uint32_t depth, deepest; /* parentheses that are open; the most parentheses and repeats around a node so far */
    interner names;          /* a rule's number is the id of its name */
    words pending;           /* the lists that are being read, innermost last */
} parser;

static bool is_going(parser *p) {
    p->b->terms.out_of_memory |= p->names.failed || p->pending.failed || p->tree->lists.failed || p->tree->text.failed;
    return builder_ok(p->b);
}

static void fail(parser *p, const char *cause) {
    if (is_going(p)) GBNF_FAIL(p->b, p->line, "%s", cause);
}

/* ---- Characters ---- */

static int peek(const parser *p, size_t ahead) {
    return ahead < (size_t)(p->end - p->at) ? (uint8_t)p->at[ahead] : END_OF_SOURCE;
}

static bool at_line_end(const parser *p) {
    return peek(p, 0) == '\n' || peek(p, 0) == '\r' || peek(p, 0) == END_OF_SOURCE;
}

/* Moves past one character, which must be there. */
static uint32_t advance(parser *p) {
    uint32_t code;
    p->line += peek(p, 0) == '\n' || (peek(p, 0) == '\r' && peek(p, 1) != '\n');
    int width = utf8_decode(p->at, (size_t)(p->end - p->at), &code);
    if (width <= 0) fail(p, "the text is not UTF-8");
    p->at += MAX(width, 1);
    return width > 0 ? code : 0;
}

static bool take(parser *p, const char *text) {
    if (!text_starts_with((pl_string){p->at, (size_t)(p->end - p->at)}, text_from(text))) return false;
    p->at += strlen(text);
    return true;
}

static void fail_expecting(parser *p, const char *wanted) {
    size_t length = 0;
    while (length < 24 && peek(p, length) >= ' ') length++;
    length = utf8_valid_prefix(p->at, length);
    if (!is_going(p)) return;
    if (peek(p, 0) == 0xC2 && peek(p, 1) == 0xA0) /* it would look like a space in the message */
        GBNF_FAIL(p->b, p->line, "expected %s at a no-break space (U+00A0)", wanted);
    else if (length)
        GBNF_FAIL(p->b, p->line, "expected %s at '%.*s'", wanted, (int)length, p->at);
    else if (at_line_end(p))
        GBNF_FAIL(p->b, p->line, "expected %s before the end of the line", wanted);
    else
        GBNF_FAIL(p->b, p->line, "expected %s at the byte 0x%02X", wanted, (unsigned)peek(p, 0));
}

static void expect(parser *p, const char *text, const char *wanted) {
    if (!take(p, text)) fail_expecting(p, wanted);
}

/* Outside parentheses a line break ends the rule, so it is skipped only where `across_lines` says so. */
static void skip_space(parser *p, bool across_lines) {
    for (bool in_comment = false; p->at < p->end; advance(p)) {
        in_comment = !at_line_end(p) && (in_comment || *p->at == '#');
        if (at_line_end(p) ? !across_lines && !p->depth : !in_comment && *p->at != ' ' && *p->at != '\t') return;
    }
}

static bool at_digit(const parser *p) {
    return text_digit_value(peek(p, 0)) < 10;
}

static uint32_t read_number(parser *p) {
    uint64_t number = 0;
    if (!at_digit(p)) fail_expecting(p, "a number");
    while (at_digit(p) && number <= MAX_COUNT) number = number * 10 + text_digit_value(*p->at++);
    if (number > MAX_COUNT) fail(p, "a number is over 1000000000");
    return (uint32_t)number;
}

static uint32_t read_escape(parser *p) {
    static const char letters[] = "trn\\\"[]-", meanings[] = "\t\r\n\\\"[]-";
    const char *letter = peek(p, 0) > 0 ? strchr(letters, *p->at) : NULL;
    if (letter) {
        p->at++;
        return (uint8_t)meanings[letter - letters];
    }
    uint32_t code = 0, digits = take(p, "x") ? 2 : take(p, "u") ? 4 : take(p, "U") ? 8 : 0;
    if (!digits) fail_expecting(p, "one of t r n x u U \\ \" [ ] - after the backslash");
    for (; digits && text_digit_value(peek(p, 0)) < 16; digits--) code = code << 4 | text_digit_value(*p->at++);
    if (digits) fail_expecting(p, "a hexadecimal digit");
    if (code > LAST_CHARACTER) fail(p, "an escape is past the last character, \\U0010FFFF");
    return MIN(code, LAST_CHARACTER);
}

/* In a literal or a class that began on line `opened`. */
static uint32_t read_character(parser *p, uint32_t opened, const char *within) {
    if (p->at < p->end) return take(p, "\\") ? read_escape(p) : advance(p);
    if (is_going(p)) GBNF_FAIL(p->b, opened, "a %s is never closed", within);
    return 0;
}

/* ---- Nodes ---- */

static uint32_t add_node(parser *p, gbnf_node node) {
    gbnf_tree *t = p->tree;
    term_burn(&p->b->terms, FUEL_A_NODE);
    if (!mem_reserve(&t->nodes, &t->node_capacity, t->node_count + 1, sizeof node)) p->b->terms.out_of_memory = true;
    if (!is_going(p)) return 0;
    node.line = p->line;
    t->nodes[t->node_count] = node;
    return t->node_count++;
}

/* Adds a node whose children are the pending ones from `base` on. A sequence or a choice of one child is just that
 * child. */
static uint32_t add_list(parser *p, gbnf_node node, size_t base) {
    node.first = (uint32_t)p->tree->lists.count;
    node.count = (uint32_t)(p->pending.count - base);
    p->pending.count = base;
    if (node.count == 1 && node.kind != GBNF_REPEAT) return p->pending.at[base];
    if (node.count) words_append(&p->tree->lists, p->pending.at + base, node.count);
    return add_node(p, node);
}

static uint32_t read_literal(parser *p) {
    buf *text = &p->tree->text;
    uint32_t first = (uint32_t)text->length, opened = p->line;
    while (is_going(p) && !take(p, "\"")) {
        uint8_t bytes[4];
        uint32_t code = read_character(p, opened, "string");
        if (code >= 0xD800 && code <= 0xDFFF)
            fail(p, "a string holds a surrogate; write the character with \\U and eight digits");
        else
            buf_append(text, bytes, (size_t)utf8proc_encode_char((int32_t)code, bytes));
    }
    return add_node(p, (gbnf_node){GBNF_LITERAL, .first = first, .count = (uint32_t)text->length - first});
}

static int by_first_word(const void *a, const void *b) {
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

/* `bounds` holds each range's first character and the one past its last. They are sorted and joined in place. */
static term join_ranges(term_pool *pool, uint32_t *bounds, size_t count) {
    qsort(bounds, count / 2, 2 * sizeof *bounds, by_first_word);
    size_t kept = 2;
    for (size_t i = 2; i < count; i += 2) {
        if (bounds[i] <= bounds[kept - 1]) {
            bounds[kept - 1] = MAX(bounds[kept - 1], bounds[i + 1]);
        } else {
            bounds[kept++] = bounds[i];
            bounds[kept++] = bounds[i + 1];
        }
    }
    return term_set(pool, bounds, kept);
}

static uint32_t read_class(parser *p) {
    term_pool *pool = &p->b->terms;
    size_t base = p->pending.count;
    uint32_t opened = p->line;
    bool negated = take(p, "^");
    while (is_going(p) && !take(p, "]")) {
        uint32_t first = read_character(p, opened, "character class"), last = first;
        if (peek(p, 1) != ']' && take(p, "-")) last = read_character(p, opened, "character class");
        if (last < first) fail(p, "a range of characters runs backwards");
        words_append(&p->pending, (uint32_t[]){first, last + 1}, 2);
        term_burn(pool, 2);
    }
    if (p->pending.count == base) fail(p, "a character class is empty");
    if (!is_going(p)) return 0;
    term listed = join_ranges(pool, p->pending.at + base, p->pending.count - base);
    p->pending.count = base;
    if (negated) listed = term_without(pool, term_range(pool, 0, LAST_CHARACTER), listed);
    return add_node(p, (gbnf_node){GBNF_CLASS, .characters = listed});
}

static void read_token_ids(parser *p) {
    uint32_t size = p->b->vocab->size;
    do {
        uint32_t first = read_number(p), last = take(p, "-") ? read_number(p) : first;
        if (last < first) fail(p, "a range of tokens runs backwards");
        if (last >= size && is_going(p))
            GBNF_FAIL(p->b, p->line, "there is no token %u: the model's ids run from 0 to %u", last, size - 1);
        words_append(&p->pending, (uint32_t[]){first, last}, 2);
    } while (is_going(p) && take(p, ","));
    expect(p, "]>", "']>'");
}

static void read_token_name(parser *p) {
    pl_string name = {p->at, 0};
    if (peek(p, 0) != '<') fail_expecting(p, "a token in angle brackets");
    while (!at_line_end(p) && *p->at != '>') advance(p);
    expect(p, ">", "'>'");
    if (!is_going(p)) return;
    name.length = (size_t)(p->at - name.data);
    uint32_t token = (uint32_t)tokenizer_find(p->b->vocab->tokenizer, name.data, name.length);
    if (token >= p->b->vocab->size)
        GBNF_FAIL(p->b, p->line, "%.*s is not one token of this model; put it in quotes to match its text",
                  (int)utf8_valid_prefix(name.data, MIN(name.length, 80)), name.data);
    words_append(&p->pending, (uint32_t[]){token, token}, 2);
}

static uint32_t read_token(parser *p) {
    size_t base = p->pending.count;
    gbnf_kind kind = take(p, "!") ? GBNF_OTHER_TOKEN : GBNF_TOKEN;
    if (take(p, "<["))
        read_token_ids(p);
    else
        read_token_name(p);
    return add_list(p, (gbnf_node){.kind = kind}, base);
}

static bool at_name(const parser *p) {
    int c = peek(p, 0);
    return c == '-' || c == '_' || (c > 0 && c < 0x80 && isalnum(c));
}

/* Returns the number of the rule. */
static uint32_t read_name(parser *p) {
    gbnf_tree *t = p->tree;
    size_t base = p->pending.count;
    pl_string name = {p->at, 0};
    for (; at_name(p); name.length++) words_push(&p->pending, (uint8_t)*p->at++);
    if (!name.length) fail_expecting(p, "the name of a rule");
    if (!mem_reserve(&t->rules, &t->rule_capacity, t->rule_count + 1, sizeof *t->rules))
        p->b->terms.out_of_memory = true;
    uint32_t rule = is_going(p) ? intern(&p->names, p->pending.at + base, name.length) : 0;
    p->pending.count = base;
    if (is_going(p) && rule == t->rule_count) t->rules[t->rule_count++] = (gbnf_rule){.name = name, .line = p->line};
    return rule;
}

/* ---- Rules ---- */

static void deepen(parser *p, uint32_t depth) {
    p->deepest = MAX(p->deepest, depth);
    if (depth > GBNF_MAX_DEPTH && is_going(p))
        GBNF_FAIL(p->b, p->line, "parentheses and repeats nest more than %d deep", GBNF_MAX_DEPTH);
}

static uint32_t read_choice(parser *p);

static uint32_t read_group(parser *p) {
    uint32_t opened = p->line;
    deepen(p, ++p->depth);
    uint32_t inside = is_going(p) ? read_choice(p) : 0;
    p->depth--;
    if (p->at == p->end && is_going(p)) GBNF_FAIL(p->b, opened, "%s", "a parenthesis is never closed");
    expect(p, ")", "')'");
    return inside;
}

/* False if no item starts here. */
static bool read_item(parser *p, uint32_t *item) {
    if (take(p, "\""))
        *item = read_literal(p);
    else if (take(p, "["))
        *item = read_class(p);
    else if (take(p, "."))
        *item = add_node(p, (gbnf_node){GBNF_CLASS, .characters = term_range(&p->b->terms, 0, LAST_CHARACTER)});
    else if (take(p, "("))
        *item = read_group(p);
    else if (peek(p, 0) == '<' || peek(p, 0) == '!')
        *item = read_token(p);
    else if (at_name(p))
        *item = add_node(p, (gbnf_node){GBNF_REFERENCE, .rule = read_name(p)});
    else
        return false;
    return true;
}

/* False if no repeat starts here. */
static bool read_bounds(parser *p, gbnf_node *repeat) {
    *repeat = (gbnf_node){GBNF_REPEAT, .least = peek(p, 0) == '+', .most = peek(p, 0) == '?' ? 1 : UNBOUNDED};
    if (!take(p, "{")) return take(p, "*") || take(p, "+") || take(p, "?");
    skip_space(p, false);
    repeat->least = repeat->most = read_number(p);
    skip_space(p, false);
    if (take(p, ",")) {
        skip_space(p, false);
        repeat->most = at_digit(p) ? read_number(p) : UNBOUNDED;
        skip_space(p, false);
    }
    expect(p, "}", "'}'");
    if (repeat->most < repeat->least) fail(p, "a repeat's bounds run backwards");
    return true;
}

static uint32_t read_sequence(parser *p) {
    size_t base = p->pending.count;
    uint32_t deepest = p->deepest, item;
    skip_space(p, true);
    for (p->deepest = p->depth; is_going(p) && read_item(p, &item); p->deepest = p->depth) {
        gbnf_node repeat;
        for (skip_space(p, false); is_going(p) && read_bounds(p, &repeat); skip_space(p, false)) {
            deepen(p, p->deepest + 1);
            size_t own = p->pending.count;
            words_push(&p->pending, item);
            item = add_list(p, repeat, own);
        }
        words_push(&p->pending, item);
        deepest = MAX(deepest, p->deepest);
    }
    p->deepest = deepest;
    return add_list(p, (gbnf_node){.kind = GBNF_SEQUENCE}, base);
}

static uint32_t read_choice(parser *p) {
    size_t base = p->pending.count;
    do words_push(&p->pending, read_sequence(p));
    while (is_going(p) && take(p, "|"));
    return add_list(p, (gbnf_node){.kind = GBNF_CHOICE}, base);
}

/* As in llama.cpp, a later definition replaces an earlier one: generated grammars often repeat a rule. */
static void read_rule(parser *p) {
    if (peek(p, 0) == '|') fail(p, "a line starts with '|'; put it at the end of the line before, or add parentheses");
    uint32_t rule = read_name(p), line = p->line;
    skip_space(p, false);
    expect(p, "::=", "'::='");
    uint32_t body = read_choice(p);
    if (!at_line_end(p)) fail_expecting(p, "a string, a class, a name or the end of the rule");
    if (is_going(p)) p->tree->rules[rule] = (gbnf_rule){p->tree->rules[rule].name, line, body, .defined = true};
}

static void check_rules(grammar_builder *b, gbnf_tree *t) {
    t->root = t->rule_count;
    for (uint32_t i = 0; i < t->rule_count; i++) {
        const gbnf_rule *rule = &t->rules[i];
        if (!rule->defined) GBNF_FAIL(b, rule->line, "the rule '%.*s' is not defined", GBNF_SHOW(rule->name));
        if (text_is(rule->name, "root")) t->root = i;
    }
    if (t->root == t->rule_count) builder_fail(b, PL_ERR_INVALID, "grammar: there is no rule named 'root'");
}

bool gbnf_parse(grammar_builder *b, pl_string source, gbnf_tree *tree) {
    parser p = {b, tree, source.data, source.data + source.length, .line = 1};
    if (!term_burn(&b->terms, source.length)) return false;
    take(&p, "\xEF\xBB\xBF"); /* a byte-order mark */
    for (skip_space(&p, true); p.at < p.end && is_going(&p); skip_space(&p, true)) read_rule(&p);
    if (is_going(&p)) check_rules(b, tree);
    interner_free(&p.names);
    words_free(&p.pending);
    return builder_ok(b);
}

void gbnf_tree_free(gbnf_tree *tree) {
    mem_free(tree->nodes);
    mem_free(tree->rules);
    words_free(&tree->lists);
    buf_free(&tree->text);
}
