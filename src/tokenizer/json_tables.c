#include "tokenizer/json_tables.h"

#include "base/json.h"
#include "tokenizer/text.h"

typedef struct {
    const char *at, *end;
    json_t *unescaped[2]; /* keeps the last strings alive, where they had escapes */
    bool out_of_memory;
} scanner;

static void skip_space(scanner *s) {
    while (s->at < s->end && (*s->at == ' ' || *s->at == '\n' || *s->at == '\r' || *s->at == '\t')) s->at++;
}

static bool take(scanner *s, char wanted) {
    skip_space(s);
    if (s->at == s->end || *s->at != wanted) return false;
    s->at++;
    return true;
}

/* What lies between the quotes, as it is written. */
static bool take_raw_string(scanner *s, pl_string *out) {
    if (!take(s, '"')) return false;
    for (const char *start = s->at; s->at < s->end; s->at++) {
        if (*s->at == '"') {
            *out = (pl_string){start, (size_t)(s->at++ - start)};
            return true;
        }
        if (*s->at == '\\' && s->at + 1 < s->end) s->at++;
    }
    return false;
}

/* The string lasts until `slot` is next used. */
static bool take_string(scanner *s, size_t slot, pl_string *out) {
    if (!take_raw_string(s, out)) return false;
    if (!memchr(out->data, '\\', out->length)) return true;
    json_decref(s->unescaped[slot]);
    pl_status status = json_read_text(out->data - 1, out->length + 2, 1, &s->unescaped[slot], NULL);
    s->out_of_memory = status == PL_ERR_MEMORY;
    if (status != PL_OK) return false;
    *out = json_read_string(s->unescaped[slot]);
    return true;
}

static bool take_id(scanner *s, int64_t *id) {
    skip_space(s);
    const char *start = s->at;
    for (*id = 0; s->at < s->end && *s->at >= '0' && *s->at <= '9' && *id <= INT32_MAX; s->at++)
        *id = *id * 10 + (*s->at - '0');
    return s->at > start;
}

/* Moves to the comma or the bracket that follows a value. */
static bool skip_value(scanner *s) {
    for (size_t depth = 0; s->at < s->end;) {
        char c = *s->at;
        pl_string ignored;
        if (c == '"') {
            if (!take_raw_string(s, &ignored)) return false;
            continue;
        }
        if (!depth && (c == ',' || c == '}' || c == ']')) return true;
        if (c == '{' || c == '[') depth++;
        if (c == '}' || c == ']') depth--;
        s->at++;
    }
    return false;
}

/* From the start of an object or the end of a member's value, moves to the start of the next value. */
static bool next_member(scanner *s, bool first, pl_string *key) {
    return take(s, first ? '{' : ',') && take_raw_string(s, key) && take(s, ':');
}

static bool find_model(scanner *s) {
    pl_string key;
    for (bool first = true; next_member(s, first, &key); first = false) {
        if (text_is(key, "model")) return true;
        if (!skip_value(s)) break;
    }
    return false;
}

void json_tables_extract(pl_string text, json_tables *tables, buf *rest) {
    *tables = (json_tables){0};
    scanner s = {.at = text.data, .end = text.data + text.length};
    if (text.length >= 3 && memcmp(text.data, "\xEF\xBB\xBF", 3) == 0) s.at += 3;
    const char *copied = text.data;
    bool has_model = find_model(&s);
    pl_string key;
    for (bool first = true; has_model && next_member(&s, first, &key); first = false) {
        const char *start = s.at;
        if (!skip_value(&s)) break;
        pl_string *table = text_is(key, "vocab") ? &tables->vocab : text_is(key, "merges") ? &tables->merges : NULL;
        if (!table) continue;
        *table = (pl_string){start, (size_t)(s.at - start)};
        buf_append(rest, copied, (size_t)(start - copied));
        buf_puts(rest, "null");
        copied = s.at;
    }
    buf_append(rest, copied, (size_t)(s.end - copied));
}

/* Takes one item into the vocab. False if it is malformed; otherwise *status says how adding it went. */
typedef bool item_reader(scanner *s, vocab *v, pl_status *status, pl_error *error);

static bool read_token(scanner *s, vocab *v, pl_status *status, pl_error *error) {
    pl_string spelling;
    int64_t id;
    if (!take_string(s, 0, &spelling) || !take(s, ':') || !take_id(s, &id)) return false;
    *status = vocab_add(v, id, spelling, KIND_NORMAL, error);
    return true;
}

static bool read_merge(scanner *s, vocab *v, pl_status *status, pl_error *error) {
    pl_string left, right;
    bool is_pair = take(s, '[');
    if (!take_string(s, 0, &left)) return false;
    if (is_pair && !(take(s, ',') && take_string(s, 1, &right) && take(s, ']'))) return false;
    *status = is_pair ? vocab_add_merge(v, left, right, error) : vocab_add_merge_line(v, left, error);
    return true;
}

static pl_status read_table(pl_string table, const char *name, const char brackets[2], item_reader *read, vocab *v,
                            pl_error *error) {
    if (!table.data) return error_set(error, PL_ERR_FORMAT, "model.%s is missing", name);
    scanner s = {.at = table.data, .end = table.data + table.length};
    pl_status status = PL_OK;
    bool well_formed = take(&s, brackets[0]);
    for (bool first = true; well_formed && status == PL_OK && !take(&s, brackets[1]); first = false)
        well_formed = (first || take(&s, ',')) && read(&s, v, &status, error);
    json_decref(s.unescaped[0]);
    json_decref(s.unescaped[1]);
    if (well_formed) return status;
    if (s.out_of_memory) return error_no_memory(error);
    return error_set(error, PL_ERR_FORMAT, "model.%s is malformed %zu bytes in", name, (size_t)(s.at - table.data));
}

pl_status json_tables_read_vocab(const json_tables *tables, vocab *v, pl_error *error) {
    return read_table(tables->vocab, "vocab", "{}", read_token, v, error);
}

pl_status json_tables_read_merges(const json_tables *tables, vocab *v, pl_error *error) {
    return read_table(tables->merges, "merges", "[]", read_merge, v, error);
}
