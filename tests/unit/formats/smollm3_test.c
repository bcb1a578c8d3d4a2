#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"smollm3",
     {"<tool_call>", "</tool_call>"},
     {
         {"<think>\n\n</think>\n<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call>",
          "||f {\"n\": 1}"},
         {"<think>\nHm.\n</think>\nYes.", "Hm.|Yes."},
         {"<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 10}}\n</tool_call>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
