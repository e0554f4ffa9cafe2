#include "engine/documents/csv_file.h"

#include <csv.h>
#include <iconv.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"
#include "engine/documents/source_lines.h"
#include "engine/text/ascii.h"

enum {
    SAMPLE_ROWS = 1000 /* by which the delimiter is chosen */
};

typedef struct {
    CsvVisitor *visit;
    void *context;
    Buffer text; /* of the row's cells */
    Span *cells;
    size_t capacity;
    CsvRow row;
    size_t lines_read;
    bool has_stopped;
    Error *err;
} Reader;

static void end_cell(void *data, size_t size, void *context)
{
    Reader *reader = context;
    if (reader->has_stopped ||
        !ARRAY_RESERVE(reader->cells, reader->capacity, reader->row.count + 1, reader->err)) {
        reader->has_stopped = true;
        return;
    }
    buffer_append(&reader->text, size > 0 ? data : "", size);
    buffer_append(&reader->text, "", 1);
    reader->cells[reader->row.count++].size = size;
}

static void end_row(int terminator, void *context)
{
    (void)terminator;
    Reader *reader = context;
    CsvRow *row = &reader->row;
    if (reader->has_stopped || !buffer_check(&reader->text, reader->err)) {
        reader->has_stopped = true;
        return;
    }
    for (size_t i = 0, at = 0; i < row->count; at += reader->cells[i++].size + 1)
        reader->cells[i].data = reader->text.data + at;
    row->cells = reader->cells;
    /* The two characters of CRLF each end a row. */
    if (row->line <= reader->lines_read)
        reader->has_stopped = !reader->visit(reader->context, row, reader->err);
    buffer_resize(&reader->text, 0);
    *row = (CsvRow){.line = reader->lines_read + 1};
}

static bool has_excel_hint(Span text)
{
    return span_starts_with(text, span_of("sep="));
}

bool csv_file_visit(const CsvFile *file, CsvVisitor *visit, void *context, Error *err)
{
    const Span text = file->text;
    Reader reader = {.visit = visit, .context = context, .row.line = 1, .err = err};
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)file->delimiter);
    err->code = ERR_NONE;
    for (size_t at = 0, end; !reader.has_stopped && at < text.size; at = end) {
        end = source_next_line(text, at);
        const size_t start = at == 0 && has_excel_hint(text) ? source_line_end(text, at) : at;
        reader.lines_read++;
        if (csv_parse(&parser, text.data + start, end - start, end_cell, end_row, &reader) <
            end - start) {
            error_format(err, ERR_NO_MEMORY, "out of memory");
            reader.has_stopped = true;
        }
    }
    /* Strict only now, so that a quotation mark inside a cell is just that. */
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    if (!reader.has_stopped && csv_fini(&parser, end_cell, end_row, &reader) != 0)
        error_format(err, ERR_INVALID, "line %zu: a quotation mark is not closed", reader.row.line);
    csv_free(&parser);
    buffer_free(&reader.text);
    mem_free(reader.cells);
    return err->code == ERR_NONE;
}

size_t csv_filled_count(const CsvRow *row)
{
    size_t count = row->count;
    while (count > 0 && csv_cell(row, count - 1).size == 0)
        count--;
    return count;
}

static bool count_parted(void *context, const CsvRow *row, Error *err)
{
    (void)err;
    *(size_t *)context += csv_filled_count(row) > 1;
    return row->line < SAMPLE_ROWS;
}

/* It is the one that parts the most rows. Cells hold commas more often than the others, so that
 * loses a tie. */
static bool find_delimiter(CsvFile *file, Error *err)
{
    size_t most = 0;
    CsvFile trial = *file;
    file->delimiter = '\t';
    for (const char *delimiter = "\t;,|"; *delimiter; delimiter++) {
        size_t parted = 0;
        trial.delimiter = *delimiter;
        if (!csv_file_visit(&trial, count_parted, &parted, err) && err->code == ERR_NO_MEMORY)
            return false;
        if (parted > most)
            file->delimiter = *delimiter;
        most = size_max(most, parted);
    }
    return true;
}

/* As UCS-2, which the C library converts with no module that the image would have to hold. */
static bool convert_utf16(Span bytes, Buffer *out, Error *err)
{
    size_t room = bytes.size * 2;
    char *from = (char *)bytes.data, *to = buffer_reserve(out, room);
    if (!to)
        return buffer_check(out, err);
    iconv_t converter = iconv_open("UTF-8", bytes.data[0] == '\xFF' ? "UCS-2LE" : "UCS-2BE");
    if ((intptr_t)converter == -1)
        return error_set(err, ERR_SYSTEM, "UTF-16 cannot be read; save the file as CSV UTF-8");
    iconv(converter, &from, &bytes.size, &to, &room);
    iconv_close(converter);
    buffer_resize(out, (size_t)(to - out->data));
    return bytes.size == 0 ||
           error_set(err, ERR_INVALID,
                     "line %zu has a character that is not read from UTF-16; save the file as CSV "
                     "UTF-8",
                     source_line_number((Span){out->data, out->size}, out->size));
}

bool csv_file_open(Span bytes, CsvFile *file, Error *err)
{
    *file = (CsvFile){0};
    Span text = bytes;
    if (span_starts_with(bytes, span_of("\xFF\xFE")) ||
        span_starts_with(bytes, span_of("\xFE\xFF"))) {
        if (!convert_utf16(bytes, &file->converted, err))
            return false;
        text = (Span){file->converted.data, file->converted.size};
    }
    if (span_starts_with(text, span_of("PK\x03\x04")))
        return error_set(err, ERR_INVALID, "it is a workbook or an archive; save it as CSV UTF-8");
    const size_t valid = utf8_valid_prefix(text.data, strnlen(text.data, text.size));
    if (valid < text.size)
        return error_set(err, ERR_INVALID, "line %zu is not UTF-8; save the file as CSV UTF-8",
                         source_line_number(text, valid));
    file->text = span_from(text, utf8_bom_size(text.data, text.size));
    return find_delimiter(file, err);
}

void csv_file_close(CsvFile *file)
{
    buffer_free(&file->converted);
}

static bool has_any(Span text, const char *characters)
{
    for (; *characters; characters++) {
        if (memchr(text.data, *characters, text.size))
            return true;
    }
    return false;
}

/* Text that looks like a number is quoted, which tells the readers that care. */
void csv_put_text(Buffer *out, Span text)
{
    if (text.size == 0)
        return;
    size_t start = 0;
    while (start + 1 < text.size && span_is_made_of(span_slice(text, start, start + 1), " \t\r\n"))
        start++;
    const bool is_number = span_is_made_of(span_from(text, start + 1), "0123456789.");
    const bool is_formula =
        span_is_made_of(span_slice(text, start, start + 1), is_number ? "=@" : "=@+-");
    if (!is_formula && !has_any(text, ",;\t\"\r\n") && !span_is_made_of(text, "0123456789.+-eE") &&
        start == 0 && text.data[text.size - 1] != ' ') {
        buffer_append(out, text.data, text.size);
        return;
    }
    buffer_append_text(out, is_formula ? "\"'" : "\"");
    for (size_t i = 0; i < text.size; i++)
        buffer_append(out, text.data[i] == '"' ? "\"\"" : text.data + i, 1 + (text.data[i] == '"'));
    buffer_append_text(out, "\"");
}
