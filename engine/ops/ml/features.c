/* Operators that scale, fill in, pick and join features. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/numbers.h"
#include "engine/ops/ml/rows.h"

/* An attribute with a number for each feature, or one for all. */
typedef struct {
    const void *values;
    size_t step;
} PerFeature;

static bool read_per_feature(const OpPlan *plan, const char *name, DType dtype, PerFeature *out,
                             Error *err)
{
    size_t count;
    const size_t features = row_shape(plan->in[0]).features;
    out->values = node_list(plan->node, name, dtype, &count);
    out->step = count > 1;
    return count == 1 || (count == features && count > 0) ||
           error_set(err, ERR_INVALID, "a row has %zu features, but %s has %zu", features, name,
                     count);
}

/* An output of the input's shape, and an item for each row. */
static bool configure_rows(OpPlan *plan, DType dtype, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_features(x, err) || !op_require_rank(x, "the input", 1, MAX_RANK, err))
        return false;
    tensor_describe(plan->out[0], dtype, &x->shape);
    plan->phases[0] = (OpPhase){is_empty(x) ? 0 : row_shape(x).rows, 2 * row_shape(x).features};
    plan->crossed_axes = axis_bit(x->shape.rank - 1);
    return true;
}

typedef struct {
    PerFeature offsets;
    PerFeature scales;
} Scaling;

static bool scaler_configure(OpPlan *plan, Error *err)
{
    static const float zero = 0, one = 1;
    Scaling *scaling = OP_STATE(Scaling, plan);
    *scaling = (Scaling){{&zero, 0}, {&one, 0}};
    return configure_rows(plan, DTYPE_F32, err) &&
           (!NODE_LIST(plan->node, "offset") ||
            read_per_feature(plan, "offset", DTYPE_F32, &scaling->offsets, err)) &&
           (!NODE_LIST(plan->node, "scale") ||
            read_per_feature(plan, "scale", DTYPE_F32, &scaling->scales, err));
}

/* Trees may follow, so each step is rounded as ONNX Runtime rounds it. */
static void scaler_run(const OpPlan *plan, const OpWork *work)
{
    const Scaling scaling = *OP_STATE(const Scaling, plan);
    const Tensor x = *plan->in[0];
    const size_t features = row_shape(&x).features;
    const float *offsets = scaling.offsets.values;
    const float *scales = scaling.scales.values;
    float *out = plan->out[0]->data;
    for (size_t at = work->begin * features; at < work->end * features;) {
        for (size_t i = 0; i < features; i++, at++) {
            const double value = feature_at(&x, at);
            const float offset = offsets[i * scaling.offsets.step];
            const float scale = scales[i * scaling.scales.step];
            out[at] = x.dtype == DTYPE_F64 ? (float)((value - offset) * scale)
                                           : ((float)value - offset) * scale;
        }
    }
}

static bool imputer_configure(OpPlan *plan, Error *err)
{
    const bool is_real = dtype_is_float(plan->in[0]->dtype);
    return configure_rows(plan, plan->in[0]->dtype, err) &&
           read_per_feature(plan, is_real ? "imputed_value_floats" : "imputed_value_int64s",
                            is_real ? DTYPE_F32 : DTYPE_I64, OP_STATE(PerFeature, plan), err);
}

/* A value that the tensor's type holds, which is FP32 or FP64. */
static void put_real(const Tensor *out, size_t at, double value)
{
    if (out->dtype == DTYPE_F32)
        ((float *)out->data)[at] = (float)value;
    else
        ((double *)out->data)[at] = value;
}

/* Likewise for INT32 or INT64. */
static void put_integer(const Tensor *out, size_t at, int64_t value)
{
    if (out->dtype == DTYPE_I32)
        ((int32_t *)out->data)[at] = (int32_t)value;
    else
        ((int64_t *)out->data)[at] = value;
}

