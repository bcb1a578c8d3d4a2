/* `paceline inspect`: describes a model without loading it. The shapes and tensor types that it prints are more than
 * pl_model_info promises, so it reads those from the model's source. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/model.h"
#include "base/json_node.h"
#include "base/mem.h"
#include "base/os.h"
#include "cli/commands.h"
#include "cli/model_resolve.h"
#include "cli/model_word.h"
#include "cli/terminal.h"
#include "loader/source.h"
#include "options/request.h"
#include "runner/footprint.h"
#include "runner/model.h"
#include "tokenizer/tokenizer.h"

typedef struct {
    model_flags model;
    const char *quant, *lora, *kv_type, *tool_format;
    uint32_t context;
    bool json;
} inspect_settings;

static const flag inspect_flags[] = {
    {"-c --ctx-size", "N", flag_u32, offsetof(inspect_settings, context),
     .help = "The tokens to count memory for. Default: the model's own context"},
    {"--quant", "f32|f16|q8_0|q4_0", flag_choice, offsetof(inspect_settings, quant),
     .help = "How safetensors weights would be held. Default q8_0"},
    {"--lora", "FILE", flag_text_once, offsetof(inspect_settings, lora),
     .help = "A LoRA adapter to check against the model"},
    {"--kv-type -ctk -ctv", "k12v8|f16|q8_0", flag_choice, offsetof(inspect_settings, kv_type),
     .help = "How keys and values would be held. Default f16"},
    {"--tool-format", "NAME", flag_text, offsetof(inspect_settings, tool_format),
     .help = "How the model would write tool calls. Default: the format that its template reveals"},
    {"--json", NULL, flag_on, offsetof(inspect_settings, json),
     .help = "Print one JSON object, with the chat template"},
    {0},
};

typedef struct {
    const model_config *config;
    const model_info *info;
    const tokenizer *tokenizer;
    const char *tool_format;
    kv_type kv;
    model_summary sizes;
    model_footprint footprint;
    uint32_t context;
    uint64_t kv_bytes_per_token, kv_bytes, state_bytes;
    const option_spec *sampling[REQUEST_OPTION_COUNT]; /* those that the model sets */
    size_t sampling_count;
} report;

static report make_report(const model_source *source, uint32_t context, kv_type kv) {
    report r = {source_config(source), source_info(source), source_tokenizer(source), .kv = kv};
    r.context = context ? context : r.config->trained_context;
    state_sizes sizes = model_state_sizes(r.config, kv);
    r.kv_bytes_per_token = sizes.page_bytes / PAGE_TOKENS;
    r.state_bytes = sizes.block_bytes[GROUP_RECURRENT];
    r.kv_bytes = r.kv_bytes_per_token * r.context + r.state_bytes +
                 sizes.block_bytes[GROUP_WINDOWED] / PAGE_TOKENS * MIN(r.context, sizes.window);
    r.sizes = model_config_summary(r.config);
    FOR_EACH_REQUEST_OPTION(option) {
        if (option->from_model && option_get(option, &r.info->sampling) != PL_MODEL_DEFAULT)
            r.sampling[r.sampling_count++] = option;
    }
    return r;
}

/* ---- For people ---- */

typedef struct {
    char text[24];
} amount;

static amount bytes_text(uint64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT_OF(units); unit++) value /= 1024;
    amount out;
    snprintf(out.text, sizeof out.text, "%.1f %s", value, units[unit]);
    return out;
}

static void write_shape(const report *r, buf *out) {
    const model_config *c = r->config;
    double millions = (double)r->info->parameters / 1e6;
    buf_printf(out, "name           %s\narchitecture   %s\n", r->info->name, c->architecture);
    buf_printf(out, "parameters     %.4g %s\n", millions < 1000 ? millions : millions / 1000,
               millions < 1000 ? "million" : "billion");
    buf_printf(out, "layers         %u, width %u", c->blocks, c->width);
    if (r->sizes.ffn_width) buf_printf(out, ", feed-forward %u", r->sizes.ffn_width);
    if (r->sizes.experts)
        buf_printf(out, "\nexperts        %u of width %u, %u for each token", r->sizes.experts, r->sizes.expert_width,
                   r->sizes.experts_used);
    if (r->sizes.shared_width) buf_printf(out, ", and a shared one of %u", r->sizes.shared_width);
    if (r->sizes.recurrent_layers) {
        buf_printf(out, "\nrecurrent      %u layers, ", r->sizes.recurrent_layers);
        if (r->sizes.recurrent_heads)
            buf_printf(out, "%u heads of %u, ", r->sizes.recurrent_heads, r->sizes.recurrent_head_dim);
        buf_printf(out, "%s a state", bytes_text(r->state_bytes).text);
    }
    buf_putc(out, '\n');
    buf_printf(out, "attention      %u heads of %u, ", r->sizes.heads, r->sizes.head_dim);
    if (r->sizes.latent_dim)
        buf_printf(out, "a latent of %u for keys and values", r->sizes.latent_dim);
    else
        buf_printf(out, "%u for keys and values", r->sizes.kv_heads);
    if (r->sizes.window) buf_printf(out, ", sliding window %u", r->sizes.window);
    buf_printf(out, "\ncontext        %u tokens\nvocabulary     %u tokens\n", c->trained_context, c->vocab_size);
}

