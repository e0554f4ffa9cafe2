#include "server/cli/table/table_layout.h"

#include <ctype.h>
#include <math.h>
#include <utf8proc.h>

#include "engine/base/sizes.h"
#include "engine/ops/general/numbers.h"
#include "engine/tensor/element.h"
#include "server/cli/table/cell_numbers.h"

enum {
    MOST_TITLE_LINES = 50,
    SHOWN_BYTES = 60, /* of a cell, in a message */
    NO_DELIMITER = '\x1F',
};

#define SHOWN(span) (int)size_min((span).size, SHOWN_BYTES), (span).data

/* The next letter or digit in lower case, or 0 at the end. */
static int32_t next_letter(Span text, size_t *at)
{
    while (*at < text.size) {
        const int32_t code = char_at(text, *at);
        *at = char_end(text, *at);
        if (code < 0x80 ? isalnum(code) : !char_is_space(code))
            return utf8proc_tolower(code);
    }
    return 0;
}

/* Exporters turn "Sepal length (cm)" into Sepal_length__cm_. */
static bool are_alike(Span a, Span b)
{
    for (size_t i = 0, j = 0, letters = 0;; letters++) {
        const int32_t letter = next_letter(a, &i);
        if (letter != next_letter(b, &j))
            return false;
        if (!letter)
            return letters > 0;
    }
}

/* Gives how many headings are the field's name or, failing that, like it. Fields tend to come in
 * order, which keeps a wide table quick. */
static size_t find_heading(const CsvRow *row, Field *field, size_t likely)
{
    if (row->count > 1000 && span_equals(csv_cell(row, likely), field->name)) {
        field->column = likely;
        return 1;
    }
    size_t matches = 0;
    for (int is_loose = 0; is_loose <= 1 && matches == 0 && field->name.size > 0; is_loose++) {
        for (size_t column = 0; column < row->count; column++) {
            const Span heading = csv_cell(row, column);
            if (is_loose ? are_alike(heading, field->name) : span_equals(heading, field->name)) {
                field->column = column;
                matches++;
            }
        }
    }
    return matches;
}

typedef struct {
    TableLayout *layout;
    size_t most_found; /* of the fields, in any row so far */
    Error lack;        /* of that row */
} NameSearch;

static bool try_headings(void *context, const CsvRow *row, Error *err)
{
    NameSearch *search = context;
    TableLayout *layout = search->layout;
    const Field *missing = NULL;
    size_t found = 0;
    for (size_t i = 0; i < layout->field_count; i++) {
        Field *field = &layout->fields[i];
        const size_t matches = find_heading(row, field, i > 0 ? field[-1].column + 1 : 0);
        if (matches > 1)
            return error_set(err, ERR_INVALID, "line %zu: %zu columns are named '%.*s'", row->line,
                             matches, SHOWN(field->name));
        found += matches;
        missing = missing || matches ? missing : field;
    }
    if (!missing) {
        layout->is_by_name = layout->has_headings = true;
        layout->first_line = row->line + 1;
        layout->width = row->count;
        return false;
    }
    if (found > search->most_found || (search->most_found == 0 && row->line == 1))
        error_format(&search->lack, ERR_INVALID, "line %zu has no column named '%.*s'", row->line,
                     SHOWN(missing->name));
    search->most_found = size_max(search->most_found, found);
    return row->line < MOST_TITLE_LINES;
}

static size_t count_numeric(const TableLayout *layout)
{
    size_t count = 0;
    for (size_t i = 0; i < layout->field_count; i++)
        count += layout->fields[i].dtype != DTYPE_BYTES && layout->fields[i].dtype != DTYPE_NONE;
    return count;
}

/* pandas and R write row names first, under no heading. Unnamed columns are numbered by pandas. */
static bool has_row_names(const CsvRow *row, size_t fields)
{
    return row->count == fields + 1 && csv_cell(row, 0).size == 0 &&
           (!cell_is_number(csv_cell(row, 1)) || span_equals(csv_cell(row, 1), span_of("0"))) &&
           csv_filled_count(row) == row->count;
}

/* Titles and headings have a word, and no number, where the model takes numbers. */
static bool is_above_data(const TableLayout *layout, const CsvRow *row)
{
    bool has_word = csv_filled_count(row) == 0 || row->count < layout->field_count;
    for (const Field *field = layout->fields; field < layout->fields + layout->field_count;
         field++) {
        const Span cell = csv_cell(row, field->column);
        if (field->dtype != DTYPE_BYTES && cell_is_number(cell))
            return false;
        has_word |= field->dtype != DTYPE_BYTES && !cell_is_missing(cell);
    }
    return has_word;
}

static bool find_data(void *context, const CsvRow *row, Error *err)
{
    TableLayout *layout = context;
    const size_t fields = layout->field_count;
    const size_t filled = csv_filled_count(row);
    layout->first_line = row->line + 1;
    if (!layout->has_headings && has_row_names(row, fields)) {
        for (size_t i = 0; i < fields; i++)
            layout->fields[i].column++;
        layout->width++;
        layout->has_headings = true;
        return true;
    }
    const bool is_heading = filled > 1 || filled == fields;
    if (is_above_data(layout, row) && !(layout->has_headings && filled == layout->width)) {
        layout->has_headings |= is_heading && filled >= fields;
        return row->line < MOST_TITLE_LINES;
    }
    layout->first_line = row->line;
    if (filled > layout->width || row->count < layout->width)
        error_format(err, ERR_INVALID, "line %zu has %zu columns, but the model takes %zu%s",
                     row->line, row->count, fields,
                     filled > fields ? "; choose them with --columns NAME,NAME" : "");
    return false;
}