static void imputer_run(const OpPlan *plan, const OpWork *work)
{
    const PerFeature fills = *OP_STATE(const PerFeature, plan);
    const Tensor x = *plan->in[0], out = *plan->out[0];
    const size_t features = row_shape(&x).features;
    const float missing_real = node_float(plan->node, "replaced_value_float", 0);
    const int64_t missing_integer = node_int(plan->node, "replaced_value_int64", 0);
    for (size_t at = work->begin * features; at < work->end * features;) {
        for (size_t i = 0; i < features; i++, at++) {
            if (dtype_is_float(x.dtype)) {
                const double value = feature_at(&x, at);
                const bool is_missing = isnan(missing_real) ? isnan(value) : value == missing_real;
                put_real(&out, at,
                         is_missing ? ((const float *)fills.values)[i * fills.step] : value);
            } else {
                const int64_t value = index_at(&x, at);
                put_integer(&out, at,
                            value == missing_integer
                                ? ((const int64_t *)fills.values)[i * fills.step]
                                : value);
            }
        }
    }
}

static bool binarizer_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    tensor_describe(plan->out[0], x->dtype, &x->shape);
    plan->phases[0] = elements_phase(x, COST_SCALAR);
    return op_require_features(x, err);
}

static void binarizer_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor x = *plan->in[0], out = *plan->out[0];
    const float threshold = node_float(plan->node, "threshold", 0);
    const Interval interval = elements_interval(&x, work);
    for (size_t at = interval.begin; at < interval.end; at++) {
        const double value = feature_at(&x, at);
        if (isnan(value)) {
            error_format(work->err, ERR_INVALID, "a feature is missing, or NaN");
            return;
        }
        if (dtype_is_float(x.dtype))
            put_real(&out, at, value > threshold);
        else
            put_integer(&out, at, value > threshold);
    }
}

typedef enum {
    NORM_MAX,
    NORM_L1,
    NORM_L2,
} NormKind;

static const char *const norm_names[] = {"MAX", "L1", "L2", NULL};

static bool normalizer_check(const Node *node, Error *err)
{
    return node_choice(node, "norm", norm_names, &(int){0}, err);
}

static bool normalizer_configure(OpPlan *plan, Error *err)
{
    return node_choice(plan->node, "norm", norm_names, OP_STATE(int, plan), err) &&
           configure_rows(plan, DTYPE_F32, err);
}

static double measure_row(const float *row, size_t count, NormKind kind)
{
    double norm = kind == NORM_MAX ? -INFINITY : 0;
    for (size_t i = 0; i < count; i++) {
        const double value = row[i];
        if (kind == NORM_MAX)
            norm = value > norm ? value : norm;
        else if (value != 0) /* rows of word counts are nearly all zero */
            norm += kind == NORM_L1 ? fabs(value) : value * value;
    }
    return kind == NORM_L2 ? sqrt(norm) : norm;
}

static void normalizer_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *x = plan->in[0];
    const size_t features = row_shape(x).features;
    float *row = (float *)plan->out[0]->data + work->begin * features;
    numbers_convert(plan->kernels, row, DTYPE_F32, tensor_at(x, work->begin * features), x->dtype,
                    (work->end - work->begin) * features);
    for (size_t i = work->begin; i < work->end; i++, row += features) {
        const float norm = (float)measure_row(row, features, *OP_STATE(const int, plan));
        if (norm == 0)
            continue;
#pragma omp simd
        for (size_t j = 0; j < features; j++)
            row[j] /= norm;
    }
}

/* A list, such as the labels, gives one row with an element for each index. */
static bool extractor_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0], *indices = plan->in[1];
    if (!op_require_rank(x, "the input", 1, MAX_RANK, err) ||
        !op_require_indices(indices, "the indices", err))
        return false;
    const size_t count = shape_count(&indices->shape);
    for (size_t i = 0; i < count; i++) {
        if ((uint64_t)index_at(indices, i) >= dim(x, -1))
            return error_set(err, ERR_INVALID, "index %lld is out of range for %zu features",
                             (long long)index_at(indices, i), dim(x, -1));
    }
    Shape shape = x->shape.rank == 1 ? shape_matrix(1, count) : x->shape;
    shape.dims[shape.rank - 1] = (int64_t)count;
    plan->phases[0] = (OpPhase){count > 0 ? row_shape(x).rows : 0, 4 * count};
    return op_describe(plan->out[0], x->dtype, &shape, err);
}

