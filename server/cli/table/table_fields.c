#include "server/cli/table/table_fields.h"

#include "engine/base/utf8.h"
#include "engine/jobs/inference.h"

enum {
    MOST_FIELDS = 1 << 20
};

static size_t count_names(const char *list)
{
    size_t count = list != NULL;
    for (const char *at = list; at && *at; at++)
        count += *at == ',';
    return count;
}

static bool give_names(const char *list, Field *fields, Error *err)
{
    if (list && utf8_valid_prefix(list, strlen(list)) < strlen(list))
        return error_set(err, ERR_INVALID, "the names of columns must be UTF-8");
    for (size_t i = 0, count = count_names(list); i < count; i++) {
        const size_t size = strcspn(list, ",");
        fields[i].name = span_trim((Span){list, size});
        list += size + 1;
    }
    return true;
}

/* A model with one input may leave the length of its rows free: it gets `columns`. */
static bool shape_row(const Model *model, size_t index, size_t columns, TableFields *out,
                      Error *err)
{
    const TensorSpec spec = signature_spec(model, SIDE_INPUT, index);
    Shape shape =
        spec.shape.rank == UNKNOWN_RANK ? (Shape){2, {UNKNOWN_DIM, UNKNOWN_DIM}} : spec.shape;
    const bool has_free_rows = shape.rank > 0 && shape.dims[0] == UNKNOWN_DIM;
    out->takes_batches &= has_free_rows;
    if (has_free_rows)
        shape.dims[0] = 1;
    if (shape.rank == 2 && shape.dims[1] == UNKNOWN_DIM)
        shape.dims[1] = signature_count(model, SIDE_INPUT) == 1 ? (int64_t)columns : 1;
    size_t bytes;
    if (!tensor_measure(&(Tensor){spec.dtype, shape, NULL}, &bytes, err) || bytes == 0 ||
        shape_count(&shape) > MOST_FIELDS)
        return error_set(err, ERR_INVALID,
                         "input '%s' is %s, which no row of a table can fill; give it as --input "
                         "%s=FILE.npy",
                         spec.name, shape_text(&spec.shape).text, spec.name);
    out->shapes[index] = shape;
    out->input_count += shape_count(&shape);
    return true;
}

/* Fields have names only if they all can. */
static void describe_fields(const Model *model, TableFields *out)
{
    Field *field = out->layout.fields;
    bool has_names = true;
    for (size_t i = 0; i < signature_count(model, SIDE_INPUT); i++) {
        const TensorSpec spec = signature_spec(model, SIDE_INPUT, i);
        const Tensor *keys = signature_keys(model, SIDE_INPUT, i);
        const size_t width = shape_count(&out->shapes[i]);
        const bool has_keys =
            keys && keys->dtype == DTYPE_BYTES && shape_count(&keys->shape) == width;
        for (size_t place = 0; place < width; place++, field++) {
            const Bytes *key = has_keys ? (const Bytes *)keys->data + place : NULL;
            *field =
                (Field){key ? (Span){key->data, key->size} : span_of(spec.name), spec.dtype, 0};
            has_names &= (key || width == 1) &&
                         utf8_valid_prefix(field->name.data, field->name.size) == field->name.size;
        }
    }
    for (size_t i = 0; !has_names && i < out->input_count; i++)
        out->layout.fields[i].name = span_of("");
}

static bool read_options(const TableOptions *options, TableFields *out, Error *err)
{
    TableLayout *layout = &out->layout;
    const char *mark = options->decimal ? options->decimal : "";
    if (options->decimal && strcmp(mark, ".") != 0 && strcmp(mark, ",") != 0)
        return error_set(err, ERR_INVALID, "--decimal must be . or ,");
    if (options->columns && count_names(options->columns) != out->input_count)
        return error_set(err, ERR_INVALID,
                         "--columns has %zu names, but the model takes %zu columns",
                         count_names(options->columns), out->input_count);
    if (options->keep && !options->columns && layout->fields[0].name.size == 0)
        return error_set(err, ERR_INVALID,
                         "the model does not name its columns, so --keep needs --columns");
    layout->mark = *mark;
    layout->needs_names = options->columns || options->keep;
    return give_names(options->columns, layout->fields, err) &&
           give_names(options->keep, layout->fields + out->input_count, err);
}

bool table_fields_find(const Model *model, const TableOptions *options, CsvFile *file, Arena *arena,
                       TableFields *out, Error *err)
{
    const size_t inputs = signature_count(model, SIDE_INPUT);
    *out = (TableFields){.shapes = arena_alloc(arena, inputs, sizeof *out->shapes, err),
                         .takes_batches = true};
    const Shape first = signature_spec(model, SIDE_INPUT, 0).shape;
    const bool is_free =
        first.rank == UNKNOWN_RANK || (first.rank == 2 && first.dims[1] == UNKNOWN_DIM);
    size_t columns = count_names(options->columns);
    bool ok = out->shapes && (columns > 0 || !is_free || table_count_columns(file, &columns, err));
    for (size_t i = 0; ok && i < inputs; i++)
        ok = shape_row(model, i, columns, out, err);

    TableLayout *layout = &out->layout;
    layout->field_count = out->input_count + count_names(options->keep);
    layout->fields =
        ok ? arena_alloc(arena, layout->field_count, sizeof *layout->fields, err) : NULL;
    if (!layout->fields)
        return false;
    describe_fields(model, out);
    return read_options(options, out, err) && table_layout_find(file, layout, err);
}
