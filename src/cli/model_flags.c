/* The flags that name a model, and the engine's: one for each engine option, and llama-server's others. */
#include "cli/model_flags.h"

#include <string.h>
#include <strings.h>

#include "base/mem.h"
#include "cli/option_flags.h"
#include "options/engine.h"

#define FIELD(name) offsetof(model_flags, name)

/* llama-server says none for the CPU, and numbers its GPUs. */
static pl_status set_device(const flag *f, const char *text, void *field, pl_error *error) {
    if (strcasecmp(text, "cuda") == 0 || strcasecmp(text, "cuda0") == 0) return flag_text(f, "cuda", field, error);
    if (strncasecmp(text, "cuda", 4) == 0)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "Paceline runs on one GPU: give cuda, and choose which with CUDA_VISIBLE_DEVICES");
    return flag_choice(f, strcmp(text, "none") == 0 ? "cpu" : text, field, error);
}

/* llama-server types keys and values apart. Here they share a type, so two that differ cannot both be honoured. */
static pl_status set_cache_type(const flag *f, const char *text, void *field, pl_error *error) {
    (void)f;
    model_flags *flags = field;
    if (flags->cache_type && strcmp(flags->cache_type, text) != 0)
        return error_set(error, PL_ERR_INVALID, "keys and values share one type, and %s was given; use --kv-type",
                         flags->cache_type);
    flags->cache_type = text;
    return flag_choice(&(flag){.value = ENGINE_OPTION(kv_type)->choices}, text, &flags->engine.kv_type, error);
}

static pl_status set_depth(const flag *f, const char *text, void *field, pl_error *error) {
    bool is_auto = strcmp(text, "auto") == 0;
    TRY(flag_u32(f, is_auto ? "0" : text, field, error));
    if (!is_auto && !*(uint32_t *)field) *(uint32_t *)field = NO_DRAFTS;
    return PL_OK;
}

/* llama-server takes Jinja or one of its own names; of those, chatml is what GGUFs with no template mostly need. */
static pl_status set_template(const flag *f, const char *text, void *field, pl_error *error) {
    static const char chatml[] = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
                                 "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
    if (strcmp(text, "chatml") == 0) return flag_text(f, chatml, field, error);
    if (strstr(text, "{{") || strstr(text, "{%")) return flag_text(f, text, field, error);
    return error_set(error, PL_ERR_INVALID,
                     "'%s' is neither chatml nor Jinja; leave the flag out to use the model's own template", text);
}

static pl_status set_mebibytes(const flag *f, const char *text, void *field, pl_error *error) {
    uint32_t mebibytes;
    TRY(flag_u32(f, text, &mebibytes, error));
    *(uint64_t *)field = (uint64_t)mebibytes << 20;
    return PL_OK;
}

static const flag model_table[] = {
    {"-m --model", "MODEL", flag_text, FIELD(name),
     .help = "A GGUF file, a folder with config.json and safetensors, or from Hugging Face "
             "owner/repo[@REVISION][:QUANT], an address, or a cached model's name"},
    {"-hf -hfr --hf-repo", "NAME", flag_text, FIELD(name), .help = "The same as -m"},
    {"-hff --hf-file", "FILE", flag_text, FIELD(hf_file), .help = "The GGUF to take from the repository"},
    {"-hft --hf-token", "TOKEN", flag_text, FIELD(hf_token), .help = "Default: HF_TOKEN, or the saved login"},
    {"--offline", NULL, flag_on, FIELD(offline), .help = "Use only what is already downloaded"},
    {0},
};

/* The deepest nesting that fits the stack of a server's worker. The library has no such limit, since it renders on the
 * caller's stack. */
enum { DEEPEST_TEMPLATE = 2048 };

/* The options whose flags need more than their row says. */
static const flag special[] = {
    {.option = ENGINE_OPTION(device), .set = set_device, .offset = FIELD(engine.device)},
    {.option = ENGINE_OPTION(lora), .set = flag_text_once, .offset = FIELD(engine.lora)},
    {.option = ENGINE_OPTION(draft_model), .set = flag_text, .offset = FIELD(draft_name)},
    {.option = ENGINE_OPTION(no_mtp), .set = flag_on, .offset = FIELD(engine.no_mtp)},
    {.option = ENGINE_OPTION(draft_depth), .set = set_depth, .offset = FIELD(engine.draft_depth)},
    {.option = ENGINE_OPTION(chat_template), .set = set_template, .offset = FIELD(engine.chat_template)},
    {.option = ENGINE_OPTION(max_template_bytes), .set = set_mebibytes, .offset = FIELD(engine.max_template_bytes)},
    {.option = ENGINE_OPTION(max_template_depth),
     .set = flag_u32,
     .offset = FIELD(engine.max_template_depth),
     .max = DEEPEST_TEMPLATE},
    {0},
};

