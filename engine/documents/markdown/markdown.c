/* Markdown as GitHub reads it. This file takes from each block what is not inline text: links'
 * definitions, a task's box, a table's rules, a heading's id. */
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/documents/formats.h"
#include "engine/documents/markdown/passages.h"
#include "engine/documents/markdown/syntax.h"
#include "engine/documents/markdown/writer.h"

/* The file's text up to a block's end. */
static Span text_to_end(const TextBlocks *blocks, TextBlock block)
{
    return (Span){blocks->text, block.end};
}

/* Counts a block's definitions in `labels`, which gets them if it has items. Gives their end. */
static size_t read_definitions(const TextBlocks *blocks, TextBlock block, Labels *labels)
{
    const Span text = text_to_end(blocks, block);
    size_t at = block.start;
    while (block.kind == BLOCK_PARAGRAPH && md_definition_end(text, at)) {
        if (labels->items)
            labels->items[labels->count] = span_slice(text, at + 1, md_label_end(text, at) - 1);
        labels->count++;
        at = md_skip_all(text, md_definition_end(text, at), BLANKS);
    }
    return at;
}

static Labels *read_labels(const TextBlocks *blocks, Arena *arena, Error *err)
{
    Labels counted = {0};
    for (size_t i = 0; i < blocks->count; i++)
        read_definitions(blocks, blocks->items[i], &counted);
    Labels *labels = arena_alloc(arena, 1, sizeof *labels, err);
    if (!labels)
        return NULL;
    labels->items = arena_alloc(arena, counted.count + 1, sizeof(Span), err);
    if (!labels->items)
        return NULL;
    for (size_t i = 0; i < blocks->count; i++)
        read_definitions(blocks, blocks->items[i], labels);
    return markdown_index_labels(labels, arena, err) ? labels : NULL;
}

/* A table's row, as the text up to its end and the start of its next cell. */
typedef struct {
    Span text;
    size_t at;
} Row;

static Row row_at(Span text, size_t at)
{
    text.size = source_line_end(text, at);
    at = md_skip_all(text, at, " \t");
    return (Row){text, at + (byte_at(text, at) == '|')};
}

static bool next_cell(Row *row, size_t *start, size_t *end)
{
    const Span text = row->text;
    *start = *end = md_skip_all(text, row->at, " \t");
    while (*end < text.size && (text.data[*end] != '|' || byte_at(text, *end - 1) == '\\'))
        (*end)++;
    row->at = *end + 1;
    return *start < text.size;
}

static bool is_table_head(Span text, size_t at)
{
    Row head = row_at(text, at);
    Row rule = row_at(text, source_next_line(text, at));
    size_t start, end, columns = 0;
    for (; next_cell(&rule, &start, &end); columns++) {
        const size_t dashes = start + (text.data[start] == ':');
        const size_t dashes_end = md_skip_all(rule.text, dashes, "-");
        const size_t rest = dashes_end + (byte_at(rule.text, dashes_end) == ':');
        if (dashes_end == dashes || md_skip_all(rule.text, rest, " \t") != end ||
            !next_cell(&head, &start, &end))
            return false;
    }
    return columns > 0 && !next_cell(&head, &start, &end);
}

static bool read_table(PassageCutter *cutter, Span text, size_t at, MarkdownPlace place, Error *err)
{
    place.is_cell = true;
    for (; at < text.size; at = source_next_line(text, at)) {
        Row row = row_at(text, at);
        const size_t line_start = md_skip_all(text, at, " \t");
        for (size_t start, end; next_cell(&row, &start, &end);) {
            place.starts_line = start == line_start;
            if (!markdown_add_passages(cutter, start, end, place, err))
                return false;
        }
    }
    return true;
}

/* Where a heading's {#id} starts, or else its end. */
static size_t heading_words_end(Span text, size_t start)
{
    const size_t id = span_find(text, start, span_of("{#"));
    return span_find(text, id, span_of("}")) == text.size - 1 ? id : text.size;
}

static bool read_block(PassageCutter *cutter, const TextBlocks *blocks, TextBlock block,
                       const Labels *labels, Error *err)
{
    const Span text = text_to_end(blocks, block);
    MarkdownPlace place = {.labels = labels, .block = block.kind};
    if (block.kind == BLOCK_HTML)
        return markdown_add_passages(cutter, block.start, block.end, place, err);
    if (block.kind == BLOCK_HEADING)
        return markdown_add_passages(cutter, block.start, heading_words_end(text, block.start),
                                     place, err);

    size_t start = read_definitions(blocks, block, &(Labels){0});
    place.starts_line = true;
    place.follows_definition = start > block.start;
    size_t table = start;
    while (table < text.size && !is_table_head(text, table))
        table = source_next_line(text, table);
    if (table > start && md_is_task_box(text, start))
        start += strlen("[x]");
    return markdown_add_passages(cutter, start, table, place, err) &&
           read_table(cutter, text, table, place, err);
}

static bool read_markdown(Document *document, Error *err)
{
    TextBlocks blocks = {0};
    const Labels *labels = markdown_find_blocks(document->source, &blocks, err)
                               ? read_labels(&blocks, &document->arena, err)
                               : NULL;
    PassageCutter cutter = {.document = document, .text = blocks.text};
    bool ok = labels != NULL;
    for (size_t i = 0; ok && i < blocks.count; i++)
        ok = read_block(&cutter, &blocks, blocks.items[i], labels, err);
    passage_cutter_free(&cutter);
    mem_free(blocks.items);
    mem_free(blocks.text);
    return ok;
}

static bool write_markdown(const Document *document, const Replacement *replacements, Buffer *out,
                           Error *err)
{
    return document_splice(document, replacements, markdown_write_passage, out, err);
}

const Format format_markdown = {"markdown", ".md .markdown .mdown .mkd ", read_markdown,
                                write_markdown, NULL};
