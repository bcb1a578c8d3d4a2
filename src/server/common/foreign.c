#include "server/common/foreign.h"

#include <float.h>
#include <stdio.h>

#include "base/mem.h"
#include "options/request.h"

/* The routes that accept a field. */
typedef enum {
    NO_ROUTE,
    CHATS, /* all that take a conversation */
    TEXTS, /* all that take a text to continue */
    SOME,  /* those that list it in their route_fields */
} accepting_routes;

typedef struct {
    foreign_place place;
    const char *names; /* spaces separate them, and "a.b" is a member of the object a */
    accepting_routes accepted_by;
    const char *advice; /* what to do instead; NULL if there is nothing but to leave it out */

    double off_from, off_to; /* the numbers that are off, with false as 0 and true as 1 */
    const char *off_words;   /* the strings that are off: alone, as a list's items, or as an object's keys */
    bool empty_is_on;        /* an empty object asks for the defaults; otherwise all that is empty is off */
} foreign_field;

#define OFF_AT(number) .off_from = (number), .off_to = (number)
#define OFF_FROM(number) .off_from = (number), .off_to = DBL_MAX
#define OFF_UP_TO(number) .off_from = -DBL_MAX, .off_to = (number)
#define NO_NUMBER_IS_OFF .off_from = 1, .off_to = 0

static const char USE_CHAT[] = "use /v1/chat/completions", AT_TOP_LEVEL[] = "give its members at the top level";

static const char RUNS_NO_TOOLS[] = "the server runs no tools, so offer functions in 'tools' and run them yourself";

