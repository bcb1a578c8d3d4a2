/* Puts an option's value, range and default into words. */
#include "options/describe.h"

#include "base/json.h"

void option_write_value(const option_spec *option, double value, buf *out) {
    if (option->type == OPTION_BOOL)
        buf_puts(out, value != 0 ? "true" : "false");
    else if (option_is_real(option))
        json_write_float(out, (float)value);
    else
        buf_printf(out, "%.0f", option_to_written(option, value));
}

void option_write_range(const option_spec *option, buf *out) {
    if (option->type == OPTION_LIST && option->max != 0) buf_printf(out, "at most %.0f", option->max);
    if (option->max_item_bytes) buf_printf(out, ", of up to %zu bytes each", option->max_item_bytes);
    if (!option_is_number(option) || (option->min == 0 && option->max == 0)) return;
    option_write_value(option, option->min, out);
    buf_puts(out, option->max != 0 ? " to " : " or more");
    if (option->max != 0) option_write_value(option, option->max, out);
}

void option_write_default(const option_spec *option, buf *out) {
    static const pl_request_options request_defaults = PL_REQUEST_OPTIONS_INIT;
    double value = option->of_request ? option_get(option, &request_defaults) : option->fallback;
    if (option->default_text)
        buf_puts(out, option->default_text);
    else if (option->from_model)
        buf_puts(out, "the model's");
    else if (option->is_limit && value == PL_NO_LIMIT)
        buf_puts(out, "no limit");
    else if (option->type != OPTION_TEXT && option->type != OPTION_LIST)
        option_write_value(option, value, out);
}

void option_write_special_values(const option_spec *option, const char *no_limit, buf *out) {
    if (option->is_limit) buf_printf(out, "; %s is no limit", no_limit);
    if (option->has_off) buf_printf(out, "; %g is off", option->off);
}
