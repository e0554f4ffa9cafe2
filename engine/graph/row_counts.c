#include "engine/graph/row_counts.h"

#include "engine/graph/row_rules.h"
#include "engine/ops/general/indices.h"
#include "engine/ops/general/numbers.h"

enum {
    MOST_ELEMENTS = 32
};

typedef struct {
    bool is_count;
    int64_t value;
} Element;

/* An input of one element broadcasts. */
static Element element_of(const OpPlan *plan, const Slot *slots, size_t input, size_t index)
{
    const Slot *slot = &slots[plan->node->inputs[input]];
    index = shape_count(&slot->tensor.shape) == 1 ? 0 : index;
    Element element = {.is_count = index < MOST_ELEMENTS && slot->layout.counts >> index & 1};
    numbers_convert(plan->kernels, &element.value, DTYPE_I64, tensor_at(&slot->tensor, index),
                    slot->tensor.dtype, 1);
    return element;
}

static size_t sliced_index(const OpPlan *plan, size_t index)
{
    const int64_t length = plan->in[0]->shape.dims[0];
    const Tensor *starts = op_list(plan, 1, "starts");
    const Tensor *steps = op_input(plan, 4);
    if (!starts || shape_count(&starts->shape) == 0)
        return index;
    const int64_t start = index_at(starts, 0) + (index_at(starts, 0) < 0 ? length : 0);
    return size_min(start < 0 ? 0 : (size_t)start, (size_t)length - 1) +
           index * (steps ? (size_t)index_at(steps, 0) : 1);
}

static bool follow_element(const OpPlan *plan, const Slot *slots, size_t rows, size_t index,
                           bool *is_count)
{
    const CountEffect effect = plan->node->row_rule->counts;
    const size_t length = shape_count(&plan->in[0]->shape);
    size_t input = 0;
    switch (effect) {
    case COUNTS_USED:
        return false;
    case COUNTS_KEPT:
        break;
    case COUNTS_GATHERED:
        if (!slot_is_common(&slots[plan->node->inputs[1]]))
            return false;
        index = index_from_start(plan->in[1], index, length);
        break;
    case COUNTS_SLICED:
        index = sliced_index(plan, index);
        break;
    case COUNTS_JOINED:
        while (index >= shape_count(&plan->in[input]->shape))
            index -= shape_count(&plan->in[input++]->shape);
        break;
    case COUNTS_FOLDED:
        *is_count = true;
        return shape_count(&plan->out[0]->shape) == 1 &&
               __builtin_popcount(slots[plan->node->inputs[0]].layout.counts) == 1;
    case COUNTS_CHOSEN:
        input = element_of(plan, slots, 0, index).value ? 1 : 2;
        break;
    default: {
        const Element a = element_of(plan, slots, 0, index);
        const Element b = element_of(plan, slots, 1, index);
        *is_count = effect != COUNTS_COMPARED && (a.is_count || b.is_count);
        if (a.is_count == b.is_count)
            return !a.is_count;
        if (effect == COUNTS_COMPARED) /* with the -1 that stands for "as it is" */
            return (a.is_count ? a : b).value > 0 && (a.is_count ? b : a).value < 0;
        return dtype_is_integer(plan->in[0]->dtype) &&
               (effect == COUNTS_MULTIPLIED ||
                (a.is_count && b.value > 0 && a.value / (int64_t)rows % b.value == 0));
    }
    }
    *is_count = element_of(plan, slots, input, index).is_count;
    return dtype_size(plan->out[0]->dtype) >= sizeof(int32_t);
}

bool row_counts_follow(const OpPlan *plan, const Slot *slots, size_t rows, uint32_t *out)
{
    const size_t count = shape_count(&plan->out[0]->shape);
    bool are_lists = count <= MOST_ELEMENTS && plan->out[0]->shape.rank <= 1;
    for (size_t i = 0; i < plan->node->input_count; i++)
        are_lists &=
            !plan->in[i] || (plan->in[i]->shape.rank <= 1 && plan->in[i]->dtype != DTYPE_BYTES);
    for (size_t i = 0; i < count && are_lists; i++) {
        bool is_count;
        if (!follow_element(plan, slots, rows, i, &is_count))
            return false;
        *out |= (uint32_t)is_count << i;
    }
    return are_lists;
}