/* These come after the options' flags, so if both have a name, the option's flag gets it. */
static const flag other_flags[] = {
    {"--chat-template-file", "FILE", flag_text, FIELD(chat_template_file), .help = "The chat template, from a file"},
    {"-ctk -ctv --cache-type-k --cache-type-v", "TYPE", set_cache_type, 0, .help = NULL},
    {"--spec-draft-model -hfd -hfrd --hf-repo-draft", "MODEL", flag_text, FIELD(draft_name), .help = NULL},

    {"--spec-type", .set = flag_refused},
    /* llama-server's, and they would change the answer. */
    {"--lora-scaled --control-vector --control-vector-scaled -mm --mmproj --override-kv --rope-scaling "
     "--rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx "
     "--mirostat --context-shift --embedding --embeddings --rerank --reranking",
     .set = flag_refused},
    /* llama-server's, and they tune things that Paceline lacks or always does. */
    {"--jinja --metrics --mlock --mmap --no-mmap -cb --cont-batching -nocb --no-cont-batching -kvu --kv-unified "
     "-no-kvu --no-kv-unified -kvo --kv-offload -nkvo --no-kv-offload --warmup --no-warmup --no-context-shift "
     "--swa-full --slots --no-slots --props --no-webui --no-ui --no-mmproj -cmoe --cpu-moe --repack -nr --no-repack "
     "--perf --no-perf --no-op-offload --no-host --log-prefix --log-timestamps -dio --direct-io -ndio --no-direct-io "
     "--no-log-prefix --no-log-timestamps --log-disable -v --verbose --log-verbose --webui --ui --op-offload "
     "--no-mmproj-auto --no-mmproj-offload --check-tensors --cache-idle-slots --no-cache-idle-slots "
     "-bs --backend-sampling --no-prefill-assistant",
     .set = flag_ignored},
    {"-ngl --gpu-layers --n-gpu-layers -b --batch-size -tb --threads-batch --threads-http -sm --split-mode -ts "
     "--tensor-split -mg --main-gpu -ot --override-tensor -ncmoe --n-cpu-moe --numa --prio --poll -dt --defrag-thold "
     "--keep --cache-reuse -cram --cache-ram -ctxcp --ctx-checkpoints -sps --slot-prompt-similarity -fitt "
     "--fit-target -fitc --fit-ctx --draft-max --draft-n --draft-min --draft-p-min -ngld --gpu-layers-draft -lv "
     "--verbosity --log-verbosity --log-file --slot-save-path --swa-checkpoints -cpent --checkpoint-every-n-tokens "
     "--sleep-idle-seconds -C --cpu-mask -Cr --cpu-range --cpu-strict --prio-batch --poll-batch",
     "VALUE", .set = flag_ignored},
    {"-fa --flash-attn -fit --fit --log-colors", "[on|off|auto|0|1]", .set = flag_ignored},
    {0},
};

flag_group model_flag_group(model_flags *flags) {
    return (flag_group){"Model", model_table, flags};
}

static const option_flags from_table = {engine_option_table, ENGINE_OPTION_COUNT, FIELD(engine), special};

flag_group engine_flag_group(model_flags *flags) {
    static flag table[ENGINE_OPTION_COUNT + COUNT_OF(other_flags)];
    option_flags_list(&from_table, false, other_flags, table);
    return (flag_group){"Engine", table, flags};
}

flag_group engine_limit_flag_group(model_flags *flags) {
    static flag table[ENGINE_OPTION_COUNT + 1];
    option_flags_list(&from_table, true, NULL, table);
    return (flag_group){NULL, table, flags};
}

size_t engine_flag_setting(const flag *f) {
    if (f->set == set_cache_type) return FIELD(engine.kv_type);
    return f->offset == FIELD(chat_template_file) ? FIELD(engine.chat_template) : f->offset;
}

bool model_flags_name_drafter(const model_flags *flags) {
    return flags->draft_name || flags->engine.dflash || flags->engine.mtp;
}

bool model_flags_allow_drafter(const model_flags *flags) {
    const char *mode = ENGINE_CHOICE(&flags->engine, draft);
    return (strcmp(mode, "auto") == 0 || strcmp(mode, "model") == 0) && flags->engine.draft_depth != NO_DRAFTS;
}

bool model_flags_use_draft_model(const model_flags *flags) {
    return model_flags_name_drafter(flags) && model_flags_allow_drafter(flags);
}
