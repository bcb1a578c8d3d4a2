/* libpaceline: exact LLM inference.
 *
 * There are three objects. A runtime owns threads. A model is what a file says, without its weights: it can be
 * inspected, and can tokenize and render chats. An engine loads a model's weights and runs any number of requests in
 * one step loop, on a runtime's threads. Given only a path, pl_engine_create makes all three. Submit a request, read
 * its events until PL_EVENT_DONE, then release it.
 *
 * Ownership. What you pass in is copied or finished with when the call returns, except `user` and `drafters`. What you
 * get back is the library's, unless the function says that it is the caller's: free that with pl_free. After a failure
 * there is nothing to free. A pointer may be NULL only where that is stated. An engine keeps its runtime and its model
 * alive, so the three may be given up in any order.
 *
 * Threads. Any thread may call any function, with two rules: one thread at a time reads a given request, and nothing
 * uses an object during or after its destroy or release. Runtimes and engines do not survive fork().
 *
 * Compatibility. Structs that start with `size` may grow at the end, and the others never change. Begin those that you
 * fill with their _INIT macro. Enums may gain values.
 *
 * Text is UTF-8. The library never prints, exits, downloads or reads the environment.
 */
#ifndef PACELINE_PACELINE_H
#define PACELINE_PACELINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define PL_API __attribute__((visibility("default")))

/* ---- Errors ---- */

typedef enum pl_status {
    PL_OK = 0,
    PL_ERR_INVALID = 1,        /* an argument or request field is wrong; the message names it */
    PL_ERR_IO = 2,             /* a file or the network failed */
    PL_ERR_FORMAT = 3,         /* a file is cut or corrupt */
    PL_ERR_UNSUPPORTED = 4,    /* well formed, but not something this release can run */
    PL_ERR_MEMORY = 5,         /* out of memory, or it would be */
    PL_ERR_CONTEXT_LENGTH = 6, /* the prompt does not fit the context */
    PL_ERR_BUSY = 7,           /* the queue is full; try again later */
    PL_ERR_CANCELLED = 8,
} pl_status;

/* Every call that can fail takes one of these, or NULL. It is written only on failure. */
typedef struct pl_error {
    pl_status status;
    char message[508]; /* one line that names the cause */
} pl_error;

/* Of the library in use, such as "0.1.0". */
PL_API const char *pl_version(void);

/* Frees a result that a function says is the caller's. NULL is allowed. */
PL_API void pl_free(void *memory);

/* ---- Runtime ---- */

/* Engines that share a runtime use its threads one step at a time, in order of arrival. That changes no reply. */
typedef struct pl_runtime pl_runtime;

/* Here and in the options of a model and an engine, zero or NULL means the default, which is given in brackets. */
typedef struct pl_runtime_options {
    size_t size;
    uint32_t threads; /* [one for each fast core, within CPU affinity and cgroup quota] */
} pl_runtime_options;

#define PL_RUNTIME_OPTIONS_INIT                                                                                        \
    { .size = sizeof(pl_runtime_options) }

/* The settings in force. It lives as long as the runtime. */
typedef struct pl_runtime_info {
    size_t size;
    uint32_t threads;
    const char *placement; /* says which cores are left out and how memory is spread; NULL if neither applies */
} pl_runtime_info;

/* Starts the threads, which sleep until an engine has work. `*runtime` is yours to release. */
PL_API pl_status pl_runtime_create(const pl_runtime_options *options, pl_runtime **runtime, pl_error *error);

/* The threads end once the engines that use them have been destroyed too. NULL is allowed. */
PL_API void pl_runtime_release(pl_runtime *runtime);

PL_API const pl_runtime_info *pl_runtime_get_info(const pl_runtime *runtime);

/* ---- Model ---- */

typedef struct pl_model pl_model;
typedef int32_t pl_token;

/* How an engine holds the weights of a safetensors model. A GGUF file's weights are used as they are stored. */
typedef enum pl_quant {
    PL_QUANT_DEFAULT = 0, /* q8_0 */
    PL_QUANT_F32 = 1,
    PL_QUANT_F16 = 2,
    PL_QUANT_BF16 = 3,
    PL_QUANT_Q8_0 = 4,
    PL_QUANT_Q4_0 = 5,
} pl_quant;

