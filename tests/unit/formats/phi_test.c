#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"phi",
     {"<|tool_call|>", "<|/tool_call|>"},
     {
         {"<|tool_call|>[{\"name\": \"f\", \"arguments\": {\"n\": 1}}, {\"name\": \"fg\", \"arguments\": "
          "{}}]<|/tool_call|>",
          "||f {\"n\": 1}|fg {}"},
         {"Wait.<|tool_call|>[{\"name\":\"fg\",\"arguments\":{}}]<|/tool_call|>", "|Wait.|fg {}"},
         {"<think>Hm.</think>Yes.", "Hm.|Yes."},
         {"<|tool_call|>[{\"name\": \"h\", \"arguments\": {}}]<|/tool_call|>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
