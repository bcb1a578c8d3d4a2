/* The input is an object with a member for each file of a model's folder, in which "model.safetensors" is that file's
 * header. Any other input is all of model.safetensors. */
#include <unistd.h>

#include "format/safetensors.h"
#include "support.h"

FUZZ_JSON_INPUTS

static void open_as_weights(const uint8_t *data, size_t size) {
    unlink("model.safetensors.index.json");
    fuzz_write_file("model.safetensors", data, size, 0);
    tensor_table table = {0};
    pl_error error = {0};
    bool opened = fuzz_succeeded(safetensors_open(".", &table, &error), &error);
    for (size_t i = 0; opened && i < table.count; i++)
        REQUIRE(table.tensors[i].offset <= size && table.tensors[i].bytes <= size - table.tensors[i].offset);
    tensor_table_free(&table);
}

static void open_as_folder(const json_t *files) {
    uint64_t length = 0;
    buf weights = {0};
    buf_append(&weights, &length, sizeof length);
    json_write_value(&weights, json_object_get(files, "model.safetensors"));
    *(uint64_t *)weights.data = weights.length - sizeof length;
    fuzz_write_file("model.safetensors", weights.data, weights.length, FUZZ_WEIGHT_BYTES);
    buf_free(&weights);
    static const char *const names[] = {"config.json", "generation_config.json", "tokenizer_config.json",
                                        "model.safetensors.index.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++) fuzz_write_member(files, names[i]);
    REQUIRE(file_exists("tokenizer.json") || symlink(FUZZ_MODEL "/tokenizer.json", "tokenizer.json") == 0);
    fuzz_run_model(".");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    json_t *files = fuzz_parse(data, size);
    if (json_object_get(files, "model.safetensors"))
        open_as_folder(files);
    else
        open_as_weights(data, size);
    json_decref(files);
    return 0;
}
