#include "engine/documents/html/elements.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"

enum {
    PARAGRAPH = 1 << 0,
    ITEM = 1 << 1,
    OPTION = 1 << 2,
    OPTION_GROUP = 1 << 3,
    READING = 1 << 4,
    HEAD = 1 << 5,
    CELL = 1 << 6,
    ROW = 1 << 7,
    ROW_GROUP = 1 << 8,
    CONTAINER = 1 << 9, /* only a table's tags imply the end of what is around it */
    BARRIER = 1 << 10,  /* no tag within it ends what is around it */
};

static const HtmlElement elements[] = {
    {"a label", IS_LINK, 0, 0},
    {"span em strong b i", 0, 0, 0},
    {"code kbd samp var tt", IS_CODE, 0, 0},
    {"p", IS_BLOCK, PARAGRAPH, PARAGRAPH},
    {"div h1 h2 h3 h4 h5 h6 address article aside blockquote center details dialog fieldset "
     "figcaption figure footer form header hgroup legend main nav search section summary",
     IS_BLOCK, 0, PARAGRAPH},
    {"li dt dd", IS_BLOCK, ITEM, ITEM | PARAGRAPH},
    {"ul ol dl dir menu", IS_BLOCK, CONTAINER, PARAGRAPH},
    {"td th", IS_BLOCK, CELL, CELL},
    {"tr", IS_BLOCK, ROW, ROW | CELL},
    {"thead tbody tfoot", IS_BLOCK, ROW_GROUP, ROW_GROUP | ROW | CELL},
    {"caption colgroup", IS_BLOCK, CELL, ROW_GROUP | ROW | CELL},
    {"table", IS_BLOCK, BARRIER, PARAGRAPH},
    {"br", IS_VOID | IS_LINE_BREAK, 0, 0},
    {"img input embed", IS_VOID | IS_PICTURE, 0, 0},
    {"wbr source track param area", IS_VOID, 0, 0},
    {"hr", IS_VOID | IS_BLOCK, 0, PARAGRAPH},
    {"meta link base col frame", IS_VOID | IS_BLOCK, 0, 0},
    {"sup", IS_SUPERSCRIPT, 0, 0},
    {"sub", IS_SUBSCRIPT, 0, 0},
    {"pre listing xmp plaintext", IS_BLOCK | IS_SEALED, 0, PARAGRAPH},
    {"template", IS_BLOCK | IS_SEALED, BARRIER, 0},
    {"svg math", IS_SEALED | IS_FOREIGN | IS_PICTURE, CONTAINER, 0},
    {"ruby", 0, CONTAINER, 0},
    {"rt rp", IS_CODE | IS_ANNOTATION, READING, READING},
    {"button select datalist object", IS_BLOCK, CONTAINER, 0},
    {"option", IS_BLOCK, OPTION, OPTION},
    {"optgroup", IS_BLOCK, OPTION_GROUP, OPTION_GROUP | OPTION},
    {"head", IS_BLOCK, HEAD, 0},
    {"body", IS_BLOCK, 0, HEAD},
    {"html title script style textarea noscript iframe noembed noframes frameset audio video "
     "canvas marquee",
     IS_BLOCK, 0, 0},
};

const HtmlElement *html_element(Span name)
{
    static const HtmlElement unknown = {0};
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        if (html_is_listed(name, span_of(elements[i].names)))
            return &elements[i];
    }
    return &unknown;
}

unsigned html_state(const HtmlNesting *nesting)
{
    return nesting->depth > 0 ? nesting->open[nesting->depth - 1].state : 0;
}

static void push(HtmlNesting *nesting, OpenElement opened)
{
    opened.state =
        html_state(nesting) | (opened.element->traits & (IS_CODE | IS_SEALED | IS_FOREIGN));
    if (opened.tag.translate == TRANSLATE_NO || opened.state & IS_SEALED)
        opened.state |= IS_CODE;
    else if (opened.tag.translate == TRANSLATE_YES)
        opened.state &= ~(unsigned)IS_CODE;
    nesting->open[nesting->depth++] = opened;
}

static void end_implied(HtmlNesting *nesting, unsigned families)
{
    const unsigned stops = families & CELL ? BARRIER : BARRIER | CONTAINER;
    for (size_t i = nesting->depth; families && i-- > 0;) {
        const unsigned family = nesting->open[i].element->family;
        if (family & stops)
            return;
        if (family & families)
            nesting->depth = i;
    }
}

bool html_open(HtmlNesting *nesting, OpenElement opened, Error *err)
{
    end_implied(nesting, opened.element->ends);
    if (opened.tag.is_self_closed || opened.element->traits & IS_VOID)
        return true;
    if (nesting->depth == HTML_MAX_DEPTH)
        return error_set(err, ERR_INVALID,
                         "HTML elements are nested more than %d deep; are end tags missing?",
                         HTML_MAX_DEPTH);
    if (!ARRAY_RESERVE(nesting->open, nesting->capacity, nesting->depth + 1, err))
        return false;
    push(nesting, opened);
    return true;
}

/* Blocks and code outlast an inline element that ends within them. */
static bool close_at(HtmlNesting *nesting, size_t index)
{
    const size_t depth = nesting->depth;
    const OpenElement closed = nesting->open[index];
    const bool ends_all = closed.element->traits & (IS_BLOCK | IS_FOREIGN);
    nesting->depth = index;
    for (size_t i = index + 1; !ends_all && i < depth; i++) {
        OpenElement inner = nesting->open[i];
        inner.is_misnested = true;
        if (inner.element->traits & (IS_BLOCK | IS_CODE) && inner.element->family != READING)
            push(nesting, inner);
    }
    return !closed.is_misnested && nesting->depth == index;
}

bool html_close(HtmlNesting *nesting, Span name, OpenElement *closed)
{
    for (size_t i = nesting->depth; i-- > 0;) {
        *closed = nesting->open[i];
        if (html_same_name(closed->tag.name, name))
            return close_at(nesting, i);
        if (closed->element->family == BARRIER)
            break;
    }
    return false;
}
