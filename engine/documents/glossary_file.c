#include "engine/documents/glossary_file.h"

#include <stdio.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/string_map.h"
#include "engine/documents/csv_file.h"

typedef struct {
    const char *target;
    size_t line;
} Term;

typedef struct {
    cJSON *glossary;
    StringMap sources; /* to indices of terms */
    Term *terms;
    size_t capacity;
    size_t source_column; /* the second, under "target,source" */
    size_t line;          /* where the row starts */
    size_t pairs;         /* so far, with any headings */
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

static bool add_row(void *context, const CsvRow *row, Error *err)
{
    Table *table = context;
    const Span source = csv_cell(row, table->source_column);
    const Span target = csv_cell(row, 1 - table->source_column);
    if (source.size + target.size == 0)
        return true;
    table->line = row->line;
    table->pairs++;
    char *source_text = mem_copy(source.data, source.size, err);
    char *target_text = mem_copy(target.data, target.size, err);
    const bool ok = source_text && target_text && add_term(table, source_text, target_text, err);
    mem_free(source_text);
    mem_free(target_text);
    return ok || error_prefix(err, "line %zu", row->line);
}

bool glossary_file_read(Span bytes, cJSON **out, Error *err)
{
    CsvFile file;
    Table table = {.glossary = cJSON_CreateObject()};
    const bool ok =
        csv_file_open(bytes, &file, err) &&
        (table.glossary || error_set(err, ERR_NO_MEMORY, "out of memory")) &&
        csv_file_visit(&file, add_row, &table, err) &&
        (table.glossary->child || error_set(err, ERR_INVALID, "the glossary has no terms"));
    csv_file_close(&file);
    string_map_free(&table.sources);
    mem_free(table.terms);
    if (ok)
        *out = table.glossary;
    else
        cJSON_Delete(table.glossary);
    return ok;
}
