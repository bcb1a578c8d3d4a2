/* The built-in workloads, and the lists that choose them. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json_node.h"
#include "base/mem.h"
#include "bench/data.h"
#include "bench/plan.h"

#define USUAL_WORKLOADS "prompt,code,prose,short,edit,turns"

#define COPY_REQUEST "Repeat the following text exactly, word for word.\n\n"

enum { TURNS_BACKGROUND_BYTES = 2000, COPY_BYTES = 1000 };

#define EDIT_REQUEST                                                                                                   \
    "In the file below, rename the attribute `reserved` to `on_hold` and change nothing else. Reply with the whole "   \
    "file.\n\n"

#define EXTRACTION_REQUEST "Extract the order from this message as JSON.\n\n"

static const struct {
    const char *name, *request, *attachment;
} chats[] = {
    {"code",
     "Write a Python function that parses an ISO-8601 date and time, with optional fractional seconds and an optional "
     "offset from UTC, without using the datetime module's own parser. Then write unit tests for it.",
     ""},
    {"prose",
     "Explain how an insert into a B-tree works, from the search for the leaf to the split of the root, and why the "
     "tree stays balanced. Write several paragraphs of plain prose, with no code.",
     ""},
    {"short", "Translate into French: The morning train was late, so we walked along the river to the office.", ""},
    {"edit", EDIT_REQUEST, bench_edit_txt},
    {"predict", EDIT_REQUEST, bench_edit_txt},
};

static const char *const orders[] = {
    "Hello, this is Marta Lindqvist (marta.l@example.org). On 14 March 2025 I ordered two desk lamps at 34.50 each and "
    "one oak shelf at 120. Please send them to 18 Harbour Road, Bristol, BS1 4RN. I paid by card. It is not a gift.",
    "Order of 2 June 2025 for Daniel Okafor, d.okafor@example.com: three rain jackets at 59 each, to be paid by "
    "invoice. They are a present, so please wrap them. Deliver to 240 Maple Avenue, Toronto, M4C 1B5.",
    "Priya Raman here. I would like four notebooks at 6.25, a fountain pen at 48 and two bottles of ink at 9, paid by "
    "bank transfer today, 30 September 2025. They are for myself. My address is 7 Orchard Lane, Leeds, LS6 2QT, and "
    "you can reach me at priya@example.net.",
};

/* The replies are fixed, so that every server is sent the same prompts whatever it would have answered. */
static const char *const dialogue[] = {
    "What is this text about?",
    "It describes how a town gets its drinking water.",
    "Where does that water come from?",
    "From rain that falls on the hills and collects behind a dam.",
    "Why is it kept there for so long?",
    "Storage evens out wet and dry months, and lets silt settle.",
    "What would happen after two dry winters?",
    "The level would fall, and the town would have to use less.",
    "Sum that up in one sentence.",
};

static json_t *message(const char *role, const char *first, size_t first_length, const char *second) {
    return json_pack("{ss ss%+}", "role", role, "content", first, first_length, second);
}

static json_t *chat_conversations(const char *request, const char *attachment) {
    return json_pack("[[o]]", message("user", request, strlen(request), attachment));
}

static json_t *order_conversations(void) {
    json_t *conversations = json_array();
    for (size_t i = 0; i < COUNT_OF(orders); i++)
        conversations =
            node_append(conversations,
                        json_pack("[o]", message("user", EXTRACTION_REQUEST, strlen(EXTRACTION_REQUEST), orders[i])));
    return conversations;
}

/* The length of the passage's first paragraphs, which hold at least this much. */
static size_t opening_length(size_t bytes) {
    return (size_t)(strstr(bench_passage_txt + bytes, "\n\n") + 2 - bench_passage_txt);
}

static json_t *copy_conversations(void) {
    return json_pack("[[{ss ss+%}]]", "role", "user", "content", COPY_REQUEST, bench_passage_txt,
                     opening_length(COPY_BYTES));
}

/* One conversation a turn, each holding the one before. */
static json_t *turn_conversations(void) {
    json_t *conversations = json_array(), *messages = json_array();
    for (size_t i = 0; i < COUNT_OF(dialogue); i++) {
        size_t background = i == 0 ? opening_length(TURNS_BACKGROUND_BYTES) : 0;
        const char *role = i % 2 ? "assistant" : "user";
        messages = node_append(messages, message(role, bench_passage_txt, background, dialogue[i]));
        if (i % 2 == 0) conversations = node_append(conversations, json_copy(messages));
    }
    json_decref(messages);
    return conversations;
}

/* Reads `prefix` and a number from 1 to `most`, or leaves the text where it is. */
static bool read_count(const char **text, const char *prefix, uint32_t most, uint32_t *out) {
    size_t length = strlen(prefix);
    if (strncmp(*text, prefix, length) != 0 || !isdigit((unsigned char)(*text)[length])) return false;
    char *end;
    unsigned long value = strtoul(*text + length, &end, 10);
    if (value < 1 || value > most) return false;
    *out = (uint32_t)value;
    *text = end;
    return true;
}

