#include "server/cli/table/table_output.h"

#include <math.h>

#include "api/codec/decimal.h"
#include "engine/documents/csv_file.h"
#include "engine/jobs/inference.h"
#include "engine/tensor/element.h"

/* An output of a fixed length, such as the list of classes, is no answer about a row. */
static bool is_about_rows(const Model *model, size_t index)
{
    const Shape input = signature_spec(model, SIDE_INPUT, 0).shape;
    const Shape output = signature_spec(model, SIDE_OUTPUT, index).shape;
    return input.rank < 1 || input.dims[0] != UNKNOWN_DIM || output.rank != 1 ||
           output.dims[0] <= 1;
}

static size_t width_of(const Model *model, const Tensor *outputs, size_t index, size_t rows)
{
    return is_about_rows(model, index) ? shape_count(&outputs[index].shape) / rows : 0;
}

bool outputs_have_rows(const Model *model, const Tensor *outputs, size_t rows)
{
    bool have_rows = true;
    for (size_t i = 0; rows > 1 && i < signature_count(model, SIDE_OUTPUT); i++) {
        const Shape *shape = &outputs[i].shape;
        have_rows &=
            !is_about_rows(model, i) || (shape->rank > 0 && (size_t)shape->dims[0] == rows);
    }
    return have_rows;
}

static void put_number(const Tensor *tensor, size_t index, Buffer *out)
{
    char text[DECIMAL_ROOM];
    const char *end;
    const long double value = tensor_element(tensor, index);
    if (!isfinite(value))
        end = stpcpy(text, isnan(value) ? "NaN" : value < 0 ? "-inf" : "inf");
    else if (tensor->dtype == DTYPE_F64)
        end = decimal_write_doubles(text, &(double){(double)value}, 1) - 1;
    else if (dtype_is_float(tensor->dtype))
        end = decimal_write_floats(text, &(float){(float)value}, 1) - 1;
    else if (value < 0)
        end = decimal_write_signed(text, (int64_t)value);
    else
        end = decimal_write_unsigned(text, (uint64_t)value);
    buffer_append(out, text, (size_t)(end - text));
}

static Span text_at(const Tensor *tensor, size_t index)
{
    const Bytes text = ((const Bytes *)tensor->data)[index];
    return (Span){text.data, text.size};
}

size_t outputs_put_headings(const Model *model, const Tensor *outputs, size_t rows, Buffer *out)
{
    size_t cells = 0;
    Buffer name = {0};
    for (size_t i = 0; i < signature_count(model, SIDE_OUTPUT); i++) {
        const size_t width = width_of(model, outputs, i, rows);
        const Tensor *keys = signature_keys(model, SIDE_OUTPUT, i);
        keys = keys && shape_count(&keys->shape) == width ? keys : NULL;
        for (size_t place = 0; place < width; place++, cells++) {
            buffer_resize(&name, 0);
            buffer_printf(&name, "%s%s", signature_spec(model, SIDE_OUTPUT, i).name,
                          width > 1 ? "_" : "");
            if (width > 1 && !keys)
                buffer_printf(&name, "%zu", place);
            else if (width > 1 && keys->dtype == DTYPE_BYTES)
                buffer_append(&name, text_at(keys, place).data, text_at(keys, place).size);
            else if (width > 1)
                put_number(keys, place, &name);
            csv_put_text(out, (Span){name.data, name.size});
            buffer_append_text(out, ",");
        }
    }
    out->failed |= name.failed;
    buffer_free(&name);
    return cells;
}

size_t outputs_put_row(const Model *model, const Tensor *outputs, size_t rows, size_t row,
                       bool *has_nan, Buffer *out)
{
    size_t cells = 0;
    for (size_t i = 0; i < signature_count(model, SIDE_OUTPUT); i++) {
        const size_t width = width_of(model, outputs, i, rows);
        for (size_t at = row * width; at < (row + 1) * width; at++, cells++) {
            if (outputs[i].dtype == DTYPE_BYTES) {
                csv_put_text(out, text_at(&outputs[i], at));
            } else {
                put_number(&outputs[i], at, out);
                *has_nan |= isnan(tensor_element(&outputs[i], at));
            }
            buffer_append_text(out, ",");
        }
    }
    return cells;
}
