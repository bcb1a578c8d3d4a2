#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"granite",
     {"<|tool_call|>"},
     {
         {"<|tool_call|>[{\"name\": \"f\", \"arguments\": {\"n\": 1}}, {\"name\": \"fg\", \"arguments\": {}}]",
          "||f {\"n\": 1}|fg {}"},
         {"<think>Hm.</think><response>Yes.</response>", "Hm.|Yes."},
         {"<response>a</response>", "|<response>a</response>"},
         {"<|tool_call|>{\"name\": \"f\", \"arguments\": {\"n\": 1}}", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
