/* Turns tokens back into text, giving only whole characters. */
#include "base/utf8.h"
#include "tokenizer/internal.h"
#include "tokenizer/tokenizer.h"

token_decoder token_decoder_start(const tokenizer *t, unsigned flags) {
    return (token_decoder){.tokenizer = t, .flags = flags};
}

static void push_byte(token_decoder *d, char byte, buf *out) {
    d->held[d->held_count++] = byte;
    while (d->held_count) {
        uint32_t code;
        int width = utf8_decode(d->held, d->held_count, &code);
        if (width == 0) return;
        size_t used = (size_t)(width > 0 ? width : -width);
        if (width > 0)
            buf_append(out, d->held, used);
        else
            buf_puts(out, UTF8_REPLACEMENT);
        d->held_count -= used;
        memmove(d->held, d->held + used, d->held_count);
    }
}

void token_decoder_push(token_decoder *d, pl_token token, buf *out) {
    if (!(d->flags & DECODE_SHOW_CONTROL) && tokenizer_is_control(d->tokenizer, token)) return;
    pl_string bytes = tokenizer_token_bytes(d->tokenizer, token);
    if (!bytes.length) return;
    bool is_prefix = d->flags & DECODE_TEXT_START && d->tokenizer->strips_prefix && bytes.data[0] == ' ';
    d->flags &= ~(unsigned)DECODE_TEXT_START;
    for (size_t at = is_prefix; at < bytes.length; at++) push_byte(d, bytes.data[at], out);
}

void token_decoder_finish(token_decoder *d, buf *out) {
    if (d->held_count) buf_puts(out, UTF8_REPLACEMENT);
    d->held_count = 0;
}

void tokenizer_decode(const tokenizer *t, const pl_token *tokens, size_t count, unsigned flags, buf *out) {
    token_decoder d = token_decoder_start(t, flags);
    for (size_t i = 0; i < count; i++) token_decoder_push(&d, tokens[i], out);
    token_decoder_finish(&d, out);
}
