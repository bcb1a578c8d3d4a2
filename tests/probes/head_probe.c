/* head_probe MODEL HEAD OUT QUANT DEPTH < IDS, where HEAD is a head's path, or the word mtp for the model's own.
 * Takes the ids through the target and the head's drafter, with a greedy draft every few tokens. For each draft it
 * prints the pending token's position and the proposals, and appends the head's logits to OUT as raw floats. Those of
 * a Markov head follow its block's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* It comes first because it has a parameter named layer, which the other headers make a type. */
#include "backend/cpu/state.h"
/* The rest. */

#include "api/heads.h"
#include "base/mem.h"
#include "draft/target_pages.h"
#include "support/model_rig.h"

enum { MAX_TOKENS = 4096, PROMPT = 45, CHUNK = 41 };

static pl_token tokens[MAX_TOKENS];
static uint32_t token_count, logit_count, pages[MAX_TOKENS / PAGE_TOKENS];
static model_rig rig;
static backend plain;
static FILE *out;

/* The CPU runs an operation as it is submitted. Only the head asks for logits, and no other product of the tests'
 * models has as many outputs. */
static void submit_and_record(backend *self, const backend_op *op) {
    plain.submit(self, op);
    if (op->kind != OP_PROJECT || op->project.outs[0]->cols != logit_count) return;
    for (uint32_t row = 0; row < op->rows; row++)
        fwrite(plain.read(self, op->project.outs[0], row, 1, &(size_t){0}), sizeof(float), logit_count, out);
}

static pl_status advance(const pl_drafter *d, void *group, uint32_t from, uint32_t count, pl_error *error) {
    batch_span span = {0, count, from, .pages = pages, .window_pages = pages};
    batch rows = {tokens + from, count, &span, 1, .tap_layers = d->tap_layers, .tap_count = d->tap_count};
    batch_result result;
    TRY(rig.model->forward(rig.model, &rows, &result, error));
    pl_draft_update update = {sizeof update, &count, &rows.tokens, &result.context,
                              .context_stride = result.context_stride};
    return (from < PROMPT ? d->consume : d->commit)(group, &update, error);
}

static pl_status play(const pl_drafter *d, void *group, uint32_t depth, pl_error *error) {
    pl_draft_row row = {sizeof row,
                        tokens,
                        PROMPT,
                        PROMPT,
                        0,
                        token_count,
                        .top_p = 1,
                        .repeat_penalty = 1,
                        .target_pages = &(pl_target_pages){pages, pages}};
    void *prepared;
    TRY(d->prepare_append(group, &row, &prepared, error));
    d->append(group, prepared);
    TRY(advance(d, group, 0, CHUNK, error));
    TRY(advance(d, group, CHUNK, PROMPT - CHUNK, error));
    for (uint32_t at = PROMPT, kept = 1; at + kept < token_count; at += kept, kept = kept % 3 + 1) {
        pl_token proposals[PL_DRAFT_MAX_DEPTH];
        uint32_t length = 0, step = at + 1 - PROMPT;
        pl_draft_round round = {sizeof round, &tokens[at], &depth, &step, 0, &length, .tokens = proposals};
        TRY(d->draft(group, &round, error));
        printf("%u", at);
        for (uint32_t i = 0; i < length; i++) printf(" %d", proposals[i]);
        printf("\n");
        TRY(advance(d, group, at, kept, error));
    }
    return PL_OK;
}

static pl_status probe(char **argv, const model_source *source, head_set *heads, pl_error *error) {
    bool is_mtp = strcmp(argv[2], "mtp") == 0;
    rig_options options = {kernels_available(0), 1, CHUNK, COUNT_OF(pages), .max_taps = HEAD_MAX_TAPS};
    TRY(kernels_select(NULL, &options.kernels, error));
    TRY(rig_open(source_config(source), source_tensors(source), &options, &rig, error));
    plain = *rig.device;
    rig.device->submit = submit_and_record;
    pl_engine_options wanted = {
        .quant = argv[4], .draft_model = is_mtp ? NULL : argv[2], .mtp = is_mtp, .no_mtp = !is_mtp};
    TRY(heads_open(heads, &wanted, source, rig.device, error));
    TRY(heads_load(heads, rig.model, (head_drafter_options){.vocab = &options.kernels->vocab, .threads = rig.threads},
                   &(pl_engine_info){.max_running = 1, .device = "cpu", .kv_type = "f16"},
                   (model_options){.page_count = COUNT_OF(pages)}, error));

    size_t place = is_mtp ? FROM_TARGET : FROM_DRAFT_MODEL;
    const pl_drafter *d = &heads->drafters[place];
    if (!d->name) return error_set(error, PL_ERR_INVALID, "%s is no head", argv[2]);
    logit_count = head_logit_count(head_config_of(heads->heads[place]));
    void *group;
    pl_draft_setup setup = {sizeof setup, rig.model->vocab_size, 1, d->tap_count * rig.model->width};
    TRY(d->open(d->self, &setup, &group, error));
    pl_status status = play(d, group, (uint32_t)atoi(argv[5]), error);
    d->dispose(group);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 6 || !(out = fopen(argv[3], "wb"))) return 2;
    while (token_count < MAX_TOKENS && scanf("%d", &tokens[token_count]) == 1) token_count++;
    for (uint32_t i = 0; i < COUNT_OF(pages); i++) pages[i] = i;

    pl_error error;
    model_source *source = NULL;
    head_set heads = {0};
    pl_status status = source_open(argv[1], &(source_options){.quant = argv[4]}, &source, &error);
    if (status == PL_OK) status = probe(argv, source, &heads, &error);
    if (status != PL_OK) fprintf(stderr, "%s\n", error.message);
    heads_free(&heads);
    rig_close(&rig);
    source_close(source);
    return fclose(out) != 0 || status != PL_OK;
}
