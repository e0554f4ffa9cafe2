/* What the neural-network operators share. */
#pragma once

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/walk.h"

/* Attributes that passes give to the nodes that they fuse. */
#define FUSED_ACTIVATION PASS_PREFIX "activation"

enum {
    /* The inputs of Conv and Dense. */
    INPUT_WEIGHTS = 1,
    INPUT_BIAS = 2,
    INPUT_RESIDUAL = 3,
};

static inline Activation node_activation(const Node *node)
{
    return (Activation)node_int(node, FUSED_ACTIVATION, ACTIVATION_NONE);
}

/* Fails unless every input from `first` to before `end` is FP32 or omitted. */
bool require_floats(const OpPlan *plan, size_t first, size_t end, Error *err);

/* Accepts NULL, for an omitted input. */
bool require_shape(const Tensor *tensor, const char *role, Shape shape, Error *err);

/* For an image whose channels are last. */
bool require_channels(const Tensor *x, size_t channels, Error *err);

static inline const float *floats_of(const Tensor *tensor)
{
    return tensor ? tensor->data : NULL;
}

static inline size_t dim(const Tensor *tensor, int axis)
{
    return (size_t)tensor->shape.dims[axis < 0 ? axis + tensor->shape.rank : axis];
}

static inline bool is_empty(const Tensor *tensor)
{
    return shape_count(&tensor->shape) == 0;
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

/* The index in a tensor of shape `from` of element `index` of its broadcast to `to`. */
size_t broadcast_index(const Shape *from, const Shape *to, size_t index);

/* Writes row `row`, along the last axis, of an FP32 tensor's broadcast to `to` into `spare`, unless
 * the tensor holds it already. Gives the row. */
const float *broadcast_row(const Tensor *tensor, const Shape *to, size_t row, float *spare);

bool broadcasts_to(const Shape *from, const Shape *to);
