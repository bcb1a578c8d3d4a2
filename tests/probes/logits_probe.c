/* logits_probe MODEL OUT [--quant Q] [--lora FILE] [--isa I] [--threads N] [--chunk N] [--kv-type T]
 *              [--expert-buffers N [--experts-kept SHARE]] < IDS
 * Writes the logits of every position as raw floats. As in transformers, the context is as long as the input. The KV
 * type is f16 unless it is given, as that is the nearest to the references. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/mem.h"
#include "loader/source.h"
#include "support/model_rig.h"

static const char *option(char **argv, const char *name, const char *fallback) {
    for (argv += 3; argv[0] && argv[1]; argv += 2)
        if (strcmp(argv[0], name) == 0) return argv[1];
    return fallback;
}

static pl_status write_logits(char **argv, const model_source *source, const pl_token *tokens, uint32_t count,
                              pl_error *error) {
    const model_config *config = source_config(source);
    for (uint32_t i = 0; i < count; i++)
        if ((uint32_t)tokens[i] >= config->vocab_size)
            return error_set(error, PL_ERR_INVALID, "no token %d", tokens[i]);
    rig_options options = {.threads = (uint32_t)atoi(option(argv, "--threads", "1")),
                           .max_rows = (uint32_t)atoi(option(argv, "--chunk", "64")),
                           .page_count = count / PAGE_TOKENS + 1,
                           .context = count};
    options.experts = (expert_budget){strtod(option(argv, "--experts-kept", "0"), NULL),
                                      (uint32_t)atoi(option(argv, "--expert-buffers", "0"))};
    TRY(kernels_select(option(argv, "--isa", NULL), &options.kernels, error));
    TRY(kv_type_parse(option(argv, "--kv-type", "f16"), &options.kv, error));

    model_rig rig;
    float *logits = mem_alloc((size_t)count * config->vocab_size, sizeof *logits);
    if (!logits) return error_no_memory(error);
    pl_status status = rig_open(config, source_tensors(source), &options, &rig, error);
    if (status == PL_OK) status = rig_logits(&rig, tokens, count, options.max_rows, logits, error);
    if (status == PL_OK && options.experts.buffers && !rig.expert_misses)
        status = error_set(error, PL_ERR_INVALID, "no expert was streamed");
    if (status == PL_OK) {
        FILE *out = fopen(argv[2], "wb");
        bool written = out && fwrite(logits, config->vocab_size * sizeof *logits, count, out) == count;
        if ((out && fclose(out) != 0) || !written) status = error_set(error, PL_ERR_IO, "cannot write %s", argv[2]);
    }
    rig_close(&rig);
    mem_free(logits);
    return status;
}

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    static pl_token tokens[1 << 16];
    uint32_t count = 0;
    while (count < COUNT_OF(tokens) && scanf("%d", &tokens[count]) == 1) count++;

    pl_error error;
    model_source *source = NULL;
    const source_options options = {.quant = option(argv, "--quant", NULL), .lora = option(argv, "--lora", NULL)};
    pl_status status = source_open(argv[1], &options, &source, &error);
    if (status == PL_OK) {
        status = write_logits(argv, source, tokens, count, &error);
        source_close(source);
    }
    if (status != PL_OK) fprintf(stderr, "%s\n", error.message);
    return status != PL_OK;
}
