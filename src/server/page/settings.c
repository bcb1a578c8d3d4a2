/* Describes the labelled options of a request as the inputs that assets/settings.js makes for them. */
#include "server/page/settings.h"

#include "base/json.h"
#include "base/mem.h"
#include "options/describe.h"
#include "options/request.h"

/* JavaScript's numbers hold no larger integer exactly. */
static const double LARGEST_INTEGER = 0x1p53 - 1;

/* /props gives the server's default under `propsName`. Where that is -1, the page shows `usual`. */
static json_t *describe_input(const option_spec *option) {
    buf usual = {0};
    option_write_default(option, &usual);
    json_t *input =
        json_pack("{ss ss ss ss? s{sf sf ss}}", "name", option->name, "label", option->label, "propsName",
                  option_name_in(option, API_LLAMA), "usual", usual.data, "limits", "min", option->min, "max",
                  MIN(option_max(option), LARGEST_INTEGER), "step", option_is_real(option) ? "any" : "1");
    buf_free(&usual);
    return input;
}

void page_write_options(buf *out) {
    json_t *inputs = json_array();
    FOR_EACH_REQUEST_OPTION(option) {
        if (option->label && json_array_append_new(inputs, describe_input(option)) != 0) out->failed = true;
    }
    buf_puts(out, "export default ");
    if (!out->failed) json_write_value(out, inputs);
    buf_puts(out, ";\n");
    json_decref(inputs);
}
