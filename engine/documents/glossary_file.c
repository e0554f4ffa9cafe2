#include "engine/documents/glossary_file.h"

#include <csv.h>
#include <iconv.h>
#include <stdio.h>

#include "engine/base/buffer.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/string_map.h"
#include "engine/base/utf8.h"
#include "engine/documents/source_lines.h"

typedef struct {
    const char *target;
    size_t line;
} Term;

/* One attempt to read the file, with one delimiter. */
typedef struct {
    cJSON *glossary;
    StringMap sources; /* to indices of terms */
    Term *terms;
    size_t capacity;
    Buffer cells[2];
    size_t column;
    size_t source_column; /* the second, under "target,source" */
    size_t line;          /* where the row starts */
    size_t lines_read;
    size_t pairs; /* rows with two cells, even after an error */
    bool failed;
    Error error;
} Table;

enum {
    HEADING_SOURCE,
    HEADING_TARGET,
};

/* Each row has the headings that mean one thing. */
static const char *const headings[] = {
    [HEADING_SOURCE] = "|source|src|from|original|term|word|phrase|key|quelle|begriff|",
    [HEADING_TARGET] = "|target|tgt|trg|to|translation|translated|value|ziel|übersetzung|",
    "|en|eng|english|englisch|anglais|",
    "|de|deu|ger|german|deutsch|",
    "|fr|fra|french|français|",
    "|es|spa|spanish|español|",
    "|it|ita|italian|italiano|",
    "|pt|por|portuguese|português|",
    "|nl|dutch|nederlands|",
    "|ro|ron|romanian|română|",
    "|pl|polish|polski|",
    "|cs|czech|",
    "|sv|swedish|svenska|",
    "|da|danish|dansk|",
    "|nb|norwegian|norsk|",
    "|fi|finnish|suomi|",
    "|hu|hungarian|magyar|",
    "|el|greek|",
    "|tr|turkish|",
    "|ru|rus|russian|",
    "|uk|ukrainian|",
    "|ar|arabic|",
    "|hi|hindi|",
    "|zh|chinese|",
    "|ja|japanese|",
    "|ko|korean|",
};

/* The row of headings that the cell's first word is in, or -1. Only a heading's usual ending may
 * follow it: "source term", "en-US", "English (UK)". */
static int heading_of(const char *cell)
{
    const size_t size = strcspn(cell, " _-(");
    const char *ending = cell + size + strspn(cell + size, " _-");
    char word[32];
    if (size > sizeof word - 3)
        return -1;
    snprintf(word, sizeof word, "|%s|", ending);
    const bool is_region = size == 2 && cell[size] != ' ' && strlen(ending) <= 4;
    if (*ending && *ending != '(' && !is_region &&
        !strcasestr("|term|terms|text|word|phrase|lang|language|", word))
        return -1;
    snprintf(word, sizeof word, "|%.*s|", (int)size, cell);
    for (size_t i = 0; i < COUNT_OF(headings); i++) {
        if (strcasestr(headings[i], word))
            return (int)i;
    }
    return -1;
}

/* "German,Deutsch" is a term, as its cells mean the same. */
static bool is_header(const char *first, const char *second)
{
    const int left = heading_of(first), right = heading_of(second);
    return left >= 0 && right >= 0 && left != right;
}

static bool add_term(Table *table, const char *source, const char *target, Error *err)
{
    if (strpbrk(source, "\r\n") || strpbrk(target, "\r\n"))
        return error_set(err, ERR_INVALID, "a term runs over lines; is a quotation mark missing?");
    if (!*source || !*target)
        return error_set(err, ERR_INVALID,
                         "'%.80s' is alone; give a term and its translation, with the same comma, "
                         "semicolon or tab between them on each line",
                         *source ? source : target);
    if (table->pairs == 1 && is_header(source, target)) {
        table->source_column = heading_of(source) == HEADING_TARGET;
        return true;
    }
    const int32_t known = string_map_get(&table->sources, source, strlen(source));
    if (known >= 0) {
        const Term *term = &table->terms[known];
        return strcmp(term->target, target) == 0 ||
               error_set(err, ERR_INVALID, "'%.80s' is '%.80s' here, but '%.80s' on line %zu",
                         source, target, term->target, term->line);
    }
    const size_t count = table->sources.count;
    const cJSON *item = cJSON_AddStringToObject(table->glossary, source, target);
    if (!item)
        return error_set(err, ERR_NO_MEMORY, "out of memory");
    if (!ARRAY_RESERVE(table->terms, table->capacity, count + 1, err))
        return false;
    table->terms[count] = (Term){item->valuestring, table->line};
    return string_map_put(&table->sources, item->string, strlen(source), (int32_t)count, err);
}