/* Only `path` is required. */
typedef struct pl_model_options {
    size_t size;

    const char *path; /* a GGUF file, or a folder with config.json and safetensors */
    pl_quant quant;
    /* Reads the tokenizer alone, so the architecture may be any, and the files need hold no weights. Such a model has
     * no chat template and cannot be given to an engine. */
    bool vocab_only;

    const char *chat_template; /* Jinja source [the model's own] */
    const char *tool_format;   /* the name of one in docs/tools.md [the one that the template reveals] */

    /* How a chat is read. Past a limit it is refused with PL_ERR_INVALID. */
    bool trust_special_text;     /* control tokens spelled out in a message act as control tokens */
    uint32_t max_json_depth;     /* [128] */
    uint32_t max_template_depth; /* [1024] */
    uint64_t max_template_steps; /* [100 million, plus 32 for each byte of the chat] */
    uint64_t max_template_bytes; /* of output [256 MiB] */

    /* A line worth logging about the files, valid during the call. It is called only inside pl_model_open, and inside a
     * pl_engine_create that is given this model. It must not call the library. */
    void (*on_notice)(void *user, const char *message);
    void *user;

    const char *lora; /* a LoRA adapter: a GGUF file, or PEFT's folder or the safetensors file in it [none] */
} pl_model_options;

#define PL_MODEL_OPTIONS_INIT                                                                                          \
    { .size = sizeof(pl_model_options) }

/* What the files say. It and all that it points to live as long as the model, and never change. */
typedef struct pl_model_info {
    size_t size;
    uint32_t vocab_size;
    uint32_t longest_token;        /* in bytes */
    pl_token bos_token, eos_token; /* -1 when there is none */

    /* With vocab_only, the rest is zero or NULL. */
    const char *name, *architecture;
    const char *weight_type;                 /* the type that holds most of the weights, such as q4_k */
    uint64_t parameters, weight_bytes;       /* as an engine on the CPU would hold them */
    const char *chat_template, *tool_format; /* NULL when the model only continues text */
    const pl_token *end_tokens;              /* each of them ends a reply */
    uint32_t end_token_count;
    uint32_t trained_context;
    const char *lora; /* the adapter as the options named it, or NULL */
} pl_model_info;

/* Reads the headers, the tokenizer and the chat template, and checks that the model is one that an engine can run. It
 * loads no weights and starts no threads. `*model` is yours to release, and keeps the files open until then. */
PL_API pl_status pl_model_open(const pl_model_options *options, pl_model **model, pl_error *error);

/* Closes the files, once no engine is reading from them. The rest is freed once the engines that use the model have
 * been destroyed too. NULL is allowed. */
PL_API void pl_model_release(pl_model *model);

PL_API const pl_model_info *pl_model_get_info(const pl_model *model);

enum {
    PL_TOKENIZE_ADD_SPECIAL = 1,   /* add what the model puts around a text, such as BOS */
    PL_TOKENIZE_PARSE_SPECIAL = 2, /* control tokens spelled out in the text act as control tokens */
};

/* `*tokens` is the caller's. */
PL_API pl_status pl_model_tokenize(const pl_model *model, const char *text, size_t length, unsigned flags,
                                   pl_token **tokens, size_t *count, pl_error *error);

/* `*text` is the caller's and ends with a NUL. Bytes that are not UTF-8 become U+FFFD. */
PL_API pl_status pl_model_detokenize(const pl_model *model, const pl_token *tokens, size_t count, char **text,
                                     size_t *length, pl_error *error);

/* One token's bytes, which may be part of a character. The model owns them. NULL for an id out of range. */
PL_API const char *pl_model_token_bytes(const pl_model *model, pl_token token, size_t *length);

/* The prompt that `chat` (see pl_request_options) renders to. `*text` is the caller's and ends with a NUL. */
PL_API pl_status pl_model_chat_render(const pl_model *model, const char *chat, size_t chat_length, char **text,
                                      size_t *length, pl_error *error);