static void write_usage(const report *r, buf *out) {
    const model_info *info = r->info;
    if (info->lora.path)
        buf_printf(out, "LoRA adapter   %s: %" PRIu32 " matrices, rank up to %" PRIu32 ", %s\n", info->lora.path,
                   info->lora.matrices, info->lora.rank, bytes_text(info->lora.bytes).text);
    buf_printf(out, "chat template  %s\n", info->chat_template ? "yes" : "none: the model only continues text");
    if (r->tool_format) buf_printf(out, "tool format    %s\n", r->tool_format);
    buf_printf(out, "end tokens     %s", info->end_token_count ? "" : "none");
    for (uint32_t i = 0; i < info->end_token_count; i++) {
        pl_string text = tokenizer_token_bytes(r->tokenizer, info->end_tokens[i]);
        buf_printf(out, "%s%d ", i ? ", " : "", info->end_tokens[i]);
        json_write_string(out, text.data, text.length);
    }
    buf_printf(out, "\nsampling       %s", r->sampling_count ? "" : "no defaults of its own");
    for (size_t i = 0; i < r->sampling_count; i++)
        buf_printf(out, "%s%s %g", i ? ", " : "", r->sampling[i]->name, option_get(r->sampling[i], &r->info->sampling));
    buf_putc(out, '\n');
}

/* With every expert left in the file, where that is possible. */
static uint64_t least_bytes(const report *r) {
    uint64_t total = r->info->weight_bytes + r->kv_bytes;
    return model_can_stream(&r->footprint)
               ? total - r->footprint.expert_bytes + expert_buffer_bytes(r->footprint.largest_expert_bytes)
               : total;
}

static void write_total(buf *out, const char *name, uint64_t bytes, uint64_t free_bytes) {
    buf_printf(out, "  %-12s %10s", name, bytes_text(bytes).text);
    if (free_bytes != UINT64_MAX)
        buf_printf(out, "  (%s the %s that is free)", bytes <= free_bytes ? "fits in" : "more than",
                   bytes_text(free_bytes).text);
    buf_putc(out, '\n');
}

static void write_memory(const report *r, buf *out) {
    buf_puts(out, "\ntype    tensors     parameters       size\n");
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++) {
        const type_usage *usage = &r->info->types[type];
        if (usage->tensors)
            buf_printf(out, "%-7s %7" PRIu64 " %14" PRIu64 " %10s\n", quant_traits_of(type)->name, usage->tensors,
                       usage->parameters, bytes_text(usage->bytes).text);
    }
    uint64_t total = r->info->weight_bytes + r->kv_bytes, free_bytes = os_free_memory(NULL);
    buf_printf(out, "\nmemory for %u tokens\n", r->context);
    buf_printf(out, "  weights      %10s\n", bytes_text(r->info->weight_bytes).text);
    uint64_t experts = r->footprint.expert_bytes;
    if (experts)
        buf_printf(out, "    experts    %10s  (%s)\n", bytes_text(experts).text,
                   r->footprint.experts_are_stored ? "those that do not fit are read from the file as they are needed"
                                                   : "all must fit, unless the model is converted to GGUF");
    buf_printf(out, "  KV cache     %10s  (%s, %s a token)\n", bytes_text(r->kv_bytes).text, kv_type_name(r->kv),
               bytes_text(r->kv_bytes_per_token).text);
    write_total(out, "total", total, free_bytes);
    if (least_bytes(r) < total) write_total(out, "at least", least_bytes(r), free_bytes);
}

/* ---- For scripts ---- */

static json_t *text_or_null(const char *text) {
    return text ? node_string(text) : json_null();
}

static json_t *count(uint64_t value) {
    return json_integer((json_int_t)value);
}

static json_t *types_json(const model_info *info) {
    json_t *types = json_object();
    for (uint32_t type = 0; type < QUANT_TYPE_END; type++) {
        const type_usage *usage = &info->types[type];
        if (!usage->tensors) continue;
        json_t *totals = NODE_OBJECT({"tensors", count(usage->tensors)}, {"parameters", count(usage->parameters)},
                                     {"bytes", count(usage->bytes)});
        types = node_set(types, quant_traits_of(type)->name, totals);
    }
    return types;
}

static json_t *lora_json(const lora_summary *lora) {
    if (!lora->path) return json_null();
    return NODE_OBJECT({"path", node_string(lora->path)}, {"matrices", count(lora->matrices)},
                       {"rank", count(lora->rank)}, {"parameters", count(lora->parameters)},
                       {"bytes", count(lora->bytes)});
}