static bool find_columns(const CsvFile *file, TableLayout *layout, Error *err)
{
    NameSearch search = {layout, 0, {ERR_INVALID, "the first line has no headings"}};
    if (layout->fields[0].name.size > 0 && !csv_file_visit(file, try_headings, &search, err))
        return false;
    if (layout->is_by_name)
        return true;
    if (layout->needs_names || search.most_found > 0) {
        *err = search.lack;
        return false;
    }
    layout->width = layout->field_count;
    for (size_t i = 0; i < layout->field_count; i++)
        layout->fields[i].column = i;
    return csv_file_visit(file, find_data, layout, err);
}

typedef struct {
    TableLayout *layout;
    char usual; /* in files with this delimiter */
    Error doubt;
} MarkSearch;

/* The first number that only one mark can read decides for the whole file. */
static bool look_for_mark(void *context, const CsvRow *row, Error *err)
{
    (void)err;
    MarkSearch *search = context;
    TableLayout *layout = search->layout;
    for (size_t i = 0; row->line >= layout->first_line && i < layout->field_count; i++) {
        const Field *field = &layout->fields[i];
        const Span cell = csv_cell(row, field->column);
        if (field->dtype == DTYPE_BYTES || field->dtype == DTYPE_NONE)
            continue;
        long double by_point, by_comma;
        const bool has_point = cell_read_number(cell, '.', &by_point);
        const bool has_comma = cell_read_number(cell, ',', &by_comma);
        if (has_point != has_comma) {
            layout->mark = has_point ? '.' : ',';
            return false;
        }
        if (has_point && by_point != by_comma && !memchr(cell.data, search->usual, cell.size) &&
            search->doubt.code == ERR_NONE)
            error_format(
                &search->doubt, ERR_INVALID,
                "line %zu: '%.*s' may be %.15Lg or %.15Lg; give --decimal . or --decimal ,",
                row->line, SHOWN(cell), by_point, by_comma);
    }
    return true;
}

static bool find_mark(const CsvFile *file, TableLayout *layout, Error *err)
{
    MarkSearch search = {layout, file->delimiter == ';' ? ',' : '.', {0}};
    if (!layout->mark && count_numeric(layout) > 0 &&
        !csv_file_visit(file, look_for_mark, &search, err))
        return false;
    if (layout->mark)
        return true;
    layout->mark = search.usual;
    *err = search.doubt;
    return err->code == ERR_NONE;
}

bool table_layout_find(CsvFile *file, TableLayout *layout, Error *err)
{
    if (!find_columns(file, layout, err))
        return false;
    /* A file of one column has no delimiter, so its commas are not quoted. */
    if (layout->width == 1 && layout->has_headings)
        file->delimiter = NO_DELIMITER;
    return find_mark(file, layout, err);
}

static bool count_at_numbers(void *context, const CsvRow *row, Error *err)
{
    (void)err;
    for (size_t i = 0; i < row->count; i++) {
        if (cell_is_number(csv_cell(row, i))) {
            *(size_t *)context = row->count;
            return false;
        }
    }
    return true;
}

bool table_count_columns(const CsvFile *file, size_t *count, Error *err)
{
    *count = 1;
    return csv_file_visit(file, count_at_numbers, count, err);
}

/* Gives whether the type holds it, but for a float's rounding. */
static bool put_number(long double value, DType dtype, void *out)
{
    const Kernels *kernels = kernels_available(0);
    if (dtype == DTYPE_F32) {
        *(float *)out = (float)value;
        return !isinf(*(float *)out) || isinf(value);
    }
    if (dtype_is_float(dtype)) {
        numbers_convert(kernels, out, dtype, &(double){(double)value}, DTYPE_F64, 1);
    } else {
        if (!(value >= -0x1p63L && value < 0x1p64L))
            return false;
        const uint64_t bits = value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
        numbers_convert(kernels, out, dtype, &bits, DTYPE_U64, 1);
    }
    const long double kept = tensor_element(&(Tensor){dtype, .data = out}, 0);
    return dtype_is_float(dtype) ? !isinf(kept) || isinf(value) : kept == value;
}

bool table_read_field(const TableLayout *layout, const Field *field, const CsvRow *row, void *out,
                      Error *err)
{
    const Span cell = csv_cell(row, field->column);
    if (field->dtype == DTYPE_BYTES) {
        *(Bytes *)out = (Bytes){cell.data, cell.size};
        return true;
    }
    long double value;
    const bool is_number = cell_read_number(cell, layout->mark, &value);
    const bool is_missing = !is_number && cell_is_missing(cell);
    if ((is_number || is_missing) && put_number(is_number ? value : NAN, field->dtype, out))
        return true;

    if (is_missing)
        error_format(err, ERR_INVALID, "it is empty, but %s has no missing value",
                     dtype_name(field->dtype));
    else if (is_number)
        error_format(err, ERR_INVALID, "'%.*s' does not fit %s", SHOWN(cell),
                     dtype_name(field->dtype));
    else
        error_format(err, ERR_INVALID, "'%.*s' is not a number%s", SHOWN(cell),
                     cell_is_number(cell) ? " with the decimal mark of the others" : "");
    return field->name.size > 0 ? error_prefix(err, "column '%.*s'", SHOWN(field->name))
                                : error_prefix(err, "column %zu", field->column + 1);
}
