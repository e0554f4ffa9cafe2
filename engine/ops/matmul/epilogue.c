#include "engine/ops/matmul/epilogue.h"

bool epilogue_configure(Epilogue *epilogue, OpPlan *plan, const Shape *product,
                        Activation activation, OpPhase *phase, Error *err)
{
    const Tensor *residual = op_input(plan, INPUT_RESIDUAL);
    *epilogue = (Epilogue){.shape = *product,
                           .activation = activation,
                           .deferred = residual && !shape_equal(&residual->shape, product)};
    if (!epilogue->deferred)
        return op_describe(plan->out[0], DTYPE_F32, product, err);

    Shape shape = *product;
    if (!shape_broadcast_with(&shape, &residual->shape, err) ||
        !op_describe(plan->out[0], DTYPE_F32, &shape, err) ||
        !shared_reserve_floats(plan, *product, &epilogue->offset, err))
        return false;
    if (!is_empty(plan->out[0])) {
        const size_t length = dim(plan->out[0], -1);
        *phase = (OpPhase){.items = shape_count(&shape) / length, .cost = length};
    }
    return true;
}

Product epilogue_product(const Epilogue *epilogue, const OpPlan *plan)
{
    if (epilogue->deferred)
        return (Product){.out = shared_at(plan, epilogue->offset)};
    return (Product){plan->out[0]->data, floats_of(op_input(plan, INPUT_RESIDUAL)),
                     epilogue->activation};
}

void epilogue_run(const Epilogue *epilogue, const OpPlan *plan, const OpWork *work)
{
    const Tensor product = {DTYPE_F32, epilogue->shape, shared_at(plan, epilogue->offset)};
    const Shape *shape = &plan->out[0]->shape;
    const size_t length = dim(plan->out[0], -1);
    for (size_t row = work->begin; row < work->end; row++) {
        /* At most one of the two is stretched along the row, and needs room. */
        float *out = (float *)plan->out[0]->data + row * length;
        const float *left = broadcast_row(&product, shape, row, out);
        const float *right = broadcast_row(plan->in[INPUT_RESIDUAL], shape, row, out);
        plan->kernels->affine(out, left, length, NULL, right);
        plan->kernels->activate(out, out, length, epilogue->activation);
    }
}

void product_finish(const Kernels *kernels, const Product *product, size_t at, size_t n)
{
    float *out = product->out + at;
    if (product->residual)
        kernels->affine(out, out, n, NULL, product->residual + at);
    if (product->activation != ACTIVATION_NONE)
        kernels->activate(out, out, n, product->activation);
}