static void extractor_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor x = *plan->in[0], indices = *plan->in[1];
    const size_t count = shape_count(&indices.shape);
    const size_t size = dtype_size(x.dtype);
    char *out = tensor_at(plan->out[0], work->begin * count);
    for (size_t row = work->begin; row < work->end; row++) {
        const char *from = (const char *)x.data + row * dim(&x, -1) * size;
        for (size_t i = 0; i < count; i++, out += size) {
            if (size == sizeof(float))
                memcpy(out, from + index_at(&indices, i) * sizeof(float), sizeof(float));
            else
                memcpy(out, from + index_at(&indices, i) * size, size);
        }
    }
}

static bool vectorizer_check(const Node *node, Error *err)
{
    const int64_t *widths =
        node_require_list(node, "inputdimensions", DTYPE_I64, node->input_count, err);
    for (size_t i = 0; widths && i < node->input_count; i++) {
        if (widths[i] < 0 || widths[i] > INT32_MAX || node->inputs[i] == NO_VALUE)
            return error_set(err, ERR_BAD_MODEL, "input %zu is omitted, or has no valid width", i);
    }
    return widths != NULL;
}

static size_t leading_rows(const Tensor *x)
{
    return x->shape.rank > 1 ? dim(x, 0) : 1;
}

static bool vectorizer_configure(OpPlan *plan, Error *err)
{
    size_t count, total = 0;
    const int64_t *widths = node_ints(plan->node, "inputdimensions", &count);
    const size_t rows = leading_rows(plan->in[0]);
    for (size_t i = 0; i < count; i++) {
        if (!op_require_features(plan->in[i], err))
            return false;
        if (leading_rows(plan->in[i]) != rows)
            return error_set(err, ERR_INVALID, "its inputs have %zu and %zu rows", rows,
                             leading_rows(plan->in[i]));
        total += (size_t)widths[i];
    }
    const Shape shape = shape_matrix(rows, total);
    plan->phases[0] = (OpPhase){total > 0 ? rows : 0, 2 * total};
    return op_describe(plan->out[0], DTYPE_F32, &shape, err);
}

/* Each input is cut, or filled up with zeros, to its width. */
static void vectorizer_run(const OpPlan *plan, const OpWork *work)
{
    size_t count;
    const int64_t *widths = node_ints(plan->node, "inputdimensions", &count);
    float *out = (float *)plan->out[0]->data + work->begin * dim(plan->out[0], 1);
    for (size_t row = work->begin; row < work->end; row++) {
        for (size_t input = 0; input < count; input++) {
            const Tensor *x = plan->in[input];
            const size_t given = shape_span(&x->shape, x->shape.rank > 1, x->shape.rank);
            for (size_t i = 0; i < (size_t)widths[input]; i++)
                *out++ = i < given ? (float)feature_at(x, row * given + i) : 0;
        }
    }
}

const OpDef features_ops[] = {
    {ML "ArrayFeatureExtractor", 2, 2, 1, .configure = extractor_configure, .run = extractor_run},
    {ML "Binarizer", 1, 1, 1, .configure = binarizer_configure, .run = binarizer_run},
    {ML "FeatureVectorizer", 1, MANY, 1, .check = vectorizer_check,
     .configure = vectorizer_configure, .run = vectorizer_run},
    {ML "Imputer", 1, 1, 1, .configure = imputer_configure, .run = imputer_run},
    {ML "Normalizer", 1, 1, 1, .check = normalizer_check, .configure = normalizer_configure,
     .run = normalizer_run},
    {ML "Scaler", 1, 1, 1, .configure = scaler_configure, .run = scaler_run},
    {0},
};
