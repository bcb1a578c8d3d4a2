#include "chat/shape.h"

#include "base/mem.h"

reasoning_splitter reply_splitter(const reply_shape *shape) {
    reasoning_splitter splitter = reasoning_start(shape->reasoning, shape->thinking);
    /* The whitespace that continued reasoning starts with is part of it. */
    if (shape->is_continued && splitter.state == REASONING_OPENED) splitter.state = REASONING_INSIDE;
    return splitter;
}

static void list(const char *const *markers, size_t count, buf *out) {
    for (size_t i = 0; i < count; i++)
        if (markers[i]) buf_printf(out, "%s\n", markers[i]);
}

void reply_list_markers(const reply_shape *shape, buf *out) {
    const reasoning_markers *r = &shape->reasoning;
    const char *of_reasoning[] = {r->open, r->close, r->answer_open, r->answer_close};
    list(of_reasoning, COUNT_OF(of_reasoning), out);
    if (!shape->tools.callable) return;
    const call_markers *c = &shape->format->calls;
    const parameter_markers *p = &shape->format->parameters;
    const char *of_calls[] = {
        c->open, c->lead,  c->named,      c->tail,  c->next,  c->close,   c->bare,
        p->open, p->named, p->named_text, p->close, p->after, p->between, shape->format->literals.raw_quote};
    list(of_calls, COUNT_OF(of_calls), out);
}
