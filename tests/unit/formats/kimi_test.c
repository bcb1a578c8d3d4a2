#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"kimi",
     {"<|tool_calls_section_begin|>", "<|tool_call_begin|>", "<|tool_call_argument_begin|>", "<|tool_call_end|>",
      "<|tool_calls_section_end|>"},
     {
         {"a<|tool_call_begin|>functions.fg:0<|tool_call_argument_begin|>{}<|tool_call_end|>", "|a|fg {}"},
         {"a<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>{\"n\": "
          "1}<|tool_call_end|><|tool_call_begin|>functions.fg:12<|tool_call_argument_begin|>{}<|tool_call_end|><|tool_"
          "calls_section_end|>",
          "|a|f {\"n\": 1}|fg {}"},
         {"<|tool_calls_section_begin|><|tool_call_begin|>functions.h:0<|tool_call_argument_begin|>{}<|tool_call_end|><"
          "|tool_calls_section_end|>",
          NULL},
     }},
    {"kimi-k3",
     {"<|open|>", "<|close|>", "<|sep|>"},
     {
         {"<|open|>think<|sep|>Hm.<|close|>think<|sep|><|open|>response<|sep|>Yes.<|close|>response<|sep|><|close|>"
          "message<|sep|>",
          "Hm.|Yes."},
         {"<|open|>response<|sep|><|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool=\"f\" "
          "index=\"1\"<|sep|><|open|>argument key=\"m\" "
          "type=\"string\"<|sep|>null<|close|>argument<|sep|><|open|>argument key=\"n\" "
          "type=\"number\"<|sep|>1<|close|>argument<|sep|><|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|"
          "sep|>",
          "||f {\"m\": \"null\", \"n\": 1}"},
         {"<|open|>tools<|sep|><|close|>tools<|sep|>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
