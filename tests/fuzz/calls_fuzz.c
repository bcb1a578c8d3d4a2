/* The input is a byte that picks the format, one that picks the state of reasoning, and then a reply. However the reply
 * is cut into events, it must be read the same. */
#include <string.h>

#include "chat/reader.h"
#include "support.h"

static const char tools_text[] =
    "{\"f\": {\"name\": \"f\", \"parameters\": {\"properties\": {\"a\": {\"type\": \"string\"},"
    "\"n\": {\"type\": \"integer\"}, \"u\": {\"anyOf\": [{\"type\": \"string\"}, {\"type\": \"null\"}]},"
    "\"r\": {\"$ref\": \"#/properties/n\"}}}}, \"fg\": {\"name\": \"fg\"}}";

enum { REASONING, TEXT, CALLS, PARTS };

static void read_in_pieces(const reply_shape *shape, const buf *text, size_t longest, buf parts[PARTS]) {
    reasoning_splitter splitter = reply_splitter(shape);
    chat_reader reader = chat_reader_start(shape, NULL);
    const pl_stats cut_short = {.finish = PL_FINISH_LENGTH};
    uint64_t random = text->length;
    for (size_t at = 0, end; at <= text->length; at = end + (at == end)) {
        end = at + 1 + fuzz_random_below(&random, longest);
        end = MIN(end, text->length);
        while ((buf_text(text)[end] & 0xC0) == 0x80) end++;
        buf reasoning = {0}, content = {0};
        reasoning_feed(&splitter, (pl_string){buf_text(text) + at, end - at}, at == end, &reasoning, &content);
        pl_event event = {.kind = at == end ? PL_EVENT_DONE : PL_EVENT_TOKEN,
                          .text = buf_string(&content),
                          .reasoning = buf_string(&reasoning),
                          .stats = &cut_short};
        REQUIRE(chat_reader_read(&reader, &event, false));
        buf_free(&reasoning);
        buf_free(&content);
        buf_append(&parts[REASONING], event.reasoning.data, event.reasoning.length);
        buf_append(&parts[TEXT], event.text.data, event.text.length);
        for (const pl_call_delta *call = event.calls; event.call_count; call++, event.call_count--) {
            if (call->name) buf_printf(&parts[CALLS], "\n%u %s ", call->index, call->name);
            buf_append(&parts[CALLS], call->arguments.data, call->arguments.length);
        }
    }
    reasoning_free(&splitter);
    chat_reader_free(&reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static json_t *tools;
    if (!tools) tools = fuzz_parse(tools_text, strlen(tools_text));
    REQUIRE(tools);
    if (size < 2 || !format_at(data[0])) return 0;
    reply_shape shape = {format_at(data[0]), format_at(data[0])->reasoning, data[1] % 4, .tools.callable = tools};
    if (!shape.reasoning.open) shape.reasoning = (reasoning_markers){.open = THINK_OPEN, .close = THINK_CLOSE};
    buf text = {0}, whole[PARTS] = {0}, cut[PARTS] = {0};
    buf_append_utf8_lossy(&text, (const char *)data + 2, size - 2);
    read_in_pieces(&shape, &text, UINT32_MAX, whole);
    read_in_pieces(&shape, &text, 1 + data[1] / 16, cut);
    for (size_t i = 0; i < PARTS; i++) {
        REQUIRE(whole[i].length == cut[i].length && !memcmp(buf_text(&whole[i]), buf_text(&cut[i]), cut[i].length));
        buf_free(&whole[i]);
        buf_free(&cut[i]);
    }
    buf_free(&text);
    return 0;
}