/* The tokens of that prompt, however many they are. `*tokens` is the caller's. */
PL_API pl_status pl_model_chat_tokenize(const pl_model *model, const char *chat, size_t chat_length, pl_token **tokens,
                                        size_t *count, pl_error *error);

/* ---- Engine ---- */

typedef struct pl_engine pl_engine;

/* Only `model`, or `opened_model` in its place, is required. */
typedef struct pl_engine_options {
    size_t size;

    const char *model;         /* a GGUF file, or a folder with config.json and safetensors */
    const char *quant;         /* how safetensors weights are held: f32, f16, q8_0, q4_0 [q8_0] */
    const char *kv_type;       /* k12v8, f16, q8_0 [k12v8, or f16 on a GPU] */
    const char *chat_template; /* Jinja source [the model's own] */

    const char *device;    /* cpu; cuda, the first GPU, which never falls back to the CPU [cpu] */
    const char *cpu_isa;   /* auto, scalar, avx2, avxvnni, avx512, amx, neon, i8mm [auto] */
    uint32_t threads;      /* [one for each fast core, within CPU affinity and cgroup quota] */
    uint32_t context_size; /* the longest request, prompt plus output [the model's own, or the pool] */
    uint32_t kv_tokens;    /* the pool that requests and the prefix cache share [half the free memory] */
    uint32_t max_running;  /* requests [16] */
    uint32_t max_waiting;  /* [256] */
    uint32_t ubatch_size;  /* the most prompt tokens in one step [512] */

    /* The prefix cache's disk tier, which engines in any number of processes may share. */
    const char *cache_dir;  /* made if it is missing [none: no disk tier] */
    uint32_t cache_disk_mb; /* the most that the folder holds, in MiB [8192] */

    /* Speculative decoding and fill, which never change an answer. */
    uint32_t draft_depth; /* proposals a round, at most 32 [what measurement shows to be fastest] */
    const char *draft;    /* off; lookup; model, for the drafters given below; auto, for both [auto] */
    const char
        *draft_model;   /* a small model with the same vocabulary, or a head made for this model; as `model` is given */
    const char *dflash; /* a head, beside the one in draft_model */
    const struct pl_drafter *const *drafters; /* up to two of your own, which outlive the engine: see drafter.h */
    size_t drafter_count;
    const char *fill; /* on, off: whether forced and predicted text skips steps [on] */
    bool mtp;         /* fails unless the head in the model's own files can be used [it is used if it can be] */

    /* These cost some speed. */
    bool op_timing;    /* fills pl_stats.ops */
    bool phase_timing; /* fills pl_spec_stats.phases */

    /* How a chat is read. Past a limit it is refused with PL_ERR_INVALID. */
    bool trust_special_text;     /* control tokens spelled out in a message act as control tokens */
    uint32_t max_json_depth;     /* [128] */
    uint32_t max_template_depth; /* [1024] */
    uint64_t max_template_steps; /* [100 million, plus 32 for each byte of the chat] */
    uint64_t max_template_bytes; /* of output [256 MiB] */

    /* A line worth logging, such as a converted tensor or a full disk, valid during the call. Any thread may call it,
     * several at once, until pl_engine_destroy returns. It must not call the library. */
    void (*on_notice)(void *user, const char *message);
    /* Called only inside pl_engine_create, on its thread, from 0 to 1 for each model. False cancels the load. */
    bool (*on_progress)(void *user, double share_loaded);
    void *user;

    const char *tool_format; /* how the model writes tool calls (docs/tools.md) [the one that its template reveals] */

    /* The engine makes a runtime and a model of its own from the fields above, unless it is given them here. A field
     * that the given object has settled must then be left zero: `threads` for a runtime; `model` and the fields that
     * pl_model_options has too, apart from on_notice and user, for a model. */
    pl_runtime *runtime;
    pl_model *opened_model;

    const char *lora; /* a LoRA adapter, as in pl_model_options [none] */

    /* first; or background, where pl_engine_create returns before a CPU's weights are loaded. Requests are served at
     * once, with the same replies, and more slowly until pl_engine_load.weight_bytes_left is 0. The files stay open
     * until then, and if one is written to, requests fail [first] */
    const char *load;

    /* The most memory that weights may hold on the CPU, in MiB [what is free]. Experts beyond it are read from the
     * model's files as they are needed, which changes no reply. Any other model that is larger is refused. */
    uint32_t memory_mb;

    /* A folder in which quantized safetensors are kept, so that later engines need not quantize them. Processes may
     * share it. If it cannot be written, on_notice is told and the engine starts without it. */
    const char *weight_cache; /* made if it is missing [none] */
    uint32_t weight_cache_mb; /* the most that it holds, in MiB [65536] */

    uint32_t : 32; /* an earlier size of the struct had padding here, which a program need not have zeroed */
    bool no_mtp;   /* leaves out the head in the model's own files */
} pl_engine_options;

