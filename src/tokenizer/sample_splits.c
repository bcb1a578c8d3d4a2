#include "tokenizer/sample_splits.h"

#include <utf8proc.h>

#include "base/mem.h"

typedef void sample_writer(buf *out);

/* Every three of these in a row, which shows how a pattern treats each class of character beside each other one. */
static void write_neighbours(buf *out) {
    static const char *const parts[] = {"a", "A",    "é",    "ǅ", "ʰ",  "\u0301", "你", "か", "한",
                                        "1", "2345", "½",    " ", "\t", "\n",     "\r", ".",  "/",
                                        "+", "。",   "🦙", "'", "'s", "'LL",    "'re"};
    size_t count = COUNT_OF(parts);
    for (size_t i = 0; i < count * count * count; i++)
        buf_printf(out, "%s%s%s", parts[i / count / count], parts[i / count % count], parts[i % count]);
    buf_puts(out, " x'tx'Dx'mx'vex'VEx'llx'REx'Sx 12345678901234567890 supercalifragilistic ........");
    for (int i = 0; i < 1100; i++) buf_putc(out, i < 1000 ? ' ' : '\n');
}

/* Characters from all over Unicode's first two planes, which shows a class that a pattern draws differently. */
static void write_repertoire(buf *out) {
    for (int32_t code = 1; code < 0x20000; code += code < 0x250 ? 1 : 13) {
        uint8_t bytes[5] = {0};
        if (!utf8proc_codepoint_valid(code)) continue;
        utf8proc_encode_char(code, bytes);
        buf_printf(out, "a%s.%s ", (const char *)bytes, (const char *)bytes);
    }
}

static pl_status note_word(void *user, pl_string word, pl_error *error) {
    buf *words = user;
    buf_append(words, word.data, word.length);
    buf_putc(words, '\0');
    return words->failed ? error_no_memory(error) : PL_OK;
}

static pl_status list_words(const splitter *s, const buf *text, buf *words, pl_error *error) {
    splitter_run run = {.splitter = s, .on_word = note_word, .user = words};
    pl_status status = splitter_split(&run, (segment){text->data, text->length, .at_start = true}, error);
    splitter_run_free(&run);
    return status;
}

static pl_status agree_on(sample_writer *write, const splitter *a, const splitter *b, bool *agree, pl_error *error) {
    buf text = {0}, of_a = {0}, of_b = {0};
    write(&text);
    pl_status status = text.failed ? error_no_memory(error) : list_words(a, &text, &of_a, error);
    if (status == PL_OK) status = list_words(b, &text, &of_b, error);
    *agree = status == PL_OK && text_equals(text_of(&of_a), text_of(&of_b));
    buf_free(&text);
    buf_free(&of_a);
    buf_free(&of_b);
    return status == PL_ERR_UNSUPPORTED ? PL_OK : status; /* a pattern that gives up on the sample is like no other */
}

pl_status sample_splits_agree(const splitter *a, const splitter *b, bool *agree, pl_error *error) {
    TRY(agree_on(write_repertoire, a, b, agree, error));
    return *agree ? agree_on(write_neighbours, a, b, agree, error) : PL_OK;
}