static const foreign_field FIELDS[] = {
    /* The conversation. A body may hold it in several forms (messages, input, prompt), and the route picks its own. */
    {FOREIGN_PROMPT, "prompt", SOME, .advice = "nothing is stored, so send all of it as 'input'"},
    {FOREIGN_PROMPT, "input", SOME, .advice = "use /v1/responses"},
    {FOREIGN_PROMPT, "system", SOME, .advice = "put it in a message with the role \"system\""},
    {FOREIGN_PROMPT, "instructions", SOME, .advice = "put it in a message with the role \"system\""},
    {FOREIGN_PROMPT, "previous_response_id conversation context session_params",
     .advice = "nothing is stored, so send the whole conversation"},
    {FOREIGN_PROMPT, "context_management", SOME, .advice = "send only what the model is to see"},
    {FOREIGN_PROMPT, "tools", CHATS, .advice = USE_CHAT},
    {FOREIGN_PROMPT, "mcp_servers", .advice = RUNS_NO_TOOLS},
    {FOREIGN_PROMPT, "web_search_options", .advice = RUNS_NO_TOOLS, .empty_is_on = true},
    {FOREIGN_PROMPT, "tool_choice", CHATS, .advice = USE_CHAT, .off_words = "none auto"},
    {FOREIGN_PROMPT, "functions function_call", .advice = "use 'tools' and 'tool_choice'", .off_words = "none auto"},

    /* The template. A text that is continued has none, and no reasoning. */
    {FOREIGN_PROMPT, "chat_template_kwargs reasoning thinking reasoning_effort output_config.effort", CHATS,
     .advice = USE_CHAT},
    {FOREIGN_PROMPT, "enable_thinking think", CHATS, .advice = USE_CHAT, NO_NUMBER_IS_OFF},
    {FOREIGN_PROMPT, "reasoning_budget reasoning_budget_tokens thinking_budget_tokens thinking_token_budget", CHATS,
     .advice = USE_CHAT, OFF_AT(-1)},
    {FOREIGN_PROMPT, "thinking_budget", .advice = "use 'thinking_budget_tokens'", OFF_AT(-1)},
    {FOREIGN_PROMPT, "chat_template template", .advice = "start the server with --chat-template-file"},
    {FOREIGN_PROMPT, "documents", .advice = "give it in 'chat_template_kwargs', if the template reads it"},
    {FOREIGN_PROMPT, "raw", TEXTS, .advice = "use /v1/completions"},
    {FOREIGN_PROMPT, "add_special_tokens", TEXTS, .advice = "the template decides"},
    {FOREIGN_PROMPT, "add_special_tokens", CHATS, .advice = "send the prompt as token ids", OFF_AT(1)},
    {FOREIGN_PROMPT, "verbosity text.verbosity", CHATS, .advice = "ask for it in the prompt", .off_words = "medium"},

    /* Other inputs. */
    {FOREIGN_PROMPT, .names = "system_prompt generation_prompt suffix input_prefix input_suffix input_extra input_ids "
                              "prompt_embeds images image_data audio_data video_data multimodal_data"},
    {FOREIGN_PROMPT, "truncate_prompt_tokens", OFF_AT(-1)},

    /* Containers of further fields. Some of Ollama's options only concern loading. */
    {FOREIGN_PROMPT, "extra_body extra_params sampling_params", .advice = AT_TOP_LEVEL},
    {FOREIGN_REPLY, "options", .advice = AT_TOP_LEVEL,
     .off_words = "num_ctx num_keep num_batch num_gpu main_gpu num_thread low_vram use_mmap use_mlock numa"},
    {FOREIGN_REPLY, "structured_outputs", .advice = "it may hold json, json_object, regex, choice or grammar",
     .off_words = "json json_object regex choice grammar disable_fallback disable_additional_properties"},

    /* Samplers. */
    {FOREIGN_REPLY, .names = "mirostat mirostat_mode top_a eta_cutoff epsilon_cutoff smoothing_factor penalty_alpha "
                             "no_repeat_ngram_size use_beam_search watermark watermarking negative_prompt vllm_xargs "
                             "logits_processors custom_logit_processor custom_params lora lora_path lora_request"},
    {FOREIGN_REPLY, "tfs_z tfs", OFF_FROM(1)},
    {FOREIGN_REPLY, "dynatemp_range xtc_probability top_n_sigma", OFF_UP_TO(0)},
    {FOREIGN_REPLY, "adaptive_target", OFF_UP_TO(-DBL_MIN)},
    {FOREIGN_REPLY, "min_keep", OFF_UP_TO(1)},
    {FOREIGN_REPLY, "num_beams length_penalty guidance_scale cfg_scale", OFF_AT(1)},
    {FOREIGN_REPLY, "do_sample", .advice = "set 'temperature' to 0", OFF_AT(1)},
    {FOREIGN_REPLY, "sampling_seed", .advice = "use 'seed'", NO_NUMBER_IS_OFF},
    {FOREIGN_REPLY, "best_of", SOME, .advice = "use 'n'", OFF_AT(1)},
    {FOREIGN_REPLY, "bad_words allowed_token_ids", .advice = "use 'logit_bias' or a grammar"},
    {FOREIGN_REPLY, .names = "structural_tag guided_whitespace_pattern reasoning_budget_message"},

    /* Where the reply ends, and what it shows. */
    {FOREIGN_REPLY, .names = "stop_regex repetition_detection n_indent min_length include_stop_str_in_output "
                             "no_stop_trim preserved_tokens audio background"},
    {FOREIGN_REPLY, "t_max_predict_ms", OFF_UP_TO(0)},
    {FOREIGN_REPLY, "output_config.task_budget", .advice = "use 'max_tokens'"},
    {FOREIGN_REPLY, "parse_tool_calls", TEXTS, OFF_AT(1)},
    {FOREIGN_REPLY, "skip_special_tokens", OFF_AT(1)},
    {FOREIGN_REPLY, "modalities", .off_words = "text"},
    {FOREIGN_REPLY, "echo", SOME, .advice = "use /v1/completions"},
    {FOREIGN_REPLY, "reasoning_format", TEXTS, .advice = "reasoning always comes apart from the content",
     .off_words = "auto deepseek"},
    {FOREIGN_REPLY, "include_reasoning separate_reasoning", TEXTS, OFF_AT(1)},
    {FOREIGN_REPLY, .names = "reasoning.exclude"},

    /* What comes beside the text. */
    {FOREIGN_REPLY, "logprobs return_origins", SOME, .advice = USE_CHAT},
    {FOREIGN_REPLY, "top_logprobs", SOME, .advice = USE_CHAT},
    {FOREIGN_REPLY, "n_probs", SOME, .advice = "use /completion"},
    {FOREIGN_REPLY, "prompt_logprobs", .advice = "use 'echo' and 'logprobs' on /v1/completions", NO_NUMBER_IS_OFF},
    {FOREIGN_REPLY, "post_sampling_probs", .advice = "logprobs are those of the raw logits"},
    {FOREIGN_REPLY, .names = "logprob_token_ids return_logprob return_token_ids return_tokens_as_token_ids "
                             "return_prompt_text return_hidden_states return_routed_experts"},
    {FOREIGN_REPLY, "extra_key", .advice = "use 'cache_salt'"},

    /* One dialect's message or tool in another's request. */
    {FOREIGN_MESSAGE, "tool_calls tool_call_id function_call reasoning_content reasoning thinking audio", SOME,
     .advice = USE_CHAT},
    {FOREIGN_MESSAGE, .names = "images"},
    {FOREIGN_MESSAGE, "prefix partial", .advice = "use 'continue_final_message'"},
    {FOREIGN_TOOL, "function", SOME, .advice = USE_CHAT},
    {FOREIGN_TOOL, "input_schema function.input_schema", SOME, .advice = "use 'parameters'"},
    {FOREIGN_TOOL, "parameters", SOME, .advice = "put it in 'function'"},
};

