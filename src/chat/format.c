#include "chat/format.h"

#include <string.h>

#include "base/mem.h"

/* Where a call fits two formats, the earlier one is chosen. */
/* clang-format off */
#define EACH_FORMAT(F)                                                                                                 \
    F(json) F(xml) F(seed) F(gemma4) F(harmony) F(mistral) F(mistral_nemo) F(glm) F(hunyuan) F(k2_horizon)             \
    F(deepseek_v3) F(deepseek_v3_1) F(deepseek_dsml) F(kimi) F(kimi_k3) F(minimax) F(minimax_m1) F(lfm2) F(phi)        \
    F(granite) F(smollm3) F(cohere) F(nemotron) F(apriel) F(apertus) F(functionary) F(gigachat) F(olmo) F(muse)        \
    F(llama)
/* clang-format on */

#define DECLARE(name) extern const reply_format format_##name;
#define POINT_TO(name) &format_##name,

EACH_FORMAT(DECLARE)

static const reply_format *const formats[] = {EACH_FORMAT(POINT_TO) & format_generic};

const reply_format *format_at(size_t index) {
    return index < COUNT_OF(formats) ? formats[index] : NULL;
}

pl_status format_find(const char *name, const reply_format **out, pl_error *error) {
    for (size_t i = 0; (*out = format_at(i)); i++)
        if (strcmp((*out)->name, name) == 0) return PL_OK;
    buf names = {0};
    for (size_t i = 0; format_at(i); i++) buf_printf(&names, "%s%s", i ? ", " : "", format_at(i)->name);
    error_write(error, PL_ERR_INVALID, "there is no tool format \"%.40s\"; the formats are %s", name, buf_text(&names));
    buf_free(&names);
    return PL_ERR_INVALID;
}
