#include "engine/ops/matmul/rhs.h"

#include "engine/base/memory.h"
#include "engine/ops/matmul/linear.h"
#include "engine/ops/quant/int8.h"

static bool pack_floats(const MatrixStack *stack, size_t index, const Tensor *weights,
                        const Packer *packer, Packed *out, Error *err)
{
    const size_t size = stack->depth * stack->columns;
    if (stack->stays_wide) {
        *out =
            packed_describe(DTYPE_F32, stack->depth, stack->columns, packer->kernels->panel_width);
        out->data = arena_alloc_aligned(packer->arena, packed_bytes(out), err);
        if (out->data)
            packer->kernels->pack_columns(out, floats_of(weights) + index * size, stack->depth);
        return out->data != NULL;
    }
    float *derived = NULL;
    if (stack->derive) {
        derived = mem_alloc(size, sizeof *derived, err);
        if (!derived)
            return false;
        stack->derive(derived, weights);
    }
    const MatrixView view = {.data = derived ? derived : floats_of(weights) + index * size,
                             .dtype = DTYPE_F32,
                             .depth = stack->depth,
                             .columns = stack->columns,
                             .depth_stride = stack->transposed ? 1 : stack->columns,
                             .column_stride = stack->transposed ? stack->depth : 1};
    const bool packed = weights_pack(packer, &view, 1, packer->kernels->panel_width, out, err);
    if (derived)
        mem_free_pages(derived, size * sizeof *derived);
    return packed;
}

static bool pack_bytes(const MatrixStack *stack, size_t index, const Node *node,
                       const Tensor *weights, const Packer *packer, Packed *out, Error *err)
{
    const size_t width = packer->kernels->panel_width;
    *out = packed_describe(DTYPE_I8, stack->depth, stack->columns, width);
    out->data = arena_alloc_aligned(packer->arena, packed_bytes(out), err);
    out->scales = arena_alloc(packer->arena, stack->columns, sizeof *out->scales, err);
    out->sums = arena_alloc(packer->arena, stack->columns, sizeof *out->sums, err);
    if (!out->data || !out->scales || !out->sums)
        return false;

    const Tensor *steps = &node_attribute(node, FUSED_STEPS)->value;
    const int8_t *matrix = (const int8_t *)weights->data + index * stack->depth * stack->columns;
    const size_t stride = stack->transposed ? 1 : stack->columns;
    for (size_t c = 0; c < round_up(stack->columns, width); c++) {
        int8_t *packed = (int8_t *)packed_panel(out, c / width) + c % width * WORD_BYTES;
        const size_t start = stack->transposed ? c * stack->depth : c;
        int32_t sum = 0;
        for (size_t k = 0; k < stack->depth; k++) {
            const int8_t value = c < stack->columns ? matrix[start + k * stride] : 0;
            packed[k / WORD_BYTES * width * WORD_BYTES + k % WORD_BYTES] = value;
            sum += value;
        }
        if (c < stack->columns) {
            out->sums[c] = sum;
            out->scales[c] =
                floats_of(steps)[(index * stack->columns + c) % shape_count(&steps->shape)];
        }
    }
    return true;
}

static MatrixStack *find(const PackedStacks *all, const void *data)
{
    const int32_t place = all ? string_map_get(&all->places, (const char *)&data, sizeof data) : -1;
    return place >= 0 ? &all->stacks[place] : NULL;
}

static bool remember(PackedStacks *all, const void *data, const MatrixStack *stack, Error *err)
{
    const char *key = arena_copy(&all->keys, &data, sizeof data, err);
    if (!key || !ARRAY_RESERVE(all->stacks, all->capacity, all->count + 1, err))
        return false;
    all->stacks[all->count] = *stack;
    return string_map_put(&all->places, key, sizeof data, (int32_t)all->count++, err);
}

void stacks_forget(PackedStacks *all, const void *data)
{
    MatrixStack *stack = find(all, data);
    if (stack)
        *stack = (MatrixStack){0};
}

void stacks_free(PackedStacks *all)
{
    string_map_free(&all->places);
    arena_free(&all->keys);
    free(all->stacks);
}

static bool pack_anew(MatrixStack *stack, const Node *node, const Tensor *constant,
                      const Packer *packer, Error *err)
{
    Packed *packed = arena_alloc(packer->arena, stack->count, sizeof *packed, err);
    if (!packed)
        return false;
    stack->packed = packed;
    const bool is_bytes = constant->dtype == DTYPE_I8; /* whose scales are the node's own */
    for (size_t i = 0; i < stack->count; i++) {
        if (is_bytes ? !pack_bytes(stack, i, node, constant, packer, &packed[i], err)
                     : !pack_floats(stack, i, constant, packer, &packed[i], err))
            return false;
    }
    return is_bytes || !packer->stacks || remember(packer->stacks, constant->data, stack, err);
}

bool stack_prepack(MatrixStack *stack, Node *node, const Tensor *constant, const Packer *packer,
                   Error *err)
{
    const MatrixStack *earlier = find(packer->stacks, constant->data);
    if (earlier && earlier->count == stack->count && earlier->depth == stack->depth &&
        earlier->columns == stack->columns && earlier->transposed == stack->transposed &&
        earlier->stays_wide == stack->stays_wide && earlier->derive == stack->derive)
        stack->packed = earlier->packed;
    else if (!pack_anew(stack, node, constant, packer, err))
        return false;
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

Matmul stack_matmul(const MatrixStack *stack, const OpPlan *plan, size_t rows)
{
    return (Matmul){.a_stride = stack->depth,
                    .rows = rows,
                    .b = describe(stack, plan),
                    .out_stride = stack->columns};
}

OpPhase stack_phase(const MatrixStack *stack, const OpPlan *plan, const Matmul *job)
{
    const OpPhase one = matmul_phase(plan->kernels, job);
    return (OpPhase){one.items * stack->count, one.cost};
}

void stack_multiply(const MatrixStack *stack, const OpPlan *plan, const Matmul *first,
                    MatmulSteps steps, Interval items)
{
    const size_t each = matmul_phase(plan->kernels, first).items;
    Matmul job = *first;
    for (size_t item = items.begin; item < items.end; item++) {
        const size_t index = item / each;
        job.a = first->a + index * steps.a;
        job.b = stack_matrix(stack, plan, index);
        job.out = first->out + index * steps.out;
        job.bias = first->bias ? first->bias + index * steps.bias : NULL;
        matmul_items(plan->kernels, &job, item % each, item % each + 1);
    }
}

void stack_count(const MatrixStack *stack, OpPlan *plan, size_t rows)
{
    plan->load.multiply_adds += rows * stack->depth * stack->columns;
    for (size_t i = 0; stack->packed && i < stack->count; i++)
        op_count_product(plan, 0, &stack->packed[i]);
}
