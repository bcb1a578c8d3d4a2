#include "chat/constraint.h"

#include "chat/call_grammar.h"
#include "grammar/gbnf.h"
#include "grammar/parts.h"

typedef struct {
    grammar_builder *b;
    const reply_shape *shape;
    uint32_t budget;
    grammar_part calls; /* from the first name on; PART_NOTHING when no call may come */
} plan;

/* Calls, from their first marker to the end of the reply. */
static grammar_part whole_calls(const plan *p, bool starts_answer) {
    if (!p->shape->tools.callable) return PART_NOTHING;
    grammar_builder *b = p->b;
    const call_markers *markers = &p->shape->format->calls;
    grammar_part opening = GRAMMAR_SEQUENCE(b, grammar_marker(b, markers->open), grammar_marker(b, markers->lead));
    if (markers->bare && (starts_answer || markers->bare_anywhere))
        opening = GRAMMAR_CHOICE(b, opening, grammar_marker(b, markers->bare));
    return GRAMMAR_SEQUENCE(b, opening, p->calls, grammar_margin(b));
}

/* Builds the reasoning from just after its opening marker, followed by `answer`. Calls that end the reply may also end
 * the reasoning. The two are followed side by side, so the calls constrain nothing unless the model stops there. */
static grammar_part after_opening(const plan *p, grammar_part answer) {
    grammar_builder *b = p->b;
    const char *close = p->shape->reasoning.close;
    buf closing = {0};
    buf_putc(&closing, '\n');
    marker_write(&closing, close, 0);
    b->terms.out_of_memory |= closing.failed;
    grammar_part closed = GRAMMAR_SEQUENCE(b, grammar_thought(b, close, p->budget, buf_text(&closing)), answer);
    buf_free(&closing);
    if (!p->shape->tools.callable) return closed;
    return GRAMMAR_CHOICE(b, closed, GRAMMAR_SEQUENCE(b, grammar_text_without(b, close), whole_calls(p, false)));
}

/* Returns how many there are: at most two. */
static size_t list_call_triggers(const plan *p, grammar_part calls, grammar_trigger *out) {
    if (!p->shape->tools.offered) return 0;
    const call_markers *markers = &p->shape->format->calls;
    bool banned = calls == PART_NOTHING;
    out[0] = (grammar_trigger){markers->open, GRAMMAR_SEQUENCE(p->b, grammar_marker(p->b, markers->lead), calls),
                               .banned = banned};
    if (!markers->bare || (!markers->bare_anywhere && reply_has_spoken(p->shape))) return 1;
    out[1] = (grammar_trigger){markers->bare,
                               calls,
                               banned,
                               !markers->bare_anywhere,
                               p->shape->tools.offered,
                               markers->named,
                               p->shape->reasoning.answer_open};
    return 2;
}

static grammar_part after_calls(const plan *p) {
    if (!p->shape->tools.callable || !p->shape->format->calls.text_follows) return grammar_margin(p->b);
    grammar_trigger banned[2];
    return grammar_free_text(p->b, banned, list_call_triggers(p, PART_NOTHING, banned), true);
}

/* Words, which may open with reasoning and may turn into calls. */
static grammar_part free_reply(const plan *p) {
    const reply_shape *shape = p->shape;
    grammar_trigger triggers[3];
    size_t count = list_call_triggers(p, GRAMMAR_SEQUENCE(p->b, p->calls, after_calls(p)), triggers);
    grammar_part answer = grammar_free_text(p->b, triggers, count, true);
    if (!shape->reasoning.open || shape->thinking == THINKING_OVER) return answer;
    if (shape->thinking == THINKING_OPEN) return after_opening(p, answer);
    triggers[count] = (grammar_trigger){shape->reasoning.open, after_opening(p, answer), .at_start = true};
    return grammar_free_text(p->b, triggers, count + 1, true);
}

static grammar_part ruled_content(const plan *p, const content_rule *content) {
    grammar_builder *b = p->b;
    if (content->gbnf.length) return grammar_gbnf(b, content->gbnf);
    if (content->regex.length) return grammar_regex(b, content->regex);
    grammar_part value = grammar_json(b, &(grammar_schema){.schema = content->schema, .path = "json_schema"});
    return GRAMMAR_SEQUENCE(b, grammar_margin(b), value, grammar_margin(b));
}

