#include "base/mem.h"
#include "support/format_check.h"

static const format_test tests[] = {
    {"gemma4",
     {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>"},
     {
         {"<|tool_call>call:f{n:1,o:{first name:1,größe:2}}<tool_call|>",
          "||f {\"n\":1,\"o\":{\"first name\":1,\"größe\":2}}"},
         {"<|channel>thought\nHm.\n<channel|><|tool_call>call:f{n:1}<tool_call|><|tool_call>call:fg{}<tool_call|>",
          "Hm.||f {\"n\":1}|fg {}"},
         {"<|tool_call>call:f{b:true, m:None,n:-1,o:{k:[1.50,<|\"|><|\"|>],<|\"|>a "
          "b<|\"|>:null},s:<|\"|>\"é\"\n},\\<|\"|>}<tool_call|>",
          "||f {\"b\":true, \"m\":null,\"n\":-1,\"o\":{\"k\":[1.50,\"\"],\"a b\":null},\"s\":\"\\\"é\\\"\\n},\\\\\"}"},
         {"<|channel>thought\n<channel|>Yes.", "|Yes."},
         {"<|tool_call>call:f{n:10}<tool_call|>", NULL},
     }},
};

int main(void) {
    return format_check(tests, COUNT_OF(tests));
}
