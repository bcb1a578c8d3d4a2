#include "support/marked.h"

#include "support/test.h"

void assert_marked(const char *text, size_t length, const text_range *ranges, size_t count, const char *wanted) {
    buf marked = {0};
    size_t at = 0;
    for (size_t i = 0; i < count; at = ranges[i++].end)
        buf_printf(&marked, "%.*s«%.*s»", (int)(ranges[i].start - at), text + at,
                   (int)(ranges[i].end - ranges[i].start), text + ranges[i].start);
    buf_append(&marked, text + at, length - at);
    assert_string_equal(buf_text(&marked), wanted);
    buf_free(&marked);
}