static bool parse_synthetic(const bench_plan *plan, workload *work) {
    const char *text = work->name;
    work->kind = WORK_SYNTHETIC;
    if (read_count(&text, "pp", BENCH_MAX_TOKENS, &work->prompt_tokens)) {
        memcpy(work->prompt_row, work->name, sizeof work->name);
        work->decode_tokens = 1;
        work->reps = plan->prompt_reps;
        return !*text;
    }
    work->hot = read_count(&text, "hot", BENCH_MAX_TOKENS, &work->decode_tokens);
    if (!work->hot && !read_count(&text, "tg", BENCH_MAX_TOKENS, &work->decode_tokens)) return false;
    if (work->decode_tokens < 2) return false;
    if (!read_count(&text, "@", BENCH_MAX_TOKENS, &work->prompt_tokens)) work->prompt_tokens = SHORT_PROMPT_TOKENS;
    if (read_count(&text, "x", BENCH_MAX_STREAMS, &work->streams)) work->kind = WORK_STREAMS;
    return !*text;
}

/* Lets ppN and tgM@N share their requests. */
static bool merge_synthetic(bench_plan *plan, const workload *work) {
    for (size_t i = 0; work->kind == WORK_SYNTHETIC && i < plan->workload_count; i++) {
        workload *other = &plan->workloads[i];
        if (other->kind != WORK_SYNTHETIC || other->prompt_tokens != work->prompt_tokens) continue;
        const workload *prompt = work->decode_tokens == 1 ? work : other, *decode = prompt == work ? other : work;
        if (prompt->decode_tokens != 1 || decode->prompt_row[0] || decode->hot) continue;
        workload both = *decode;
        memcpy(both.prompt_row, prompt->name, sizeof both.prompt_row);
        both.reps = plan->warm ? 1 : MAX(prompt->reps, decode->reps);
        *other = both;
        return true;
    }
    return false;
}

static pl_status add_conversations(bench_plan *plan, workload work, json_t *conversations, pl_error *error) {
    work.conversations = conversations;
    return conversations ? plan_add(plan, work, error) : error_no_memory(error);
}

static pl_status add_named(bench_plan *plan, const char *name, pl_error *error) {
    if (*name && (plan_find(plan, name) || strcmp(name, "none") == 0)) return PL_OK;
    workload work = {.kind = WORK_CHAT, .decode_tokens = plan->decode_tokens, .streams = 1, .reps = plan->decode_reps};
    snprintf(work.name, sizeof work.name, "%s", name);
    if (strcmp(name, "predict") == 0) work.prediction = bench_edit_txt;
    if (strcmp(name, "json") == 0) {
        work.schema = bench_order_json;
        return add_conversations(plan, work, order_conversations(), error);
    }
    for (size_t i = 0; i < COUNT_OF(chats); i++)
        if (strcmp(name, chats[i].name) == 0)
            return add_conversations(plan, work, chat_conversations(chats[i].request, chats[i].attachment), error);
    if (strcmp(name, "copy") == 0) return add_conversations(plan, work, copy_conversations(), error);
    if (strcmp(name, "turns") == 0) {
        work = (workload){.kind = WORK_TURNS, .name = "turns", .decode_tokens = 1, .streams = 1, .reps = 1};
        return add_conversations(plan, work, turn_conversations(), error);
    }
    if (strcmp(name, "prompt") == 0) {
        work = (workload){WORK_TEXT, "prompt", "prompt", .decode_tokens = 1, .streams = 1, .reps = plan->prompt_reps};
        return plan_add(plan, work, error);
    }
    if (!parse_synthetic(plan, &work))
        return error_set(error, PL_ERR_INVALID,
                         "--workloads: '%s' is not one of " USUAL_WORKLOADS
                         ",copy,json,predict,none, nor like pp512, tg128, "
                         "tg64@2048, tg64x4 or hot64x4 (at least 2 tokens to decode, at most %d streams)",
                         name, BENCH_MAX_STREAMS);
    return merge_synthetic(plan, &work) ? PL_OK : plan_add(plan, work, error);
}

static pl_status add_streams(bench_plan *plan, const char *count, pl_error *error) {
    uint32_t streams;
    const char *rest = count;
    if (!read_count(&rest, "", BENCH_MAX_STREAMS, &streams) || *rest)
        return error_set(error, PL_ERR_INVALID, "--concurrency: '%s' is not a number from 1 to %d", count,
                         BENCH_MAX_STREAMS);
    char name[BENCH_NAME_SIZE];
    snprintf(name, sizeof name, "tg%ux%u", plan->decode_tokens, streams);
    return add_named(plan, name, error);
}

static pl_status add_each(bench_plan *plan, const char *list, pl_status (*add)(bench_plan *, const char *, pl_error *),
                          pl_error *error) {
    for (;; list++) {
        list += strspn(list, " ");
        size_t length = strcspn(list, ",");
        char item[BENCH_NAME_SIZE];
        snprintf(item, sizeof item, "%.*s", (int)length, list);
        TRY(add(plan, item, error));
        list += length;
        if (!*list) return PL_OK;
    }
}

pl_status plan_add_workloads(bench_plan *plan, const char *list, pl_error *error) {
    return add_each(plan, list ? list : USUAL_WORKLOADS, add_named, error);
}

pl_status plan_add_concurrency(bench_plan *plan, const char *list, pl_error *error) {
    return add_each(plan, list, add_streams, error);
}
