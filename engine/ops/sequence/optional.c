/* Optional values: see tensor_list.h. */
#include "engine/ops/sequence/tensor_list.h"

static bool element_configure(OpPlan *plan, Error *err)
{
    const Tensor *value = plan->in[0];
    tensor_describe(plan->out[0], value->dtype, &value->shape);
    plan->is_view = true;
    return !value_is_absent(value) || error_set(err, ERR_INVALID, "the optional value is empty");
}

static bool optional_configure(OpPlan *plan, Error *err)
{
    if (op_input(plan, 0))
        return element_configure(plan, err);
    plan->phases[0].items = 1;
    return list_describe(plan->out[0], 0, 0, err);
}

static void optional_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    list_make_absent(plan->out[0]);
}

static bool has_configure(OpPlan *plan, Error *err)
{
    (void)err;
    tensor_describe(plan->out[0], DTYPE_BOOL, &(Shape){0});
    plan->phases[0].items = 1;
    return true;
}

static void has_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const Tensor *value = op_input(plan, 0);
    *(uint8_t *)plan->out[0]->data = value && !value_is_absent(value);
}

const OpDef optional_ops[] = {
    {"Optional", 0, 1, 1, .takes_sequences = true, .configure = optional_configure,
     .run = optional_run},
    {"OptionalGetElement", 1, 1, 1, .takes_sequences = true, .configure = element_configure},
    {"OptionalHasElement", 0, 1, 1, .takes_sequences = true, .configure = has_configure,
     .run = has_run},
    {0},
};