static bool is_off(json_t *value, const foreign_field *field) {
    if (json_is_string(value))
        return !json_string_length(value) || fields_is_word(fields_text(value), field->off_words);
    if (json_is_boolean(value) || json_is_number(value)) {
        double number = json_is_true(value) ? 1 : json_number_value(value);
        return number >= field->off_from && number <= field->off_to;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!fields_is_word(fields_text(json_array_get(value, i)), field->off_words)) return false;
    if (field->empty_is_on && json_is_object(value)) return false;
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member) {
        if (!json_is_null(member) && !(field->off_words && json_is_false(member)) &&
            !fields_is_word(text_from(key), field->off_words))
            return false;
    }
    return true;
}

static json_t *look_up(const json_t *object, pl_string name) {
    const char *dot = memchr(name.data, '.', name.length);
    size_t length = dot ? (size_t)(dot - name.data) : name.length;
    json_t *value = json_object_getn(object, name.data, length);
    return dot ? look_up(value, (pl_string){dot + 1, name.length - length - 1}) : value;
}

void foreign_refuse(const fields *f, const route_fields *accepted, foreign_place place) {
    const char *listed = place == FOREIGN_MESSAGE ? accepted->in_message
                         : place == FOREIGN_TOOL  ? accepted->in_tool
                                                  : accepted->in_request;
    for (const foreign_field *field = FIELDS; field < FIELDS + COUNT_OF(FIELDS); field++) {
        if (field->place != place || field->accepted_by == (accepted->is_chat ? CHATS : TEXTS)) continue;
        pl_string name;
        for (const char *rest = field->names; fields_next_word(&rest, &name);) {
            if (is_off(look_up(f->object, name), field) || fields_is_word(name, listed)) continue;
            char terminated[MAX_FIELD_PATH];
            snprintf(terminated, sizeof terminated, "%.*s", (int)name.length, name.data);
            if (place == FOREIGN_REPLY && request_options_have_field(terminated)) continue; /* it is honoured */
            fields member = fields_member(f, terminated);
            refuse_field(f->refusal, member.path, "is not supported%s; %s", field->accepted_by ? " on this route" : "",
                         field->advice ? field->advice : "leave it out");
        }
    }
}
