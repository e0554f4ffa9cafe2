/* CSV and TSV files, as people and spreadsheets save them. Errors name the line. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/text/span.h"

typedef struct {
    Span text; /* UTF-8 */
    char delimiter;
    Buffer converted; /* holds the text of a file in UTF-16 */
} CsvFile;

/* The bytes are UTF-8, or UTF-16 with a byte order mark, and must outlive the file. Close it even
 * if this fails. */
bool csv_file_open(Span bytes, CsvFile *file, Error *err);
void csv_file_close(CsvFile *file);

/* Each cell has a NUL after it. A blank line is a row of no cells. */
typedef struct {
    const Span *cells;
    size_t count;
    size_t line; /* where it starts, from 1 */
} CsvRow;

/* Gives false to stop: after setting `err`, which starts as ERR_NONE, that is a failure. */
typedef bool CsvVisitor(void *context, const CsvRow *row, Error *err);

bool csv_file_visit(const CsvFile *file, CsvVisitor *visit, void *context, Error *err);

/* Without the white space around it. One past the row's end is empty. */
static inline Span csv_cell(const CsvRow *row, size_t column)
{
    return column < row->count ? span_trim(row->cells[column]) : span_of("");
}

/* The cells up to the last that is not empty. */
size_t csv_filled_count(const CsvRow *row);

/* Appends a cell of a comma-separated file, so that a spreadsheet takes it for no formula. */
void csv_put_text(Buffer *out, Span text);
