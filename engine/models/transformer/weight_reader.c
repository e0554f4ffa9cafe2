#include "engine/models/transformer/weight_reader.h"

#include <stdio.h>
#include <string.h>

#include "engine/base/memory.h"
#include "engine/ops/transformer/neighbours.h"

void *reader_alloc(WeightReader *reader, size_t count, size_t size)
{
    void *memory =
        reader->failed ? NULL : arena_alloc(reader->packer.arena, count, size, reader->err);
    reader->failed = !memory;
    return memory;
}

const StoredTensor *reader_find(const WeightReader *reader, const char *module, const char *suffix)
{
    const char *prefixes[] = {reader->family->base_prefix, ""};
    const StoredTensor *found = NULL;
    for (size_t i = 0; i < COUNT_OF(prefixes) && !found; i++) {
        char name[256];
        snprintf(name, sizeof name, "%s%s%s%s", prefixes[i], reader->scope, module, suffix);
        found = weight_files_find(reader->files, name);
    }
    return found;
}

static bool check_tensor(const StoredTensor *stored, const Shape *shape, Error *err)
{
    if (!stored)
        return error_set(err, ERR_BAD_MODEL, "it is missing");
    const Tensor *tensor = &stored->tensor;
    if (!dtype_is_float(tensor->dtype) || tensor->dtype == DTYPE_F64)
        return error_set(err, ERR_UNSUPPORTED, "it is %s, but weights must be FP32, FP16 or BF16",
                         dtype_name(tensor->dtype));
    /* A vector may be stored as one row. */
    const bool is_row = shape->rank == 1 && tensor->shape.rank == 2 && tensor->shape.dims[0] == 1 &&
                        tensor->shape.dims[1] == shape->dims[0];
    if (!is_row && !shape_equal(&tensor->shape, shape))
        return error_set(err, ERR_BAD_MODEL, "it is %s, but config.json makes it %s",
                         shape_text(&tensor->shape).text, shape_text(shape).text);
    return true;
}

static const StoredTensor *require(WeightReader *reader, const char *module, const char *suffix,
                                   Shape shape)
{
    if (reader->failed)
        return NULL;
    const StoredTensor *stored = reader_find(reader, module, suffix);
    if (check_tensor(stored, &shape, reader->err))
        return stored;
    reader->failed = true;
    error_format_prefix(reader->err, "tensor '%s%s%s'", reader->scope, module, suffix);
    return NULL;
}

static MatrixView view_matrix(WeightReader *reader, const char *module, size_t columns,
                              size_t depth, WeightOrder order)
{
    const bool depth_first = order == WEIGHTS_IN_OUT;
    const Shape shape = depth_first ? shape_matrix(depth, columns) : shape_matrix(columns, depth);
    const StoredTensor *stored = require(reader, module, ".weight", shape);
    if (!stored)
        return (MatrixView){0};
    return (MatrixView){.data = stored->tensor.data,
                        .dtype = stored->tensor.dtype,
                        .depth = depth,
                        .columns = columns,
                        .depth_stride = stored->strides[depth_first ? 0 : 1],
                        .column_stride = stored->strides[depth_first ? 1 : 0],
                        .mapped = true};
}

void reader_vector(WeightReader *reader, const char *module, const char *suffix, size_t size,
                   float *out)
{
    const StoredTensor *stored = require(reader, module, suffix, shape_vector(size));
    if (stored)
        floats_widen(out, stored->tensor.data, stored->tensor.dtype,
                     stored->strides[stored->tensor.shape.rank - 1], size);
}

static Packed pack(WeightReader *reader, const MatrixView *parts, size_t count, size_t width)
{
    Packed packed = {0};
    reader->failed =
        reader->failed || !weights_pack(&reader->packer, parts, count, width, &packed, reader->err);
    return packed;
}

static LinearParams make_layer(WeightReader *reader, const MatrixView *parts, size_t count,
                               size_t width, float *bias)
{
    if (reader->failed || !weights_can_round(&reader->packer, parts[0].depth))
        return (LinearParams){.weights = pack(reader, parts, count, width), .bias = bias};

    SmoothedMatrix matrix = {.part_count = count, .bias = bias};
    memcpy(matrix.parts, parts, count * sizeof *parts);
    reader->failed = !smoothed_reserve(&matrix, &reader->packer, width, reader->err) ||
                     !ARRAY_RESERVE(reader->waiting, reader->waiting_capacity,
                                    reader->waiting_count + 1, reader->err);
    if (!bias && width > 1)
        matrix.bias = reader_alloc(reader, matrix.packed.columns, sizeof *bias);
    if (!reader->failed)
        reader->waiting[reader->waiting_count++] = matrix;
    return (LinearParams){
        .weights = matrix.packed, .bias = matrix.bias, .smoothing = {matrix.scales, matrix.shifts}};
}

SmoothedMatrix *reader_waiting(const WeightReader *reader, const Packed *weights)
{
    for (size_t i = 0; i < reader->waiting_count; i++) {
        SmoothedMatrix *matrix = &reader->waiting[i];
        if (matrix->packed.data == weights->data && matrix->part_count > 0)
            return matrix;
    }
    return NULL;
}

