#include "loader/ollama.h"

#include "base/mem.h"
#include "base/text.h"

enum { LAYERS_1B = 26, LAYERS_4B = 34, LAYERS_12B = 48, LAYERS_27B = 62 };

/* Gemma has no system role: such a message opens the first turn. */
const char ollama_gemma_template[] =
    "{{ bos_token }}"
    "{% set has_system = messages[0].role == 'system' %}"
    "{% for message in messages[1 if has_system else 0:] %}"
    "{{ '<start_of_turn>' + ('model' if message.role == 'assistant' else 'user') + '\\n' }}"
    "{% if has_system and loop.first %}{{ messages[0].content + '\\n\\n' }}{% endif %}"
    "{{ message.content | trim }}{{ '<end_of_turn>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<start_of_turn>model\\n' }}{% endif %}";

bool ollama_wrote_gemma(const gguf_file *gguf) {
    static const char *const own_keys[] = {"gemma3.rope.local.freq_base", "gemma3.rope.global.freq_base",
                                           "gemma3.mm.tokens_per_image", "gemma3.vision.block_count"};
    pl_string name = {0};
    if (gguf_get_string(gguf, "general.architecture", &name, NULL) != PL_OK || !text_is(name, "gemma3")) return false;
    for (size_t i = 0; i < COUNT_OF(own_keys); i++)
        if (gguf_find(gguf, own_keys[i])) return true;
    return !gguf_find(gguf, "gemma3.attention.layer_norm_rms_epsilon");
}

/* Ollama tells the published models apart by their depth. This is 0 for any other file. */
static int64_t published_depth(const gguf_file *gguf) {
    int64_t layers = 0;
    return ollama_wrote_gemma(gguf) && gguf_get_int(gguf, "gemma3.block_count", &layers, NULL) == PL_OK ? layers : 0;
}

bool ollama_misstates_logit_cap(const gguf_file *gguf) {
    float cap = 0;
    return published_depth(gguf) == LAYERS_1B &&
           gguf_get_float(gguf, "gemma3.final_logit_softcapping", &cap, NULL) == PL_OK && cap == 30;
}

float ollama_implied_rope_factor(const gguf_file *gguf) {
    int64_t layers = published_depth(gguf);
    return layers == LAYERS_4B || layers == LAYERS_12B || layers == LAYERS_27B ? 8 : 1;
}