static void end_cell(void *data, size_t size, void *context)
{
    Table *table = context;
    if (table->column < COUNT_OF(table->cells) && size > 0) {
        const Span cell = span_trim((Span){data, size});
        buffer_append(&table->cells[table->column], cell.data, cell.size);
    }
    table->column++;
}

static void end_row(int terminator, void *context)
{
    (void)terminator;
    Table *table = context;
    Buffer *source = &table->cells[table->source_column];
    Buffer *target = &table->cells[1 - table->source_column];
    Error *err = &table->error;
    table->pairs += source->size > 0 && target->size > 0;
    if (!table->failed && source->size + target->size > 0) {
        table->failed = !buffer_check(source, err) || !buffer_check(target, err) ||
                        !add_term(table, buffer_text(source), buffer_text(target), err);
        if (table->failed)
            error_format_prefix(err, "line %zu", table->line);
    }
    buffer_free(source);
    buffer_free(target);
    table->column = 0;
    table->line = table->lines_read + 1;
}

static void read_table(Span text, char delimiter, Table *table)
{
    *table = (Table){.glossary = cJSON_CreateObject(), .line = 1};
    struct csv_parser parser;
    csv_init(&parser, CSV_REPALL_NL);
    csv_set_delim(&parser, (unsigned char)delimiter);
    bool ok = table->glossary != NULL;
    for (size_t at = 0, end; ok && at < text.size; at = end) {
        end = source_next_line(text, at);
        const bool is_excel_hint = at == 0 && span_starts_with(text, span_of("sep="));
        const size_t start = is_excel_hint ? source_line_end(text, at) : at;
        table->lines_read++;
        ok = csv_parse(&parser, text.data + start, end - start, end_cell, end_row, table) ==
             end - start;
    }
    /* Strict only now, so that a quotation mark inside a cell is just that. */
    csv_set_opts(&parser, CSV_STRICT | CSV_STRICT_FINI);
    const bool is_closed = csv_fini(&parser, end_cell, end_row, table) == 0;
    if (!ok)
        error_format(&table->error, ERR_NO_MEMORY, "out of memory");
    else if (!is_closed && !table->failed)
        error_format(&table->error, ERR_INVALID, "line %zu: a quotation mark is not closed",
                     table->line);
    table->failed |= !ok || !is_closed;
    csv_free(&parser);
    buffer_free(&table->cells[0]);
    buffer_free(&table->cells[1]);
    string_map_free(&table->sources);
    mem_free(table->terms);
}

/* The delimiter is the one that parts the most rows. Terms hold commas more often than the others,
 * so it loses a tie. */
static bool read_text(Span text, cJSON **out, Error *err)
{
    const size_t valid = utf8_valid_prefix(text.data, strnlen(text.data, text.size));
    if (valid < text.size)
        return error_set(err, ERR_INVALID, "line %zu is not UTF-8; save the file as CSV UTF-8",
                         source_line_number(text, valid));
    text = span_from(text, utf8_bom_size(text.data, text.size));
    Table best, other;
    read_table(text, '\t', &best);
    for (const char *delimiter = ";,"; *delimiter; delimiter++) {
        read_table(text, *delimiter, &other);
        const bool is_better = other.pairs > best.pairs;
        cJSON_Delete(is_better ? best.glossary : other.glossary);
        if (is_better)
            best = other;
    }
    if (!best.failed && best.glossary->child) {
        *out = best.glossary;
        return true;
    }
    cJSON_Delete(best.glossary);
    *err = best.error;
    return best.failed ? false : error_set(err, ERR_INVALID, "the glossary has no terms");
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

bool glossary_file_read(Span bytes, cJSON **out, Error *err)
{
    if (!span_starts_with(bytes, span_of("\xFF\xFE")) &&
        !span_starts_with(bytes, span_of("\xFE\xFF")))
        return read_text(bytes, out, err);
    Buffer text = {0};
    const bool ok =
        convert_utf16(bytes, &text, err) && read_text((Span){text.data, text.size}, out, err);
    buffer_free(&text);
    return ok;
}
