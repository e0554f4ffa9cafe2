#include "engine/graph/row_guard.h"

#include <string.h>

#include "engine/graph/row_counts.h"
#include "engine/graph/row_rules.h"
#include "engine/ops/general/indices.h"

typedef struct {
    const OpPlan *plan;
    const RowRule *rule;
    const Slot *slots;
    size_t rows;
    Error *err; /* for calls that `configure` has already made, which cannot fail */
} Step;

bool rows_require(const RowGuard *guard, bool are_apart, Error *err)
{
    if (are_apart || guard->rows == 0)
        return true;
    atomic_store(guard->mixes_rows, true);
    return error_set(err, ERR_UNSUPPORTED, "it may look across rows, so requests cannot share it");
}

RowGuard rows_begin(const Graph *graph, Slot *slots, size_t rows)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        Slot *slot = &slots[graph->inputs.ids[i]];
        const int axis = graph->values[graph->inputs.ids[i]].row_axis;
        const bool has_rows = axis != NO_AXIS && slot->tensor.shape.rank > 0;
        slot->layout = has_rows ? (RowLayout){.run = 1, .axis = (int16_t)axis} : (RowLayout){0};
    }
    return (RowGuard){rows, (atomic_bool *)&graph->mixes_rows};
}

bool rows_end(const RowGuard *guard, const Graph *graph, const Slot *slots, Error *err)
{
    bool are_apart = true;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const Slot *slot = &slots[graph->outputs.ids[i]];
        const int axis = graph->values[graph->outputs.ids[i]].row_axis;
        are_apart &= slot->layout.run == 1 && slot->layout.axis == axis &&
                     !slot->layout.is_numbered &&
                     (size_t)slot->tensor.shape.dims[axis] == guard->rows;
    }
    return rows_require(guard, are_apart, err);
}

static RowLayout layout_of(const Step *step, size_t input)
{
    const ValueId id = node_input(step->plan->node, input);
    const bool is_read = id != NO_VALUE && !row_rule_lists(step->rule->unread, input);
    return is_read ? step->slots[id].layout : (RowLayout){0};
}

/* The elements from one row's part to the next. Empty axes, as of a new cache, count as 1. */
static size_t row_stride(const Shape *shape, int axis, size_t run)
{
    while (++axis < shape->rank)
        run *= size_max((size_t)shape->dims[axis], 1);
    return run;
}

/* A list of sizes is seen as a tensor of that shape, whose rows are where its count is. */
static bool describe_input(const Step *step, size_t input, Shape *shape, unsigned *row_axes)
{
    const RowLayout layout = layout_of(step, input);
    const Tensor *tensor = step->plan->in[input];
    *shape = (Shape){0};
    *row_axes = layout.run ? axis_bit(layout.axis) : layout.counts;
    if (tensor && row_rule_lists(step->rule->data, input)) {
        *shape = tensor->shape;
        return true;
    }
    if (tensor && row_rule_lists(step->rule->sizes, input) && shape_count(&tensor->shape) > 0)
        return op_shape(step->plan, input, "", shape, step->err);
    return true;
}

/* All rows must go whole to one axis of the output, and whatever else goes there must be the same
 * for each of them. */
static bool follow_axes(const Step *step, size_t first_input, size_t output, RowLayout *out)
{
    const Shape *result = &step->plan->out[output]->shape;
    unsigned with_rows = 0;
    unsigned with_others = 0;
    for (size_t input = first_input; input < step->plan->node->input_count; input++) {
        Shape shape;
        unsigned row_axes;
        if (!describe_input(step, input, &shape, &row_axes))
            return false;
        for (int axis = 0; axis < shape.rank; axis++) {
            const bool has_rows = row_axes & axis_bit(axis);
            if (!has_rows && shape.dims[axis] == 1)
                continue;
            const int to = step->rule->map((AxisPath){step->plan, input, axis, output});
            const bool arrives = to != NO_AXIS && to < result->rank;
            if (has_rows && (!arrives || result->dims[to] != shape.dims[axis]))
                return false;
            *(has_rows ? &with_rows : &with_others) |= arrives ? axis_bit(to) : 0;
        }
        const RowLayout layout = layout_of(step, input);
        if (layout.run && out->run && layout.run != out->run)
            return false;
        out->run = size_max(out->run, layout.run);
        out->is_numbered |= layout.is_numbered;
    }
    if (__builtin_popcount(with_rows) != 1 || with_rows & with_others)
        return false;
    out->axis = (int16_t)__builtin_ctz(with_rows);
    out->run = out->run ? out->run : (size_t)result->dims[out->axis] / step->rows;
    return out->run > 0;
}

/* Finds the one axis of the new shape that holds all the rows. */
static bool regroup(const Step *step, RowLayout *out)
{
    const Shape *shape = &step->plan->out[0]->shape;
    const RowLayout from = layout_of(step, 0);
    const size_t stride = row_stride(&step->plan->in[0]->shape, from.axis, from.run);
    for (int axis = 0; axis < shape->rank; axis++) {
        const size_t after = row_stride(shape, axis, 1);
        const size_t length = (size_t)shape->dims[axis];
        *out = (RowLayout){stride / after, (int16_t)axis, from.is_numbered, 0};
        if (out->run > 0 && stride % after == 0 && length > 0 &&
            length % (out->run * step->rows) == 0)
            return true;
    }
    return false;
}

