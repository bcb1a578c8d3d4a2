/* Builds the table of an engine's options from engine.def. */
#include "options/engine.h"

#include "base/pool.h"
#include "paceline/drafter.h"

const option_spec engine_option_table[ENGINE_OPTION_COUNT] = {
#define OPTION(name, ...) {OPTION_FIELD(pl_engine_options, name), __VA_ARGS__},
#include "options/engine.def"
};

pl_status engine_options_check_ranges(const pl_engine_options *options, pl_error *error) {
    for (const option_spec *option = engine_option_table; option < engine_option_table + ENGINE_OPTION_COUNT; option++)
        if (option_is_number(option) && option_get(option, options) != 0)
            TRY(option_check(option, option_get(option, options), error));
    return PL_OK;
}
