#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"gigachat",
     {"<|function_call|>"},
     {
         {"a<|function_call|>{\"name\": \"f\", \"arguments\": {\"n\": 1}}", "|a|f {\"n\": 1}"},
         {"<|function_call|>{\"name\": \"f\", \"arguments\": {\"n\": 1}}<|function_call|>{\"name\": \"f\", "
          "\"arguments\": {\"n\": 1}}",
          NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
