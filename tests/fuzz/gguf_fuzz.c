/* The input is a GGUF file, tried as it is and then with zeros for weights. */
#include "format/gguf.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    gguf_file *gguf;
    pl_error error = {0};
    fuzz_write_file("model.gguf", data, size, 0);
    if (fuzz_succeeded(gguf_open("model.gguf", &gguf, &error), &error)) gguf_close(gguf);
    fuzz_write_file("model.gguf", data, size, FUZZ_WEIGHT_BYTES);
    fuzz_run_model("model.gguf");
    return 0;
}
