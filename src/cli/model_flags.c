#include "cli/model_flags.h"

#include <string.h>
#include <strings.h>

#include "base/pool.h"
#include "paceline/drafter.h"

#define FIELD(name) offsetof(model_flags, name)

/* llama-server spells "the default" as -1. */
static pl_status set_count(const flag *f, const char *text, void *field, pl_error *error) {
    return flag_u32(f, strcmp(text, "-1") == 0 || strcmp(text, "auto") == 0 ? "0" : text, field, error);
}

/* llama-server says none for the CPU, and numbers its GPUs. */
static pl_status set_device(const flag *f, const char *text, void *field, pl_error *error) {
    if (strcasecmp(text, "cuda") == 0 || strcasecmp(text, "cuda0") == 0) return flag_text(f, "cuda", field, error);
    if (strncasecmp(text, "cuda", 4) == 0)
        return error_set(error, PL_ERR_UNSUPPORTED,
                         "Paceline runs on one GPU: give cuda, and choose which with CUDA_VISIBLE_DEVICES");
    return flag_choice(f, strcmp(text, "none") == 0 ? "cpu" : text, field, error);
}

/* llama-server types keys and values apart. Here they share a type, so two that differ cannot both be honoured. */
static pl_status set_half_of_kv(const flag *f, const char *text, void *field, pl_error *error) {
    model_flags *flags = field;
    if (flags->half_of_kv && strcmp(flags->half_of_kv, text) != 0)
        return error_set(error, PL_ERR_INVALID, "keys and values share one type, and %s was given; use --kv-type",
                         flags->half_of_kv);
    flags->half_of_kv = text;
    return flag_choice(f, text, &flags->engine.kv_type, error);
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

static const flag engine_table[] = {
    {"-t --threads", "N", set_count, FIELD(engine.threads), .max = POOL_MAX_THREADS,
     .help = "Default: the least of physical cores, CPU affinity and cgroup quota"},
    {"-c --ctx-size", "N", flag_u32, FIELD(engine.context_size),
     .help = "The longest request in tokens, prompt plus output. Default: the model's own, or the pool if smaller"},
    {"--kv-tokens", "N", flag_u32, FIELD(engine.kv_tokens),
     .help = "The pool that requests and the prefix cache share. Default: half the free memory of the device"},
    {"--cache-dir", "DIR", flag_text, FIELD(engine.cache_dir),
     .help = "Keep the prefix cache in this folder too, across restarts. Processes may share it. Default: none"},
    {"--cache-disk-mb", "N", flag_u32, FIELD(engine.cache_disk_mb), .min = 1,
     .help = "The most that --cache-dir holds, in MiB. Default 8192"},
    {"-np --parallel", "N", set_count, FIELD(engine.max_running), .help = "Requests running at once. Default 16"},
    {"--max-queue", "N", flag_u32, FIELD(engine.max_waiting), .min = 1, .help = "Requests waiting. Default 256"},
    {"-ub --ubatch-size", "N", flag_u32, FIELD(engine.ubatch_size), .min = 1,
     .help = "The most prompt tokens in one step. Default 512"},
    {"--quant", "f32|f16|q8_0|q4_0", flag_choice, FIELD(engine.quant),
     .help = "How safetensors weights are held. Default q8_0. GGUF weights are used as stored"},
    {"--kv-type", "f16|q8_0", flag_choice, FIELD(engine.kv_type),
     .help = "How keys and values are held. Default f16. -ctk and -ctv set it too"},
    {"-ctk -ctv --cache-type-k --cache-type-v", "f16|q8_0", set_half_of_kv, 0, .help = NULL},
    {"--cpu-isa", "auto|scalar|avx2|avxvnni|avx512|neon", flag_choice, FIELD(engine.cpu_isa),
     .help = "The kernels to use; all give the same bits. Default auto"},
    {"-dev --device", "cpu|cuda", set_device, FIELD(engine.device), .help = "Where the model runs. Default cpu"},
    {"--draft", "auto|off|lookup|model", flag_choice, FIELD(engine.draft),
     .help = "Speculative decoding, which never changes the answer. Default auto: lookup, with any drafter below"},
    {"-md --model-draft", "MODEL", flag_text, FIELD(draft_name),
     .help = "A small model with the same vocabulary, to draft with"},
    {"--spec-draft-model -hfd -hfrd --hf-repo-draft", "MODEL", flag_text, FIELD(draft_name), .help = NULL},
    {"--dflash", "MODEL", flag_text, FIELD(engine.dflash),
     .help = "A DFlash or DFlash2 head made for this model, to draft with"},
    {"--mtp", NULL, flag_on, FIELD(engine.mtp), .help = "Draft with a Qwen3.5-family model's own MTP head"},
    {"--draft-depth", "auto|N", set_depth, FIELD(engine.draft_depth), .max = PL_DRAFT_MAX_DEPTH,
     .help = "Proposals a round. Default auto: as many as measurement shows to pay"},
    {"--fill", "on|off", flag_choice, FIELD(engine.fill),
     .help = "Lets forced and predicted text skip passes, which never changes the answer. Default on"},
    {"--chat-template-file", "FILE", flag_text, FIELD(chat_template_file), .help = "Replaces the model's template"},
    {"--chat-template", "JINJA", set_template, FIELD(engine.chat_template),
     .help = "The same, as text or the name chatml"},
    {"--tool-format", "NAME", flag_text, FIELD(engine.tool_format),
     .help = "How the model writes tool calls. Default: the format that its template reveals"},
    {"--trust-special-text", NULL, flag_on, FIELD(engine.trust_special_text),
     .help = "Let control tokens spelled out in a message act as control tokens, as transformers does"},
    {"--op-timing", NULL, flag_on, FIELD(engine.op_timing), .help = "Time the prefill by operation, at some cost"},
    {"--phase-timing", NULL, flag_on, FIELD(engine.phase_timing), .help = "Time the phases of speculation's rounds"},

    {"--spec-type", .set = flag_refused},
    /* llama-server's, and they would change the answer. */
    {"--lora --lora-scaled --control-vector --control-vector-scaled -mm --mmproj --override-kv --rope-scaling "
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

flag_group engine_flag_group(model_flags *flags) {
    return (flag_group){"Engine", engine_table, flags};
}

size_t engine_flag_setting(const flag *f) {
    if (f->set == set_half_of_kv) return FIELD(engine.kv_type);
    return f->offset == FIELD(chat_template_file) ? FIELD(engine.chat_template) : f->offset;
}

bool model_flags_use_draft_model(const model_flags *flags) {
    const char *mode = flags->engine.draft ? flags->engine.draft : "auto";
    bool allowed = strcmp(mode, "auto") == 0 || strcmp(mode, "model") == 0;
    return (flags->draft_name || flags->engine.dflash || flags->engine.mtp) && allowed &&
           flags->engine.draft_depth != NO_DRAFTS;
}