#define PL_ENGINE_OPTIONS_INIT                                                                                         \
    { .size = sizeof(pl_engine_options) }

/* The model and the settings in force. It and its strings live as long as the engine, and never change. */
typedef struct pl_engine_info {
    size_t size;
    const char *name, *architecture;
    const char *weight_type; /* the type that holds most of the weights, such as q4_k */
    const char *kv_type, *cpu_isa;
    const char *device;        /* cpu or cuda */
    const char *device_model;  /* which GPU; NULL on the CPU */
    const char *chat_template; /* NULL when the model only continues text */
    uint64_t parameters, weight_bytes, kv_bytes_per_token;
    uint32_t vocab_size, trained_context;
    uint32_t threads, context_size, kv_tokens, max_running, max_waiting, ubatch_size;
    pl_token bos_token, eos_token; /* -1 when there is none */

    /* What PL_MODEL_DEFAULT stands for. */
    float temperature, top_p, min_p, repeat_penalty;
    int32_t top_k;

    const char *tool_format; /* NULL when the model only continues text */
    uint32_t longest_token;  /* in bytes, which shows at a glance that a huge text cannot fit the context */

    double typical_p; /* what PL_MODEL_DEFAULT stands for */

    const char *lora; /* the adapter as the options named it, or NULL */

    const char *placement; /* as in pl_runtime_info */

    uint64_t streamed_bytes; /* how much of weight_bytes is not in memory at any time; usually 0 */
} pl_engine_info;

/* What it cost that some experts are not in memory. A hit or a miss is one expert of one layer in one pass. */
typedef struct pl_expert_stats {
    uint64_t hits, misses, bytes_read;
    double read_ms; /* while any read was under way */
    double wait_ms; /* the part of that in which there was nothing to compute */
} pl_expert_stats;

typedef struct pl_engine_load {
    size_t size;
    uint32_t running, waiting;
    uint64_t kv_tokens_live;     /* held by running requests */
    uint64_t kv_tokens_cached;   /* held by the prefix cache alone, and so evictable */
    uint64_t steps, preemptions; /* since the start */
    uint64_t weight_bytes_left;  /* still to be loaded in the background */
    bool loading_failed;         /* they, or experts, cannot be read; on_notice has been told why */
    pl_expert_stats experts;     /* since the start */
} pl_engine_load;

#define PL_ENGINE_LOAD_INIT                                                                                            \
    { .size = sizeof(pl_engine_load) }

/* Loads the model's weights, of which each engine has its own copy, and starts the engine. `*engine` is yours to
 * destroy. */
PL_API pl_status pl_engine_create(const pl_engine_options *options, pl_engine **engine, pl_error *error);

/* Release every request first. Waits for what is being saved to cache_dir. NULL is allowed. */
PL_API void pl_engine_destroy(pl_engine *engine);

PL_API const pl_engine_info *pl_engine_get_info(const pl_engine *engine);

/* The model that the engine was given or has opened. It lives as long as the engine, and is not yours to release. */
PL_API const pl_model *pl_engine_get_model(const pl_engine *engine);

/* Fills `load` with a snapshot. */
PL_API void pl_engine_get_load(pl_engine *engine, pl_engine_load *load);

/* For event loops: an eventfd that becomes readable when any request has new events. Read it, then call
 * pl_request_next with no timeout on each request. The engine owns it. */
PL_API int pl_engine_event_fd(const pl_engine *engine);