bool reader_fill(WeightReader *reader, const Packed *weights, const float *rows, size_t count)
{
    SmoothedMatrix *matrix = reader_waiting(reader, weights);
    if (!matrix)
        return true;
    const bool ok = smoothed_fill(matrix, &reader->packer, rows, count, reader->err);
    matrix->part_count = 0;
    return ok;
}

static bool same_table(const MatrixView *a, const MatrixView *b)
{
    if (a->dtype != b->dtype || a->columns != b->columns || a->depth_stride != b->depth_stride ||
        a->column_stride != b->column_stride)
        return false;
    if (a->data == b->data)
        return true;
    const size_t bytes = a->columns * a->depth * dtype_size(a->dtype);
    bool same = a->depth_stride == 1 && a->column_stride == a->depth;
    for (size_t at = 0; at < bytes && same; at += 4 * MEBIBYTE) {
        const size_t size = size_min(4 * MEBIBYTE, bytes - at);
        same = memcmp((const char *)a->data + at, (const char *)b->data + at, size) == 0;
        file_evict((const char *)a->data + at, size);
        file_evict((const char *)b->data + at, size);
    }
    return same;
}

LinearParams reader_token_table(WeightReader *reader, const char *module, size_t vocabulary,
                                size_t width, float *bias)
{
    const MatrixView stored =
        view_matrix(reader, module, vocabulary, reader->architecture->hidden, WEIGHTS_OUT_IN);
    if (!same_table(&stored, &reader->last_table))
        reader->last_packed = make_layer(reader, &stored, 1, width, bias);
    reader->last_table = stored;
    return reader->last_packed;
}

Packed reader_exact_table(WeightReader *reader, const char *module, size_t rows, size_t width)
{
    const MatrixView stored = view_matrix(reader, module, rows, width, WEIGHTS_OUT_IN);
    return pack(reader, &stored, 1, 1);
}

LinearParams reader_linear(WeightReader *reader, const LinearPart *parts, size_t count,
                           size_t depth, bool has_bias)
{
    MatrixView views[MOST_PARTS] = {0};
    size_t columns = 0;
    for (size_t i = 0; i < count; columns += parts[i++].columns)
        views[i] = view_matrix(reader, parts[i].module, parts[i].columns, depth,
                               reader->family->weight_order);

    float *bias = has_bias ? reader_alloc(reader, columns, sizeof *bias) : NULL;
    for (size_t i = 0, column = 0; i < count && bias; column += parts[i++].columns) {
        if (!parts[i].lacks_bias)
            reader_vector(reader, parts[i].module, ".bias", parts[i].columns, bias + column);
    }
    return make_layer(reader, views, count, reader->packer.kernels->panel_width, bias);
}

LinearParams reader_convolution(WeightReader *reader, const char *module, size_t channels)
{
    const size_t columns = reader->architecture->hidden;
    const Shape shape = {.rank = 3, .dims = {(int64_t)columns, (int64_t)channels, NEIGHBOURS}};
    const StoredTensor *stored = require(reader, module, ".weight", shape);
    if (stored && stored->strides[1] != NEIGHBOURS * stored->strides[2])
        reader->failed = !error_set(reader->err, ERR_UNSUPPORTED,
                                    "the tensor '%s.weight' is not stored in order", module);
    float *bias = reader_alloc(reader, columns, sizeof *bias);
    if (!stored || !bias)
        return (LinearParams){0};
    reader_vector(reader, module, ".bias", columns, bias);
    const MatrixView view = {.data = stored->tensor.data,
                             .dtype = stored->tensor.dtype,
                             .depth = channels * NEIGHBOURS,
                             .columns = columns,
                             .depth_stride = stored->strides[2],
                             .column_stride = stored->strides[0],
                             .mapped = true};
    return make_layer(reader, &view, 1, reader->packer.kernels->panel_width, bias);
}

Norm reader_norm(WeightReader *reader, const char *module, size_t size, float scale)
{
    const bool centred = reader->family->norm == NORM_LAYER;
    const bool has_bias = centred && !reader->architecture->norms_lack_bias;
    float *weight = module ? reader_alloc(reader, 2 * size, sizeof *weight) : NULL;
    if (!weight)
        return (Norm){0};
    /* The first BERTs were converted from TensorFlow, and kept its names. */
    const bool has_old_names = reader_find(reader, module, ".gamma");
    reader_vector(reader, module, has_old_names ? ".gamma" : ".weight", size, weight);
    if (has_bias)
        reader_vector(reader, module, has_old_names ? ".beta" : ".bias", size, weight + size);
    for (size_t i = 0; i < size && reader->family->norm == NORM_RMS_FROM_ONE; i++)
        weight[i] += 1;
    for (size_t i = 0; i < 2 * size; i++)
        weight[i] *= scale;
    return (Norm){.weight = weight,
                  .bias = has_bias ? weight + size : NULL,
                  .size = size,
                  .epsilon = (float)reader->architecture->epsilon,
                  .centred = centred};
}
