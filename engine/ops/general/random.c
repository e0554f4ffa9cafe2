/* Random tensors. Each element has a stream of its own, so threads do not change the result. */
#include <math.h>
#include <sys/random.h>

#include "engine/base/random.h"
#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/onnx_types.h"
#include "engine/tensor/half.h"

typedef struct {
    uint64_t seed;
    double offset;
    double scale;
} Noise;

static bool is_normal(const Node *node)
{
    return *(const bool *)node->op->variant;
}

static bool noise_configure(OpPlan *plan, Error *err)
{
    const Node *node = plan->node;
    const Tensor *like = op_input(plan, 0);
    const DType given = onnx_dtype(node_int(node, "dtype", 0));
    const DType dtype = given ? given : like ? like->dtype : DTYPE_F32;
    Shape shape = like ? like->shape : (Shape){0};
    if (!dtype_is_float(dtype))
        return error_set(err, ERR_INVALID, "the result cannot be %s", dtype_name(dtype));
    if ((!like && !op_shape(plan, 0, "shape", &shape, err)) ||
        !op_describe(plan->out[0], dtype, &shape, err))
        return false;

    Noise *noise = OP_STATE(Noise, plan);
    noise->offset = node_float(node, is_normal(node) ? "mean" : "low", 0);
    noise->scale = is_normal(node) ? node_float(node, "scale", 1)
                                   : node_float(node, "high", 1) - noise->offset;
    noise->seed = random_next(&(Random){float_bits(node_float(node, "seed", 0))});
    plan->phases[0] = elements_phase(plan->out[0], COST_LIBRARY);
    return node_attribute(node, "seed") || getentropy(&noise->seed, sizeof noise->seed) == 0 ||
           error_set(err, ERR_SYSTEM, "the system gave no random seed");
}

static void noise_run(const OpPlan *plan, const OpWork *work)
{
    const Noise noise = *OP_STATE(const Noise, plan);
    const Interval interval = elements_interval(plan->out[0], work);
    for (size_t first = interval.begin; first < interval.end; first += BLOCK) {
        Block block;
        const size_t n = size_min(BLOCK, interval.end - first);
        for (size_t i = 0; i < n; i++) {
            Random random = {noise.seed + first + i};
            double draw = random_unit(&random);
            if (is_normal(plan->node)) /* Box and Muller's transform */
                draw = sqrt(-2 * log(draw)) * cos(2 * M_PI * random_unit(&random));
            block.reals[i] = noise.offset + noise.scale * draw;
        }
        numbers_write(plan->kernels, plan->out[0], first, 1, &block, DTYPE_F64, n);
    }
}

#define NOISE(name, inputs, normal)                                                                \
    {                                                                                              \
        name, inputs, inputs, 1, .variant = &(const bool){normal}, .configure = noise_configure,   \
                                 .run = noise_run                                                  \
    }

const OpDef random_ops[] = {
    NOISE("RandomNormal", 0, true),
    NOISE("RandomNormalLike", 1, true),
    NOISE("RandomUniform", 0, false),
    NOISE("RandomUniformLike", 1, false),
    {0},
};