/* Calls, or `ruled`. `markers` are those that may stand around the answer. */
static grammar_part fixed_answer(const plan *p, grammar_part ruled, const reasoning_markers *markers) {
    grammar_builder *b = p->b;
    grammar_part opening = p->shape->thinking == THINKING_OVER ? PART_EMPTY : grammar_marker(b, markers->answer_open);
    grammar_part closing = grammar_marker(b, markers->answer_close), calls = PART_NOTHING;
    bool has_spoken = reply_has_spoken(p->shape);
    if (!has_spoken || !p->shape->content_is_fixed)
        calls = GRAMMAR_SEQUENCE(b, grammar_optional(b, GRAMMAR_SEQUENCE(b, opening, closing)), grammar_margin(b),
                                 whole_calls(p, !has_spoken));
    if (!markers->answer_open) return GRAMMAR_CHOICE(b, calls, ruled);
    grammar_part framed = GRAMMAR_SEQUENCE(b, opening, ruled, grammar_optional(b, closing));
    return GRAMMAR_CHOICE(b, calls, framed, ruled);
}

/* Calls or content that follows a rule, perhaps after reasoning. */
static grammar_part fixed_reply(const plan *p, const content_rule *content) {
    grammar_builder *b = p->b;
    const reasoning_markers *markers = &p->shape->reasoning;
    thinking_state thinking = p->shape->thinking;
    grammar_part ruled = p->shape->tools.use == TOOLS_REQUIRED ? PART_NOTHING : ruled_content(p, content);
    grammar_part at_once = fixed_answer(p, ruled, markers->only_after_reasoning ? &(reasoning_markers){0} : markers);
    if (!markers->open || (thinking != THINKING_OPEN && (thinking != THINKING_POSSIBLE || !p->budget))) return at_once;
    /* JSON and calls have a margin of their own. */
    grammar_part margin =
        content->gbnf.length || content->regex.length || markers->answer_open ? grammar_margin(b) : PART_EMPTY;
    grammar_part answer = GRAMMAR_SEQUENCE(b, margin, fixed_answer(p, ruled, markers));
    if (markers->answer_open && p->budget == PL_NO_LIMIT) {
        grammar_part more =
            GRAMMAR_SEQUENCE(b, grammar_marker(b, markers->open), grammar_thought(b, markers->close, PL_NO_LIMIT, ""));
        answer = GRAMMAR_SEQUENCE(b, grammar_repeat(b, more), answer);
    }
    grammar_part reasoned = after_opening(p, answer);
    if (thinking == THINKING_OPEN) return reasoned;
    return GRAMMAR_CHOICE(b, GRAMMAR_SEQUENCE(b, grammar_margin(b), grammar_marker(b, markers->open), reasoned),
                          at_once);
}

pl_status chat_constraint_compile(const reply_shape *shape, const content_rule *content, uint32_t reasoning_budget,
                                  grammar_vocab *vocab, grammar **out, pl_error *error) {
    *out = NULL;
    uint32_t budget = shape->thinking_off ? 0 : reasoning_budget;
    bool may_think =
        shape->reasoning.open && (shape->thinking == THINKING_POSSIBLE || shape->thinking == THINKING_OPEN);
    bool has_rule = content->schema || content->gbnf.length || content->regex.length;
    if (!has_rule && !shape->tools.offered && !(may_think && budget != PL_NO_LIMIT)) return PL_OK;

    plan p = {.b = grammar_builder_create(vocab), .shape = shape, .budget = budget, .calls = PART_NOTHING};
    if (!p.b) return error_no_memory(error);
    if (shape->tools.callable) {
        p.calls = call_grammar_from_name(p.b, shape);
        grammar_add_check(p.b, shape->tools.callable,
                          GRAMMAR_SEQUENCE(p.b, grammar_margin(p.b), whole_calls(&p, true)));
    }
    grammar_part root = has_rule || shape->tools.use == TOOLS_REQUIRED ? fixed_reply(&p, content) : free_reply(&p);
    pl_status status = grammar_compile(p.b, root, out, error);
    grammar_builder_destroy(p.b);
    return status;
}
