/* Where a CSV file has the values that a model takes, and how it writes their numbers. */
#pragma once

#include "engine/documents/csv_file.h"
#include "engine/tensor/tensor.h"

/* One value of each row. */
typedef struct {
    Span name;   /* empty if the model gives it none */
    DType dtype; /* DTYPE_NONE for a cell that is only copied to the output */
    size_t column;
} Field;

typedef struct {
    /* Set by the caller. Those to copy come last. */
    Field *fields;
    size_t field_count;
    bool needs_names;
    char mark; /* the decimal mark, or 0 to find it */

    size_t first_line; /* of the data */
    size_t width;      /* the columns that a row has */
    bool is_by_name;
    bool has_headings;
} TableLayout;

/* Fields are found by the headings if those name them all, and else are the columns in order.
 * Titles above are skipped. It may correct the file's delimiter. */
bool table_layout_find(CsvFile *file, TableLayout *layout, Error *err);

/* The columns of the first row that has numbers, or 1: for a model that takes any number of them.
 */
bool table_count_columns(const CsvFile *file, size_t *count, Error *err);

/* Writes a field of the row as an element of its type. Text is borrowed from the row. */
bool table_read_field(const TableLayout *layout, const Field *field, const CsvRow *row, void *out,
                      Error *err);
