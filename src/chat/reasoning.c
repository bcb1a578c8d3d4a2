#include "chat/reasoning.h"

#include <string.h>

#include "base/mem.h"

enum { OPEN_LENGTH = sizeof REASONING_OPEN - 1, CLOSE_LENGTH = sizeof REASONING_CLOSE - 1 };

static bool is_space(char c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static size_t leading_space(const buf *b) {
    size_t count = 0;
    while (count < b->length && is_space(b->data[count])) count++;
    return count;
}

static size_t before_space(const buf *b, size_t end) {
    while (end && is_space(b->data[end - 1])) end--;
    return end;
}

static void hand_over(buf *held, size_t length, buf *out) {
    if (length) buf_append(out, held->data, length);
    buf_drop_front(held, length);
}

static void look_for_opening(reasoning_splitter *s) {
    size_t space = leading_space(&s->held), seen = MIN(s->held.length - space, (size_t)OPEN_LENGTH);
    if (memcmp(buf_text(&s->held) + space, REASONING_OPEN, seen) != 0) {
        s->state = REASONING_CONTENT;
    } else if (seen == OPEN_LENGTH) {
        buf_drop_front(&s->held, space + seen);
        s->state = REASONING_OPENED;
    }
}

static void skip_space(reasoning_splitter *s, reasoning_state next) {
    buf_drop_front(&s->held, leading_space(&s->held));
    if (s->held.length) s->state = next;
}

static void look_for_closing(reasoning_splitter *s, buf *reasoning) {
    size_t tag = 0;
    while (tag < s->held.length &&
           memcmp(s->held.data + tag, REASONING_CLOSE, MIN(s->held.length - tag, (size_t)CLOSE_LENGTH)) != 0)
        tag++;
    bool whole = s->held.length - tag >= CLOSE_LENGTH;
    size_t certain = before_space(&s->held, tag);
    hand_over(&s->held, certain, reasoning);
    if (!whole) return;
    buf_drop_front(&s->held, tag - certain + CLOSE_LENGTH);
    s->state = REASONING_CLOSED;
}

reasoning_splitter reasoning_start(bool enabled, bool open) {
    return (reasoning_splitter){.state = !enabled ? REASONING_CONTENT : open ? REASONING_OPENED : REASONING_UNDECIDED};
}

void reasoning_feed(reasoning_splitter *splitter, const char *text, size_t length, buf *reasoning, buf *content) {
    buf_append(&splitter->held, text, length);
    if (splitter->held.failed) reasoning->failed = content->failed = true;
    if (splitter->state == REASONING_UNDECIDED) look_for_opening(splitter);
    if (splitter->state == REASONING_OPENED) skip_space(splitter, REASONING_INSIDE);
    if (splitter->state == REASONING_INSIDE) look_for_closing(splitter, reasoning);
    if (splitter->state == REASONING_CLOSED) skip_space(splitter, REASONING_CONTENT);
    if (splitter->state == REASONING_CONTENT) hand_over(&splitter->held, splitter->held.length, content);
}

void reasoning_finish(reasoning_splitter *splitter, buf *reasoning, buf *content) {
    hand_over(&splitter->held, splitter->held.length, splitter->state == REASONING_INSIDE ? reasoning : content);
}

void reasoning_free(reasoning_splitter *splitter) {
    buf_free(&splitter->held);
}