static void write_json(const report *r, buf *out) {
    const model_config *c = r->config;
    const model_info *info = r->info;
    json_t *end_tokens = json_array(), *sampling = json_object();
    for (uint32_t i = 0; i < info->end_token_count; i++)
        end_tokens = node_append(end_tokens, json_integer(info->end_tokens[i]));
    for (size_t i = 0; i < r->sampling_count; i++)
        sampling =
            node_set(sampling, r->sampling[i]->name, node_float((float)option_get(r->sampling[i], &info->sampling)));
    /* clang-format off */
    json_t *memory = NODE_OBJECT(
        {"tokens", count(r->context)},
        {"weight_bytes", count(info->weight_bytes)},
        {"kv_bytes_per_token", count(r->kv_bytes_per_token)},
        {"kv_bytes", count(r->kv_bytes)},
        {"total_bytes", count(info->weight_bytes + r->kv_bytes)},
        {"expert_bytes", count(r->footprint.expert_bytes)},
        {"least_bytes", count(least_bytes(r))});
    json_t *root = NODE_OBJECT(
        {"name", text_or_null(info->name)},
        {"architecture", text_or_null(c->architecture)},
        {"weight_type", text_or_null(info->weight_type)},
        {"chat_template", text_or_null(info->chat_template)},
        {"tool_chat_template", text_or_null(info->tool_chat_template)},
        {"tool_format", text_or_null(r->tool_format)},
        {"experts", count(r->sizes.experts)},
        {"experts_used", count(r->sizes.experts_used)},
        {"recurrent_layers", count(r->sizes.recurrent_layers)},
        {"state_bytes", count(r->state_bytes)},
        {"parameters", count(info->parameters)},
        {"layers", count(c->blocks)},
        {"width", count(c->width)},
        {"ffn_width", count(r->sizes.ffn_width ? r->sizes.ffn_width : r->sizes.shared_width)},
        {"heads", count(r->sizes.heads)},
        {"kv_heads", count(r->sizes.kv_heads)},
        {"head_dim", count(r->sizes.head_dim)},
        {"sliding_window", count(r->sizes.window)},
        {"trained_context", count(c->trained_context)},
        {"vocab_size", count(c->vocab_size)},
        {"end_tokens", end_tokens},
        {"sampling", sampling},
        {"lora", lora_json(&info->lora)},
        {"types", types_json(info)},
        {"memory", memory});
    /* clang-format on */
    out->failed |= !root;
    if (root) json_write_spaced(out, root);
    buf_putc(out, '\n');
    json_decref(root);
}

static pl_status print_report(const report *r, bool as_json, pl_error *error) {
    buf out = {0};
    if (as_json) {
        write_json(r, &out);
    } else {
        write_shape(r, &out);
        write_usage(r, &out);
        write_memory(r, &out);
    }
    pl_status status = !out.failed && terminal_write(stdout, out.data, out.length) ? PL_OK : error_no_memory(error);
    buf_free(&out);
    return status;
}

static pl_status inspect(const inspect_settings *settings, const char *path, pl_error *error) {
    kv_type kv = KV_CPU_DEFAULT;
    pl_model_options options = {.size = sizeof options,
                                .path = path,
                                .lora = settings->lora,
                                .tool_format = settings->tool_format,
                                .on_notice = cli_notices.send};
    pl_model *model;
    TRY(kv_type_parse(settings->kv_type, &kv, error));
    TRY(model_parse_quant(settings->quant, &options.quant, error));
    TRY(pl_model_open(&options, &model, error));
    report r = make_report(model->source, settings->context, kv);
    r.tool_format = pl_model_get_info(model)->tool_format;
    if (r.context > r.config->trained_context)
        cli_notice("the model's own context is %u tokens", r.config->trained_context);
    pl_status status = model_measure(r.config, source_tensors(model->source), &r.footprint, error);
    r.footprint.experts_are_stored |= source_quantized_from(model->source) != NULL; /* in the weight cache */
    if (status == PL_OK) status = print_report(&r, settings->json, error);
    pl_model_release(model);
    return status;
}

int command_inspect(int argc, char **argv) {
    inspect_settings settings = {.model.purpose = HUB_FOR_HEADERS};
    const flag_syntax syntax = {
        .usage = "inspect [-m] MODEL [-c N]",
        .about = "Shows a model's architecture, its tensor types, and the memory that its weights and KV cache need. "
                 "Checks the files' structure, and neither loads nor downloads weights.",
        .groups = (const flag_group[]){model_flag_group(&settings.model), {"Report", inspect_flags, &settings}, {0}},
    };
    int exit_code;
    if (!model_word_parse(&syntax, argc, argv, &settings.model, &exit_code)) return exit_code;

    local_model model;
    pl_error error;
    pl_status status = model_resolve(&settings.model, &model, &error);
    if (status == PL_OK) status = inspect(&settings, model.path, &error);
    local_model_free(&model);
    return cli_exit_code(status, &error);
}