/* That axis must be asked for in a way that suits any number of rows, and no other may be. */
static bool asks_for_rows(const Step *step, int axis)
{
    Shape asked;
    const RowLayout from = layout_of(step, 0);
    if (!op_shape(step->plan, 1, "shape", &asked, step->err))
        return false;
    const bool copies = from.axis < asked.rank && asked.dims[from.axis] == 0;
    const unsigned growing = layout_of(step, 1).counts | (copies ? axis_bit(from.axis) : 0);
    return growing ? growing == axis_bit(axis) : asked.dims[axis] == -1;
}

/* With no axes named, a request of one row would lose that axis too. */
static bool names_axes(const Step *step)
{
    const Tensor *axes = op_list(step->plan, 1, "axes");
    return axes && shape_count(&axes->shape) > 0;
}

static uint32_t measure(const Step *step)
{
    const Shape *list = &step->plan->out[0]->shape;
    const RowLayout from = layout_of(step, 0);
    if (from.run == 0 || list->rank == 0)
        return from.run > 0;
    int64_t start = node_int(step->plan->node, "start", 0);
    start += start < 0 ? step->plan->in[0]->shape.rank : 0;
    const int64_t place = from.axis - (start < 0 ? 0 : start);
    return place >= 0 && place < list->dims[0] ? axis_bit((int)place) : 0;
}

/* Range(0, count, 1). */
static bool number(const Step *step, RowLayout *out)
{
    const Tensor *const *in = step->plan->in;
    *out = (RowLayout){shape_count(&step->plan->out[0]->shape) / step->rows, .is_numbered = true};
    return layout_of(step, 1).counts && out->run > 0 &&
           (in[0]->dtype == DTYPE_I64 || in[0]->dtype == DTYPE_I32) && index_at(in[0], 0) == 0 &&
           index_at(in[2], 0) == 1;
}

/* As in x[arange(rows), ...], which is how exporters write much indexing. */
static bool picks_own_rows(const Step *step, RowLayout *out)
{
    const RowLayout table = layout_of(step, 0);
    const RowLayout picks = layout_of(step, 1);
    const Tensor *indices = step->plan->in[1];
    if (table.run == 0 || !picks.is_numbered || node_int(step->plan->node, "batch_dims", 0) != 0 ||
        !follow_axes(step, 1, 0, out))
        return false;
    out->is_numbered = table.is_numbered;

    const bool has_tuples = strcmp(step->plan->node->op->name, "GatherND") == 0;
    const size_t depth = has_tuples ? (size_t)indices->shape.dims[indices->shape.rank - 1] : 1;
    const size_t first = has_tuples ? (size_t)table.axis : 0;
    const size_t length = (size_t)step->plan->in[0]->shape.dims[table.axis];
    const size_t stride = row_stride(&indices->shape, picks.axis, picks.run);
    for (size_t i = first, count = shape_count(&indices->shape); i < count; i += depth) {
        if (index_from_start(indices, i, length) / table.run % step->rows !=
            i / stride % step->rows)
            return false;
    }
    return true;
}

static bool follow(const Step *step, size_t output, RowLayout *out)
{
    const RowRule *rule = step->rule;
    bool has_rows = false;
    bool computes_on_counts = false;
    for (size_t i = 0; i < step->plan->node->input_count; i++) {
        const RowLayout layout = layout_of(step, i);
        const bool is_data = row_rule_lists(rule->data, i);
        if ((layout.run && !is_data) ||
            (layout.counts && !is_data && !row_rule_lists(rule->sizes, i)))
            return false;
        has_rows |= layout.run || (layout.counts && !is_data);
        computes_on_counts |= layout.counts && is_data;
    }
    if (rule->effect == ROWS_MEASURED) {
        out->counts = measure(step);
        return true;
    }
    if (computes_on_counts)
        return !has_rows && row_counts_follow(step->plan, step->slots, step->rows, &out->counts);
    if (!has_rows)
        return rule->effect != ROWS_RANDOM;

    const RowLayout first = layout_of(step, 0);
    switch (rule->effect) {
    case ROWS_REGROUPED:
        return regroup(step, out);
    case ROWS_RESHAPED:
        return regroup(step, out) && asks_for_rows(step, out->axis);
    case ROWS_SQUEEZED:
        return regroup(step, out) && names_axes(step);
    case ROWS_NUMBERED:
        return number(step, out);
    case ROWS_LOOKED_UP:
        if (first.run && rule->map((AxisPath){step->plan, 0, first.axis, 0}) == NO_AXIS)
            return picks_own_rows(step, out);
        return follow_axes(step, 0, output, out);
    default:
        return follow_axes(step, 0, output, out);
    }
}

bool rows_follow(const RowGuard *guard, const OpPlan *plan, Slot *slots, Error *err)
{
    const Node *node = plan->node;
    const Step step = {plan, node->row_rule, slots, guard->rows, err};
    for (size_t i = 0; i < node->output_count; i++) {
        if (node->outputs[i] == NO_VALUE)
            continue;
        RowLayout layout = {0};
        if (!rows_require(guard, follow(&step, i, &layout), err))
            return false;
        slots[node->outputs[i]].layout = layout;
    }
    return true;
}
