#include "tokenizer/added.h"

#include <utf8proc.h>

#include "base/mem.h"
#include "base/utf8.h"

enum { MAX_NODES = 1 << 22 };

pl_status added_insert(added_set *set, pl_string spelling, added_token token, pl_error *error) {
    if (!spelling.length) return PL_OK;
    if (!utf8_is_valid(spelling.data, spelling.length))
        return error_set(error, PL_ERR_FORMAT, "added token %d is not UTF-8", token.id);
    set->count = MAX(set->count, 1); /* node 0 means none */
    if (set->count + spelling.length > MAX_NODES) return error_set(error, PL_ERR_FORMAT, "too many added tokens");
    if (!mem_reserve(&set->nodes, &set->capacity, set->count + spelling.length, sizeof *set->nodes))
        return error_no_memory(error);

    uint32_t node = 0;
    for (size_t at = 0; at < spelling.length; at++) {
        char byte = spelling.data[at];
        uint32_t *link = at ? &set->nodes[node].child : &set->roots[(uint8_t)byte];
        while (*link && set->nodes[*link].byte != byte) link = &set->nodes[*link].sibling;
        if (!*link) {
            *link = (uint32_t)set->count;
            set->nodes[set->count++] = (added_node){.token.id = TOKEN_NONE, .byte = byte};
        }
        node = *link;
    }
    set->nodes[node].token = token;
    set->has_control |= token.control;
    set->strips_space |= token.lstrip || token.rstrip;
    return PL_OK;
}

void added_free(added_set *set) {
    mem_free(set->nodes);
}

/* The longest token that may match at `start`, or NULL. */
static const added_token *longest_at(const added_search *search, size_t start, size_t *end) {
    const added_node *nodes = search->set->nodes;
    segment text = search->text;
    const added_token *longest = NULL;
    bool allow_control = search->allow_control;
    uint32_t node = search->set->roots[(uint8_t)text.data[start]];
    for (size_t at = start; at < text.length; at++, node = nodes[node].child) {
        while (node && nodes[node].byte != text.data[at]) node = nodes[node].sibling;
        if (!node) break;
        if (text.from_user && text.from_user[at]) allow_control = false;
        const added_token *token = &nodes[node].token;
        if (token->id == TOKEN_NONE || (token->control && !allow_control)) continue;
        longest = token;
        *end = at + 1;
    }
    return longest;
}

static size_t previous_char(segment text, size_t at) {
    do at--;
    while (utf8_is_continuation(text.data[at]));
    return at;
}

static int32_t char_at(segment text, size_t at) {
    uint32_t code;
    utf8_decode(text.data + at, text.length - at, &code);
    return (int32_t)code;
}

static bool is_space(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (code >= '\t' && code <= '\r') || code == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

/* Letters, marks, digits, connectors and the two joiners. */
static bool is_word(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
           code == 0x200C || code == 0x200D;
}

static bool touches_word(segment text, size_t start, size_t end) {
    return (start && is_word(char_at(text, previous_char(text, start)))) ||
           (end < text.length && is_word(char_at(text, end)));
}

bool added_next(added_search *search) {
    segment text = search->text;
    size_t taken = search->match.end;
    while (search->set->count && search->at < text.length) {
        size_t start = search->at++, end;
        const added_token *token = longest_at(search, start, &end);
        if (!token) continue;
        search->at = end;
        if (token->single_word && touches_word(text, start, end)) continue;

        start = MAX(start, taken);
        end = MAX(end, taken);
        while (token->lstrip && start > taken && is_space(char_at(text, previous_char(text, start))))
            start = previous_char(text, start);
        while (token->rstrip && end < text.length && is_space(char_at(text, end)))
            end = text_next_char(text.data, text.length, end);
        search->id = token->id;
        search->match = (text_range){start, end};
        return true;
    }
    return false;
}
