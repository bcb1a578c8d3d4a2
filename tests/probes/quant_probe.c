/* quant_probe decode|encode TYPE IN OUT: converts a file of blocks to raw floats, or the reverse. */
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/mem.h"
#include "quant/quant.h"

int main(int argc, char **argv) {
    const quant_traits *traits = argc == 5 ? quant_traits_named(argv[2]) : NULL;
    buf in = {0};
    if (!traits || file_read_all(argv[3], SIZE_MAX, &in, NULL) != PL_OK) return 2;
    bool decode = strcmp(argv[1], "decode") == 0;
    size_t count = decode ? in.length / traits->block_bytes * traits->block_values : in.length / sizeof(float);
    size_t bytes = decode ? count * sizeof(float) : quant_row_bytes(traits, count);
    void *out = mem_alloc(bytes, 1);
    if (!out) return 2;
    if (decode)
        traits->decode(in.data, out, count);
    else
        traits->encode((const float *)(void *)in.data, out, count);
    FILE *stream = fopen(argv[4], "wb");
    bool written = stream && fwrite(out, 1, bytes, stream) == bytes;
    if (stream && fclose(stream) != 0) written = false;
    mem_free(out);
    buf_free(&in);
    return !written;
}
