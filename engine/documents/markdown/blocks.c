/* md4c finds the blocks. It reads a copy in which all inline markup is masked, so that it reports
 * each line whole. Its own reading of that markup gives no offsets, lacks some of GitHub's, and in
 * version 0.4.8 can take quadratic time or read out of bounds. */
#include "engine/documents/markdown/blocks.h"

#include <limits.h>
#include <md4c.h>

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/documents/markdown/syntax.h"

enum {
    FOOTNOTE_LABEL = '\1', /* masks what a list's marker leaves of it */
    LAST_MARKER = 200,     /* lists nest no further along a line, as each level slows every line */
};

typedef struct {
    Span masked;
    TextBlocks *blocks;
    MD_BLOCKTYPE type;
    bool has_text; /* the last of `blocks` is the one being read */
    Error *err;
} Reader;

/* The end of YAML or TOML front matter, or else of the byte order mark. */
static size_t body_start(Span source)
{
    const size_t start = utf8_bom_size(source.data, source.size);
    const Span fence = span_trim(span_slice(source, start, source_line_end(source, start)));
    const bool is_yaml = span_equals(fence, span_of("---"));
    if (!is_yaml && !span_equals(fence, span_of("+++")))
        return start;
    bool has_field = false;
    for (size_t at = source_next_line(source, start); at < source.size;
         at = source_next_line(source, at)) {
        const Span line =
            span_slice(source, at, spaces_start(source, at, source_line_end(source, at)));
        if (span_equals(line, fence) || (is_yaml && span_equals(line, span_of("..."))))
            return has_field ? source_next_line(source, at) : start;
        has_field |= memchr(line.data, is_yaml ? ':' : '=', line.size) != NULL;
    }
    return start;
}

/* The end of the signs that start a line and may shape blocks. */
static size_t block_signs_end(Span line)
{
    size_t at = 0;
    while (is_one_of(byte_at(line, at), " \t>#=~-+.)0123456789*_`")) {
        const char sign = line.data[at];
        const size_t end = md_run_end(line, at);
        const bool stands_alone = end == line.size || is_one_of(line.data[end], " \t");
        if (sign == '`')
            return end - at >= 3 && !memchr(line.data + end, '`', line.size - end) ? end : at;
        if (is_one_of(sign, "*_") && !stands_alone)
            break;
        if (is_one_of(sign, "-+*.)") && stands_alone && at > LAST_MARKER)
            break;
        at = end;
    }
    return at;
}

static void mask_line(Span line, char *masked)
{
    const size_t start = block_signs_end(line);
    const Span rest = span_from(line, start);
    const bool is_cdata = span_starts_with(rest, span_of("<![CDATA["));
    for (size_t i = start; i < line.size; i++) {
        const char c = line.data[i];
        if (i == start && is_one_of(c, "-+.)"))
            masked[i] = '%';
        else if (c == '\0' || is_one_of(c, "\1*_`\\&:@") || (c == '[' && !is_cdata))
            masked[i] = i == start ? '%' : '.'; /* a dot may be in an attribute's name */
    }

    /* Of HTML's headings, md4c 0.4.8 knows only the first to start a block. */
    const size_t name = 1 + (byte_at(rest, 1) == '/');
    if (byte_at(rest, 0) == '<' && is_one_of(byte_at(rest, name), "hH") &&
        is_one_of(byte_at(rest, name + 1), "23456"))
        masked[start + name + 1] = '1';

    /* A footnote holds blocks as a list's item does. */
    const size_t label_end = md_footnote_end(rest, 0);
    if (label_end && byte_at(rest, label_end) == ':') {
        memset(masked + start, FOOTNOTE_LABEL, label_end + 1);
        memset(masked + start, ' ', 4);
        masked[start] = '-';
    }
}

static int enter_block(MD_BLOCKTYPE type, void *detail, void *context)
{
    (void)detail;
    Reader *reader = context;
    reader->type = type;
    reader->has_text = false;
    return 0;
}

static int leave_block(MD_BLOCKTYPE type, void *detail, void *context)
{
    (void)type;
    return enter_block(MD_BLOCK_P, detail, context);
}

static int ignore_span(MD_SPANTYPE type, void *detail, void *context)
{
    (void)type, (void)detail, (void)context;
    return 0;
}

static BlockKind kind_of_block(const Reader *reader, size_t start)
{
    if (reader->type == MD_BLOCK_HTML)
        return BLOCK_HTML;
    const char *masked = reader->masked.data;
    while (start > 0 && is_one_of(masked[start - 1], " \t"))
        start--;
    const bool follows_sign = start > 0 && masked[start - 1] == '#';
    return reader->type == MD_BLOCK_H && follows_sign ? BLOCK_HEADING : BLOCK_PARAGRAPH;
}

static int add_text(MD_TEXTTYPE type, const char *text, MD_SIZE size, void *context)
{
    (void)type;
    Reader *reader = context;
    TextBlocks *blocks = reader->blocks;
    /* Line ends and indentation come from md4c's own constants. */
    size_t start = (uintptr_t)text - (uintptr_t)reader->masked.data;
    if (reader->type == MD_BLOCK_CODE || start >= reader->masked.size ||
        size > reader->masked.size - start)
        return 0;
    const size_t end = start + size;

    if (!reader->has_text) {
        if (!ARRAY_RESERVE(blocks->items, blocks->capacity, blocks->count + 1, reader->err))
            return -1;
        while (start < end && reader->masked.data[start] == FOOTNOTE_LABEL)
            start++;
        blocks->items[blocks->count++] = (TextBlock){kind_of_block(reader, start), start, start};
        reader->has_text = true;
    }
    TextBlock *block = &blocks->items[blocks->count - 1];
    for (size_t i = block->end; i < start; i++) {
        if (blocks->text[i] == '>')
            blocks->text[i] = ' ';
    }
    block->end = end;
    return 0;
}

bool markdown_find_blocks(Span source, TextBlocks *blocks, Error *err)
{
    if (source.size > INT_MAX / 16) /* md4c counts its own tables' bytes in an int */
        return error_set(err, ERR_TOO_LARGE, "a Markdown file must be under 128 MiB");
    blocks->text = mem_copy(source.data, source.size, err);
    char *masked = blocks->text ? mem_copy(source.data, source.size, err) : NULL;
    if (!masked)
        return false;
    const size_t start = body_start(source);
    for (size_t at = start; at < source.size; at = source_next_line(source, at))
        mask_line(span_slice(source, at, source_line_end(source, at)), masked + at);

    const MD_PARSER parser = {
        .flags = MD_FLAG_NOHTMLSPANS,
        .enter_block = enter_block,
        .leave_block = leave_block,
        .enter_span = ignore_span,
        .leave_span = ignore_span,
        .text = add_text,
    };
    Reader reader = {.masked = {masked, source.size}, .blocks = blocks, .err = err};
    const int status = md_parse(masked + start, (MD_SIZE)(source.size - start), &parser, &reader);
    mem_free(masked);
    return status == 0 || error_set(err, ERR_NO_MEMORY, "out of memory for reading Markdown");
}
