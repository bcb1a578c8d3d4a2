#include "chat/reader.h"

#include <string.h>

chat_reader chat_reader_start(const reply_shape *shape) {
    bool has_reasoning = shape->thinking != THINKING_NEVER;
    return (chat_reader){.splitter = reasoning_start(has_reasoning, shape->thinking == THINKING_OPEN),
                         .calls = call_parser_start(shape->calls.form, shape->tools.callable),
                         .has_reasoning = has_reasoning};
}

static bool is_tag(const chat_reader *reader, const char *control) {
    if (!strcmp(control, REASONING_OPEN) || !strcmp(control, REASONING_CLOSE)) return reader->has_reasoning;
    return reader->calls.callable && (!strcmp(control, CALL_OPEN) || !strcmp(control, CALL_CLOSE));
}

bool chat_reader_read(chat_reader *r, pl_event *event, const char *control) {
    bool last = event->kind == PL_EVENT_DONE;
    buf_truncate(&r->reasoning, 0);
    buf_truncate(&r->content, 0);
    buf_truncate(&r->text, 0);
    call_parser_clear(&r->calls);
    reasoning_feed(&r->splitter, event->text.data, event->text.length, &r->reasoning, &r->content);
    if (control && is_tag(r, control))
        reasoning_feed(&r->splitter, control, strlen(control), &r->reasoning, &r->content);
    if (last) reasoning_finish(&r->splitter, &r->reasoning, &r->content);
    call_parser_feed(&r->calls, (pl_string){buf_text(&r->content), r->content.length}, last, &r->text);
    event->reasoning = (pl_string){buf_text(&r->reasoning), r->reasoning.length};
    event->text = (pl_string){buf_text(&r->text), r->text.length};
    event->calls = r->calls.deltas;
    event->call_count = r->calls.delta_count;
    return !r->reasoning.failed && !r->content.failed && !r->text.failed && !r->calls.failed;
}

void chat_reader_free(chat_reader *reader) {
    reasoning_free(&reader->splitter);
    call_parser_free(&reader->calls);
    buf_free(&reader->reasoning);
    buf_free(&reader->content);
    buf_free(&reader->text);
}
