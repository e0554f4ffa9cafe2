/* A model's inputs as the fields of a row. */
#pragma once

#include "engine/models/model.h"
#include "server/cli/table/table_layout.h"

/* From the command line. Each may be NULL. */
typedef struct {
    const char *columns; /* names, between commas */
    const char *keep;
    const char *decimal;
} TableOptions;

typedef struct {
    TableLayout layout;
    Shape *shapes;      /* of each input, for one row */
    size_t input_count; /* of the fields; those after them are kept */
    bool takes_batches;
} TableFields;

/* All of it lies in the arena. */
bool table_fields_find(const Model *model, const TableOptions *options, CsvFile *file, Arena *arena,
                       TableFields *out, Error *err);
