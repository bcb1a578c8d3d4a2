#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"cohere",
     {"<|START_THINKING|>", "<|END_THINKING|>", "<|START_ACTION|>", "<|END_ACTION|>", "<|START_RESPONSE|>",
      "<|END_RESPONSE|>"},
     {
         {"<|START_THINKING|>Hm.<|END_THINKING|><|START_ACTION|>[\n    {\"tool_call_id\": \"0\", \"tool_name\": \"f\", "
          "\"parameters\": {\"n\": 1}},\n    {\"tool_call_id\": \"1\", \"tool_name\": \"fg\", \"parameters\": "
          "{}}\n]<|END_ACTION|>",
          "Hm.||f {\"n\": 1}|fg {}"},
         {"<|START_RESPONSE|>Yes.<|END_RESPONSE|>", "|Yes."},
         {"<|START_ACTION|>[]<|END_ACTION|>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
