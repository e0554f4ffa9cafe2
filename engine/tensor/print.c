#include "engine/tensor/print.h"

#include <string.h>

#include "engine/base/utf8.h"
#include "engine/tensor/element_format.h"

enum {
    LINE_WIDTH = 75,
    ELIDE_ABOVE = 1000,
    EDGE = 3, /* elements that show at each end of an elided axis */
};

typedef struct {
    ElementFormat format;
    const Shape *shape;
    bool elides;
    Buffer *out;
} Printer;

static bool is_elided(const Printer *printer, int axis)
{
    return printer->elides && printer->shape->dims[axis] > 2 * EDGE;
}

/* The index along an axis that shows after `at`. */
static int64_t next_shown(const Printer *printer, int axis, int64_t at)
{
    return is_elided(printer, axis) && at + 1 == EDGE ? printer->shape->dims[axis] - EDGE : at + 1;
}

static bool follows_gap(const Printer *printer, int axis, int64_t at)
{
    return is_elided(printer, axis) && at == printer->shape->dims[axis] - EDGE;
}

/* `outer` counts the slices that come before this one, at its depth. */
static size_t slice_index(const Printer *printer, int axis, size_t outer, int64_t at)
{
    return outer * (size_t)printer->shape->dims[axis] + (size_t)at;
}

static void survey(Printer *printer, void (*note)(ElementFormat *, size_t), int axis, size_t outer)
{
    if (axis == printer->shape->rank) {
        note(&printer->format, outer);
        return;
    }
    for (int64_t at = 0; at < printer->shape->dims[axis]; at = next_shown(printer, axis, at))
        survey(printer, note, axis + 1, slice_index(printer, axis, outer, at));
}

static void trim_spaces(Buffer *out)
{
    while (out->size > 0 && out->data[out->size - 1] == ' ')
        buffer_resize(out, out->size - 1);
}

static void new_lines(Buffer *out, int count, int indent)
{
    for (int i = 0; i < count; i++)
        buffer_append_text(out, "\n");
    buffer_printf(out, "%*s", indent, "");
}

/* Adds a word to a row, which wraps early enough to leave room for all the closing brackets. */
static void put_word(const Printer *printer, const char *word, size_t *column)
{
    Buffer *out = printer->out;
    const size_t indent = (size_t)printer->shape->rank;
    const size_t width = utf8_char_count(word, strlen(word));
    if (*column > indent && *column + 1 + width > LINE_WIDTH - indent) {
        trim_spaces(out);
        new_lines(out, 1, (int)indent);
        *column = indent;
    } else if (*column > indent) {
        buffer_append_text(out, " ");
        ++*column;
    }
    buffer_append_text(out, word);
    *column += width;
}

static void print_row(const Printer *printer, int axis, size_t outer)
{
    Buffer word = {0};
    size_t column = (size_t)printer->shape->rank;
    for (int64_t at = 0; at < printer->shape->dims[axis]; at = next_shown(printer, axis, at)) {
        if (follows_gap(printer, axis, at))
            put_word(printer, "...", &column);
        buffer_resize(&word, 0);
        element_format_write(&printer->format, slice_index(printer, axis, outer, at), &word);
        put_word(printer, buffer_text(&word), &column);
    }
    printer->out->failed |= word.failed;
    buffer_free(&word);
}

static void print_brackets(const Printer *printer, int axis, size_t outer)
{
    const int inner_axes = printer->shape->rank - axis - 1;
    buffer_append_text(printer->out, "[");
    if (inner_axes == 0)
        print_row(printer, axis, outer);
    for (int64_t at = 0; inner_axes > 0 && at < printer->shape->dims[axis];
         at = next_shown(printer, axis, at)) {
        if (at > 0)
            new_lines(printer->out, inner_axes, axis + 1);
        if (follows_gap(printer, axis, at)) {
            buffer_append_text(printer->out, "...");
            new_lines(printer->out, inner_axes, axis + 1);
        }
        print_brackets(printer, axis + 1, slice_index(printer, axis, outer, at));
    }
    buffer_append_text(printer->out, "]");
}

/* `position` holds the indices along the axes before this one. */
static void print_indexed(const Printer *printer, Shape position, size_t outer)
{
    const int axis = position.rank;
    if (axis == printer->shape->rank) {
        buffer_printf(printer->out, "%s%s = ", outer > 0 ? "\n" : "", shape_text(&position).text);
        element_format_write(&printer->format, outer, printer->out);
        trim_spaces(printer->out);
        return;
    }
    position.rank++;
    for (int64_t at = 0; at < printer->shape->dims[axis]; at = next_shown(printer, axis, at)) {
        if (follows_gap(printer, axis, at))
            buffer_append_text(printer->out, "\n...");
        position.dims[axis] = at;
        print_indexed(printer, position, slice_index(printer, axis, outer, at));
    }
}

void tensor_print(const Tensor *tensor, PrintOptions options, Buffer *out)
{
    const size_t count = shape_count(&tensor->shape);
    if (count == 0) {
        buffer_append_text(out, "[]");
        return;
    }
    Printer printer = {
        {.tensor = tensor}, &tensor->shape, !options.full && count > ELIDE_ABOVE, out};
    survey(&printer, element_format_range, 0, 0);
    survey(&printer, element_format_measure, 0, 0);
    if (options.indices)
        print_indexed(&printer, (Shape){0}, 0);
    else if (tensor->shape.rank == 0)
        element_format_write(&printer.format, 0, out);
    else
        print_brackets(&printer, 0, 0);
}

void tensor_print_named(const char *name, const Tensor *tensor, PrintOptions options, Buffer *out)
{
    buffer_printf(out, "%s: %s %s\n", name, dtype_name(tensor->dtype),
                  shape_text(&tensor->shape).text);
    tensor_print(tensor, options, out);
    buffer_append_text(out, "\n");
}
