/* Checks and readers for the inputs and attributes that many operators share. In messages, a tensor
 * is called by its `role`. */
#pragma once

#include "engine/ops/general/walk.h"

/* Describes an output, and refuses a shape whose sizes could overflow. Accepts an omitted one. */
bool op_describe(Tensor *out, DType dtype, const Shape *shape, Error *err);

/* Any type but BYTES. */
bool op_require_numbers(const Tensor *tensor, const char *role, Error *err);

/* INT32 or INT64, for index_at. */
bool op_require_indices(const Tensor *tensor, const char *role, Error *err);

/* Accepts an omitted input. */
bool op_require_rank(const Tensor *tensor, const char *role, int least, int most, Error *err);

/* Fails unless inputs from `first` on are all given, and all of one type. */
bool op_require_alike(const OpPlan *plan, size_t first, Error *err);

/* Fails unless every input from `first` to before `end` is FP32 or omitted. */
bool op_require_floats(const OpPlan *plan, size_t first, size_t end, Error *err);

/* Accepts NULL, for an omitted input. */
bool op_require_shape(const Tensor *tensor, const char *role, Shape shape, Error *err);

/* Both are about the last axis: of what is multiplied or normalised, and of an image. */
bool op_require_depth(const Tensor *x, size_t depth, Error *err);
bool op_require_channels(const Tensor *x, size_t channels, Error *err);

static inline const float *floats_of(const Tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}

static inline size_t dim(const Tensor *tensor, int axis)
{
    return (size_t)tensor->shape.dims[axis < 0 ? axis + tensor->shape.rank : axis];
}

/* Of those along the last axis. */
static inline size_t count_lines(const Tensor *tensor)
{
    return shape_span(&tensor->shape, 0, tensor->shape.rank - 1);
}

static inline bool is_8_bit(DType dtype)
{
    return dtype == DTYPE_U8 || dtype == DTYPE_I8;
}

static inline bool is_empty(const Tensor *tensor)
{
    return shape_count(&tensor->shape) == 0;
}

/* Fails for a result of more than MAX_RANK dimensions. */
bool op_require_room(size_t rank, Error *err);

/* Appends dimensions [first, end) of `from`, which must fit. */
void shape_append(Shape *shape, const Shape *from, int first, int end);

static inline int64_t index_at(const Tensor *indices, size_t i)
{
    return indices->dtype == DTYPE_I64 ? ((const int64_t *)indices->data)[i]
                                       : ((const int32_t *)indices->data)[i];
}

/* Reads an input of one element as type `as`. Leaves *out as it is if the input is omitted. */
bool op_scalar(const OpPlan *plan, size_t input, const char *role, DType as, void *out, Error *err);

/* A list of integers, which newer opsets give as an input and older ones as an attribute. */
const Tensor *op_list(const OpPlan *plan, size_t input, const char *name);

/* A short list of that kind. */
typedef struct {
    int64_t values[2 * MAX_RANK];
    size_t count;
    bool is_given;
} Integers;

bool op_integers(const OpPlan *plan, size_t input, const char *name, Integers *out, Error *err);

/* The same, as the dimensions of a shape. */
bool op_shape(const OpPlan *plan, size_t input, const char *name, Shape *out, Error *err);

/* Distinct axes in [0, rank). */
typedef struct {
    int list[MAX_RANK];
    size_t count;
    bool has[MAX_RANK];
    bool is_given;
} Axes;

/* A list that is not given stands for every axis. */
bool op_resolve_axes(const Integers *given, int rank, Axes *out, Error *err);

/* Reads a list of the first input's axes, as op_integers does. */
bool op_axes(const OpPlan *plan, size_t input, const char *name, Axes *out, Error *err);

/* BatchNormalization and global pooling work in either layout. A pass sets this attribute to -1
 * where their input's channels are already last. */
#define CHANNEL_AXIS PASS_PREFIX "channel_axis"

bool op_around(const Shape *shape, int64_t axis, Around *out, Error *err);

/* Element-wise work is dealt out in items of whole cache lines. */
enum {
    ELEMENTS_PER_ITEM = 64,
    COST_VECTOR = ELEMENTS_PER_ITEM / 2, /* of an item that vector code moves or adds */
    COST_SCALAR = ELEMENTS_PER_ITEM * 2,
    COST_LIBRARY = ELEMENTS_PER_ITEM * 16, /* with a call to libm for each element */
};

/* Of an item that is only filled, repeated or changed bit by bit, at the pace of the cache. */
static inline size_t cost_of_bytes(DType dtype)
{
    return ELEMENTS_PER_ITEM * dtype_size(dtype) / 32;
}

typedef struct {
    size_t begin;
    size_t end;
} Interval;

static inline OpPhase elements_phase(const Tensor *tensor, size_t cost)
{
    return (OpPhase){divide_up(shape_count(&tensor->shape), ELEMENTS_PER_ITEM), cost};
}

/* The tensor's elements that a part of that phase covers. */
static inline Interval elements_interval(const Tensor *tensor, const OpWork *work)
{
    return (Interval){work->begin * ELEMENTS_PER_ITEM,
                      size_min(work->end * ELEMENTS_PER_ITEM, shape_count(&tensor->shape))};
}

/* Whether threads would have about equal work if each took whole images. */
static inline bool shares_evenly(const OpPlan *plan, size_t batch)
{
    return batch % plan->threads == 0 || batch > 4 * plan->threads;
}

/* Adds to the plan's shared scratch memory, and gives the offset for shared_at. */
size_t shared_reserve(OpPlan *plan, size_t bytes);

/* Likewise for floats of a shape that may overflow. */
bool shared_reserve_floats(OpPlan *plan, Shape shape, size_t *offset, Error *err);

static inline void *shared_at(const OpPlan *plan, size_t offset)
{
    return (char *)plan->shared + offset;
}

/* Writes row `row`, along the last axis, of an FP32 tensor's broadcast to `to` into `spare`, unless
 * the tensor holds it already. Gives the row. */
const float *broadcast_row(const Tensor *tensor, const Shape *to, size_t row, float *spare);
