#include "engine/ops/nn/stack.h"

#include "engine/ops/nn/bytes.h"

static bool pack_floats(const MatrixStack *stack, size_t index, const Tensor *weights,
                        const Packer *packer, Packed *out, Error *err)
{
    const MatrixView view = {.data = floats_of(weights) + index * stack->depth * stack->columns,
                             .dtype = DTYPE_F32,
                             .depth = stack->depth,
                             .columns = stack->columns,
                             .depth_stride = stack->transposed ? 1 : stack->columns,
                             .column_stride = stack->transposed ? stack->depth : 1};
    return weights_pack(packer, &view, 1, packer->kernels->panel_width, out, err);
}

bool stack_prepack(MatrixStack *stack, Node *node, const Tensor *constant, const Packer *packer,
                   Error *err)
{
    Packed *packed = arena_alloc(packer->arena, stack->count, sizeof *packed, err);
    if (!packed)
        return false;
    for (size_t i = 0; i < stack->count; i++) {
        if (constant->dtype == DTYPE_I8
                ? !bytes_pack(stack, i, node, constant, packer, &packed[i], err)
                : !pack_floats(stack, i, constant, packer, &packed[i], err))
            return false;
    }
    stack->packed = packed;
    stack->shape = constant->shape;
    node->inputs[stack->input] = NO_VALUE;
    return true;
}

static Packed describe(const MatrixStack *stack, const OpPlan *plan)
{
    return packed_describe(DTYPE_F32, stack->depth, stack->columns, plan->kernels->panel_width);
}

OpPhase stack_plan(MatrixStack *stack, OpPlan *plan)
{
    if (stack->packed)
        return (OpPhase){0};
    const Packed matrix = describe(stack, plan);
    stack->offset = shared_reserve(plan, stack->count * packed_bytes(&matrix));
    return (OpPhase){.items = stack->count * packed_panels(&matrix), .cost = 8 * stack->depth};
}

void stack_pack(const MatrixStack *stack, const OpPlan *plan, const float *source,
                const OpWork *work)
{
    const size_t panels = divide_up(stack->columns, plan->kernels->panel_width);
    for (size_t item = work->begin; item < work->end; item++) {
        Packed panel = stack_matrix(stack, plan, item / panels);
        const size_t column = item % panels * panel.width;
        panel.data = packed_panel(&panel, item % panels);
        panel.columns = size_min(panel.width, stack->columns - column);
        const float *matrix = source + item / panels * stack->depth * stack->columns;
        if (stack->transposed)
            plan->kernels->pack_columns(&panel, matrix + column * stack->depth, stack->depth);
        else
            plan->kernels->pack_rows(&panel, matrix + column, stack->columns);
    }
}

Packed stack_matrix(const MatrixStack *stack, const OpPlan *plan, size_t index)
{
    if (stack->packed)
        return stack->packed[index];
    Packed matrix = describe(stack, plan);
    matrix.data = shared_at(plan, stack->offset + index * packed_bytes(&matrix));
    return matrix;
}

void stack_count(const MatrixStack *stack, OpPlan *plan, size_t rows)
{
    plan->load.multiply_adds += rows * stack->depth * stack->columns;
    for (size_t i = 0; stack->packed && i < stack->count; i++)
        op_count_product(plan, 0, &stack->packed[i]);
}
