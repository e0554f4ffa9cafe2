/* Scores a CSV file as beamd run does. An input's first byte picks the model and the options. */
#include "engine/base/memory.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/local_table.h"

#define MODEL(name) "tests/fixtures/onnx/cases/table_" name ".onnx"

static bool check_row(void *context, const CsvRow *row, Error *err)
{
    (void)err;
    size_t *width = context;
    *width = *width ? *width : row->count;
    promise(row->count == *width, "each row has a cell for each heading");
    for (size_t i = 0; i < row->count; i++)
        promise(!strspn(row->cells[i].data, "=@"), "no cell is a formula");
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const models[] = {MODEL("sum"), MODEL("people"), MODEL("map"),
                                         MODEL("texts")};
    static const TableOptions options[2 * COUNT_OF(models)] = {
        [4] = {.columns = "c,a,b", .decimal = ","},
        [5] = {.keep = "id,city"},
        [6] = {.keep = "a"},
        [7] = {.keep = "text"},
    };
    static RunCommand commands[COUNT_OF(models)];
    Error err;
    char *file = size > 0 ? mem_copy(data + 1, size - 1, &err) : NULL;
    if (!file)
        return 0;
    limit_time();
    const size_t model = data[0] % COUNT_OF(models);
    promise(commands[model].scheduler || local_table_open(models[model], &commands[model], &err),
            "the model loads");
    char *out;
    local_table_score(&commands[model], &options[data[0] % COUNT_OF(options)],
                      (Span){file, size - 1}, &out, &err);
    const CsvFile scores = {.text = span_of(out), .delimiter = ','};
    promise(csv_file_visit(&scores, check_row, &(size_t){0}, &err), "the output is CSV");
    free(out);
    free(file);
    return 0;
}