/* Each of these is short for the pl_model_ function of the same name, on pl_engine_get_model(engine). */
PL_API pl_status pl_tokenize(const pl_engine *engine, const char *text, size_t length, unsigned flags,
                             pl_token **tokens, size_t *count, pl_error *error);
PL_API pl_status pl_detokenize(const pl_engine *engine, const pl_token *tokens, size_t count, char **text,
                               size_t *length, pl_error *error);
PL_API const char *pl_token_bytes(const pl_engine *engine, pl_token token, size_t *length);
PL_API pl_status pl_chat_render(const pl_engine *engine, const char *chat, size_t chat_length, char **text,
                                size_t *length, pl_error *error);
PL_API pl_status pl_chat_tokenize(const pl_engine *engine, const char *chat, size_t chat_length, pl_token **tokens,
                                  size_t *count, pl_error *error);

/* ---- Requests ---- */

typedef struct pl_request pl_request;

/* It need not end with a NUL. In options, a NULL `data` means absent. */
typedef struct pl_string {
    const char *data;
    size_t length;
} pl_string;

typedef struct pl_logit_bias {
    pl_token token;
    float bias; /* -INFINITY bans the token */
} pl_logit_bias;

/* In a sampling field: take the value from the model's generation config. */
#define PL_MODEL_DEFAULT (-1)
#define PL_NO_LIMIT UINT32_MAX

typedef struct pl_request_options {
    size_t size;

    /* The prompt: set exactly one of these four. A chat is JSON in OpenAI's form: {"messages": [...]}, optionally with
     * "tools", "tool_choice", "parallel_tool_calls", "chat_template_kwargs" and "continue_final_message". */
    pl_string chat;
    pl_string text; /* continued as it is, after BOS if the model uses one and the text lacks it */
    const pl_token *tokens;
    size_t token_count;
    const pl_request *sibling; /* an unreleased request: shares its prompt, grammar, cache settings, prefill */

    uint32_t max_tokens; /* clamped to the context; 0 only computes the prompt */
    uint64_t seed;       /* 0 is a seed like any other: vary it for varied replies */
    float temperature;   /* 0 is greedy */
    int32_t top_k;       /* 0 is off */
    float top_p, min_p;
    float repeat_penalty;
    uint32_t repeat_last_n; /* how far back repeat_penalty looks, prompt included */
    float presence_penalty, frequency_penalty;
    const pl_logit_bias *logit_bias;
    size_t logit_bias_count;
    const pl_string *stop; /* at most 256, of 1 to 1,024 bytes; one may be a control token's spelling */
    size_t stop_count;
    bool ignore_eos; /* bans the end tokens */

    bool logprobs;         /* of the raw logits */
    bool prompt_logprobs;  /* sends a PL_EVENT_PROMPT_TOKEN for each prompt token */
    uint32_t top_logprobs; /* this many alternatives with each logprob, at most 1,024 */

    bool cache_prompt;    /* false: neither reads nor feeds anything remembered across requests */
    pl_string cache_salt; /* requests share cached state only under the same salt */
    int64_t t_entry_us;   /* CLOCK_MONOTONIC when the request reached you; 0 means now */

    uint32_t reasoning_budget; /* a chat's reasoning is closed after this many tokens */
    pl_string json_schema;     /* the content must satisfy it (docs/schemas.md); {"type": "object"} is any object */
    pl_string prediction;      /* text that the reply may repeat, within the context; it never changes the answer */
    pl_string grammar;         /* GBNF that the content must match (docs/grammars.md), in place of json_schema */

    /* DRY: a token that would lengthen a repeat of n tokens, n at least dry_allowed_length, loses
     * dry_multiplier * dry_base ^ (n - dry_allowed_length) from its logit. A multiplier of 0 is off. */
    float dry_multiplier, dry_base;
    uint32_t dry_allowed_length;
    uint32_t dry_penalty_last_n; /* how far back it looks, prompt included */
    /* Texts that no repeat reaches across: at most 64, of 1 to 64 bytes. NULL means a newline, :, " and *. */
    const pl_string *dry_sequence_breakers;
    size_t dry_sequence_breaker_count;

    /* With text or tokens: an unreleased request, not a chat, that this one was asked for together with. Its compiled
     * json_schema or grammar is used in place of this one's, and the two are scheduled as one group, as siblings are.
     */
    const pl_request *peer;

    pl_string regex;                /* the whole content must match it (docs/grammars.md), in place of json_schema */
    const pl_token *stop_token_ids; /* at most 256; each ends the reply as an end token does, and gives no text */
    size_t stop_token_id_count;
    uint32_t min_tokens; /* until the reply has this many, end and stop tokens are banned and stop strings ignored */

    double typical_p; /* locally typical sampling, after top_k and before top_p; 1 is off */

    /* Each of the prompt's last this many tokens gets a PL_EVENT_PROMPT_TOKEN with its logprob and `logits`. The tokens
     * before them may come from the cache. An unread event holds 4 * vocab_size bytes, so score a long text through
     * prompts that grow by a few dozen tokens. */
    uint32_t prompt_logits;
} pl_request_options;

