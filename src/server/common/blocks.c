#include "server/common/blocks.h"

#include <inttypes.h>

#include "base/mem.h"
#include "base/random.h"

enum { MAX_ARGUMENT_DEPTH = 2000 }; /* about what jansson takes */

static bool add(block_list *list, block_kind kind, pl_string text, const pl_call_delta *call) {
    bool begins = call ? call->name != NULL : !list->count || list->items[list->count - 1].kind != kind;
    if (!call && !text.length) return true;
    if (begins) {
        if (!mem_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items)) return false;
        list->items[list->count++] = (block){
            .kind = kind, .id = random_bits(), .name = call ? call->name : NULL, .call_index = call ? call->index : 0};
    }
    buf *into = &list->items[list->count - 1].text;
    buf_append(into, text.data, text.length);
    return !into->failed;
}

bool blocks_add(block_list *list, const pl_event *event) {
    bool added = add(list, BLOCK_REASONING, event->reasoning, NULL) && add(list, BLOCK_TEXT, event->text, NULL);
    for (size_t i = 0; added && i < event->call_count; i++)
        added = add(list, BLOCK_CALL, event->calls[i].arguments, &event->calls[i]);
    return added;
}

void blocks_free(block_list *list) {
    for (size_t i = 0; i < list->count; i++) buf_free(&list->items[i].text);
    mem_free(list->items);
}

bool blocks_next_step(block_list *list, bool ended, block_step *step) {
    if (list->current == list->count) return false;
    const block *b = &list->items[list->current];
    *step = (block_step){STEP_OPEN, b, list->current, {buf_text(&b->text) + list->sent, b->text.length - list->sent}};
    if (!list->opened) {
        list->opened = true;
    } else if (step->text.length) {
        step->kind = STEP_ADD;
        list->sent = b->text.length;
    } else if (ended || list->current + 1 < list->count) {
        step->kind = STEP_CLOSE;
        list->current++;
        list->sent = 0;
        list->opened = false;
    } else {
        return false;
    }
    return true;
}

json_t *block_id(const block *b, const char *prefix) {
    return json_sprintf("%s_%016" PRIx64, prefix, b->id);
}

pl_status block_parse_arguments(const block *call, json_t **arguments) {
    pl_status status = json_read_exact(buf_text(&call->text), call->text.length, MAX_ARGUMENT_DEPTH, arguments, NULL);
    return status == PL_ERR_MEMORY ? status : PL_OK;
}

pl_status block_is_whole_call(const block *b, bool *whole) {
    json_t *arguments = NULL;
    pl_status status = b->kind == BLOCK_CALL ? block_parse_arguments(b, &arguments) : PL_OK;
    *whole = arguments != NULL;
    json_decref(arguments);
    return status;
}

pl_status blocks_end_in_call(const block_list *list, bool *ends) {
    *ends = false;
    return list->count ? block_is_whole_call(&list->items[list->count - 1], ends) : PL_OK;
}