#define PL_REQUEST_OPTIONS_INIT                                                                                        \
    {                                                                                                                  \
        .size = sizeof(pl_request_options), .max_tokens = PL_NO_LIMIT, .temperature = PL_MODEL_DEFAULT,                \
        .top_k = PL_MODEL_DEFAULT, .top_p = PL_MODEL_DEFAULT, .min_p = PL_MODEL_DEFAULT,                               \
        .repeat_penalty = PL_MODEL_DEFAULT, .repeat_last_n = PL_NO_LIMIT, .cache_prompt = true,                        \
        .reasoning_budget = PL_NO_LIMIT, .dry_base = 1.75f, .dry_allowed_length = 2, .dry_penalty_last_n = 64,         \
        .typical_p = PL_MODEL_DEFAULT                                                                                  \
    }

typedef enum pl_finish {
    PL_FINISH_STOP = 0,   /* an end token or a stop string */
    PL_FINISH_LENGTH = 1, /* max_tokens, or the end of the context */
    PL_FINISH_CANCELLED = 2,
    PL_FINISH_ERROR = 3,
} pl_finish;

typedef enum pl_cache_tier { PL_TIER_NONE = 0, PL_TIER_RAM = 1, PL_TIER_DISK = 2 } pl_cache_tier;

typedef struct pl_op_time {
    const char *name;
    double ms;
} pl_op_time;

typedef struct pl_drafter_stats {
    const char *name;
    uint32_t drafted, accepted;
} pl_drafter_stats;

/* What speculation did for a request. A round is a decode pass. */
typedef struct pl_spec_stats {
    size_t size;
    uint32_t rounds, drafted, accepted, rejected, target_calls, forwards_saved;
    double tokens_per_forward;
    const pl_drafter_stats *by_drafter;
    size_t drafter_count;
    const uint8_t *acceptance_lengths;                /* one for each round */
    const uint32_t *drafted_by_pos, *accepted_by_pos; /* entry p counts the rounds with more than p */
    uint32_t position_count;
    const pl_op_time *phases; /* with phase_timing */
    size_t phase_count;
} pl_spec_stats;

/* Tokens that needed no pass of their own: forced by a grammar (strict), or predicted and confirmed (echo). */
typedef struct pl_fill_stats {
    size_t size;
    uint32_t strict, echo, injected, events, decode_steps;
    const uint32_t *span_lens; /* one for each event */
    uint32_t verify_events, verify_accepted, verify_rejected;
} pl_fill_stats;

/* Where a request's time went. docs/statistics.md defines each field. */
typedef struct pl_stats {
    size_t size;
    uint32_t prompt_tokens, cached_tokens, generated_tokens;
    pl_finish finish;
    double prefill_ms, decode_ms;

    int64_t t_entry_us, t_first_token_us;
    double ttft_ms;
    bool first_token, batch_prefill;
    double tokenize_ms, queue_ms, kv_reset_ms, embed_ms, prefill_wall_ms, sample_ms; /* these tile ttft_ms */
    double prefill_gpu_span_ms;                                                      /* -1 on the CPU */
    uint32_t prefix_prev_cached_tokens, prefix_reusable_tokens;
    pl_cache_tier prefix_tier;
    uint32_t spec_drafted, spec_accepted, spec_passes, spec_draft_calls;
    double spec_draft_ms;
    const pl_op_time *ops; /* with op_timing */
    size_t op_count;
    const pl_spec_stats *spec; /* NULL unless a drafter was armed */
    const pl_fill_stats *fill; /* NULL unless fill was armed */
    const char *warning;       /* what part of the request the model was not given, and why; usually NULL */
    double load_ms; /* the part of queue_ms, embed_ms and prefill_wall_ms that went on weights not yet loaded */
    pl_expert_stats experts; /* of the passes that the request had rows in; zero if all weights are in memory */
} pl_stats;

typedef enum pl_event_kind {
    PL_EVENT_PROMPT_TOKEN = 0,
    PL_EVENT_TOKEN = 1,
    PL_EVENT_DONE = 2, /* exactly one, the last */
} pl_event_kind;

/* How a generated token came. The token itself is the same either way. Later releases may add values. */
typedef enum pl_origin {
    PL_ORIGIN_SAMPLED = 0,
    PL_ORIGIN_DRAFTED = 1,   /* a drafter proposed it, and the model agreed */
    PL_ORIGIN_FORCED = 2,    /* filled in: the schema, a call's form or the reasoning budget left no choice */
    PL_ORIGIN_PREDICTED = 3, /* filled in from the prediction or the reply's layout, and the model agreed */
} pl_origin;

typedef struct pl_candidate {
    pl_token token;
    float logprob;
} pl_candidate;

/* A piece of a tool call. A call's pieces come in order, and before those of the next call. */
typedef struct pl_call_delta {
    uint32_t index;      /* of the call in the reply */
    const char *name;    /* in its first piece, and otherwise NULL; it lives as long as the request */
    pl_string arguments; /* together a JSON object, unless the reply is cut short */
} pl_call_delta;

typedef struct pl_event {
    size_t size;
    pl_event_kind kind;
    pl_origin origin; /* of a PL_EVENT_TOKEN */
    int64_t t_us;     /* CLOCK_MONOTONIC when the engine produced it */

    /* New text, in whole characters; either may be empty, and PL_EVENT_DONE may carry what was held back.
     * Only a chat request has reasoning. */
    pl_string text, reasoning;

    pl_token token; /* -1 in PL_EVENT_DONE */
    float logprob;  /* NaN when not asked for, and for the first prompt token */
    const pl_candidate *top;
    size_t top_count;

    /* PL_EVENT_DONE only. */
    const pl_stats *stats;
    int32_t stop_index;    /* which stop string ended the request, or -1 */
    const pl_error *error; /* with PL_FINISH_ERROR, otherwise NULL */

    const pl_call_delta *calls; /* in a chat with tools; they follow this event's text */
    size_t call_count;

    const float *logits; /* with prompt_logits: the vocab_size logits that `logprob` comes from; otherwise NULL */
} pl_event;

/* Renders and tokenizes the prompt, compiles any schema and looks in cache_dir, all on the calling thread, so an event
 * loop should leave it to a worker. Then queues the request. `*request` is yours to release. */
PL_API pl_status pl_request_submit(pl_engine *engine, const pl_request_options *options, pl_request **request,
                                   pl_error *error);

/* The next event, or NULL if none comes within timeout_ms (negative: no limit) or PL_EVENT_DONE has been read.
 * It and all that it points to are valid until the next call; PL_EVENT_DONE, until the release. */
PL_API const pl_event *pl_request_next(pl_request *request, int timeout_ms);

/* The prompt's ids, which live as long as the request. */
PL_API const pl_token *pl_request_prompt(const pl_request *request, size_t *count);

/* About how many bytes the request holds outside the pool: its tokens, its grammar, and events that have not been read.
 * The engine never waits for a reader, so cancel a request that holds too much. It may be called while another thread
 * reads. */
PL_API size_t pl_request_memory(const pl_request *request);

/* Ends the request within a step; PL_EVENT_DONE still follows. It may be called while another thread reads. */
PL_API void pl_request_cancel(pl_request *request);

/* Cancels the request if it is still running, and frees it. Does not block. NULL is allowed. */
PL_API void pl_request_release(pl_request *request);

#ifdef __cplusplus
}
#endif

#endif
