/* Functions of each element alone. FP32 and the halves go through a kernel where there is one. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arithmetic.h"
#include "engine/ops/general/numbers.h"

typedef struct {
    const char *name;
    float fallback;
} Parameter;

typedef struct {
    Activation activation;
    MapFunction function;
    double (*library)(double);
    double (*formula)(double x, double alpha, double beta); /* in place of `library` */
    Parameter alpha;
    Parameter beta;
    bool maps_integers;
    bool is_test; /* gives BOOL */
} Unary;

typedef struct {
    const Unary *unary;
    Mapping mapping;
    DType working;
} UnaryState;

#define FORMULA(name, expression)                                                                  \
    static double name(double x, double alpha, double beta)                                        \
    {                                                                                              \
        (void)alpha, (void)beta;                                                                   \
        return expression;                                                                         \
    }

static double unit_clip(double x)
{
    return x < 0 ? 0 : x > 1 ? 1 : x;
}

FORMULA(celu, x > 0 ? x : alpha * expm1(x / alpha))
FORMULA(elu, x > 0 ? x : alpha * expm1(x))
FORMULA(gelu, 0.5 * x * erfc(-x * M_SQRT1_2))
FORMULA(gelu_tanh, 0.5 * x * (1 + tanh(M_2_SQRTPI * M_SQRT1_2 * (x + 0.044715 * x * x * x))))
FORMULA(hard_sigmoid, unit_clip(beta + alpha * x))
FORMULA(hard_swish, unit_clip(x / 6 + 0.5) * x)
FORMULA(is_inf, isinf(x) && (x < 0 ? alpha : beta) != 0)
FORMULA(leaky_relu, x < 0 ? alpha * x : x)
FORMULA(negate, -x)
FORMULA(reciprocal, 1 / x)
FORMULA(relu, x < 0 ? 0 : x)
FORMULA(selu, (x > 0 ? x : alpha * expm1(x)) * beta)
FORMULA(shrink, x<-alpha ? x + beta : x> alpha ? x - beta : 0)
FORMULA(sigmoid, 1 / (1 + exp(-x)))
FORMULA(sign, x > 0 ? 1 : x < 0 ? -1 : x)
FORMULA(softplus, (x > 0 ? x : 0) + log1p(exp(-fabs(x))))
FORMULA(mish, tanh(softplus(x, 0, 0)) * x)
FORMULA(softsign, x / (1 + fabs(x)))
FORMULA(swish, x / (1 + exp(-alpha * x)))
FORMULA(thresholded_relu, x > alpha ? x : 0)

static bool configure_as(OpPlan *plan, const Unary *unary, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_numbers(x, "the input", err))
        return false;
    UnaryState *state = OP_STATE(UnaryState, plan);
    *state = (UnaryState){unary, {.function = unary->function}, DTYPE_F64};
    if (unary->alpha.name)
        state->mapping.alpha = node_float(plan->node, unary->alpha.name, unary->alpha.fallback);
    if (unary->beta.name)
        state->mapping.beta = node_float(plan->node, unary->beta.name, unary->beta.fallback);
    if (dtype_is_float(x->dtype) && x->dtype != DTYPE_F64 && (unary->activation || unary->function))
        state->working = DTYPE_F32;
    else if (!dtype_is_float(x->dtype) && unary->maps_integers)
        state->working = DTYPE_I64;

    tensor_describe(plan->out[0], unary->is_test ? DTYPE_BOOL : x->dtype, &x->shape);
    plan->in_place = !unary->is_test;
    plan->phases[0] = elements_phase(x, state->working == DTYPE_F64 ? COST_LIBRARY : COST_SCALAR);
    return true;
}

static bool unary_configure(OpPlan *plan, Error *err)
{
    return configure_as(plan, plan->node->op->variant, err);
}

static bool gelu_configure(OpPlan *plan, Error *err)
{
    static const Unary exact = {.activation = ACTIVATION_GELU, .formula = gelu};
    static const Unary approximate = {.activation = ACTIVATION_GELU_TANH, .formula = gelu_tanh};
    const bool is_tanh = strcmp(node_text(plan->node, "approximate", "none"), "tanh") == 0;
    return configure_as(plan, is_tanh ? &approximate : &exact, err);
}

static bool is_inf_configure(OpPlan *plan, Error *err)
{
    static const Unary unary = {.function = MAP_IS_INF, .formula = is_inf, .is_test = true};
    if (!configure_as(plan, &unary, err))
        return false;
    Mapping *mapping = &OP_STATE(UnaryState, plan)->mapping;
    mapping->alpha = (float)node_int(plan->node, "detect_negative", 1);
    mapping->beta = (float)node_int(plan->node, "detect_positive", 1);
    return true;
}

static void compute(const OpPlan *plan, void *out, const void *x, size_t n)
{
    const UnaryState *state = OP_STATE(const UnaryState, plan);
    const Unary *unary = state->unary;
    const double *reals = x;
    if (state->working == DTYPE_F32 && unary->activation) {
        plan->kernels->activate(out, x, n, unary->activation);
    } else if (state->working == DTYPE_F32) {
        plan->kernels->map(out, x, n, &state->mapping);
    } else if (state->working == DTYPE_I64) {
        plan->kernels->map_integers(out, x, n, unary->function, plan->in[0]->dtype != DTYPE_U64);
    } else {
        for (size_t i = 0; i < n; i++)
            ((double *)out)[i] = unary->library ? unary->library(reals[i])
                                                : unary->formula(reals[i], state->mapping.alpha,
                                                                 state->mapping.beta);
    }
}

static void unary_run(const OpPlan *plan, const OpWork *work)
{
    const DType working = OP_STATE(const UnaryState, plan)->working;
    const Tensor *x = plan->in[0];
    const Tensor *out = plan->out[0];
    const Interval interval = elements_interval(x, work);
    if (x->dtype == working && out->dtype == working) {
        compute(plan, tensor_at(out, interval.begin), tensor_at(x, interval.begin),
                interval.end - interval.begin);
        return;
    }
    for (size_t i = interval.begin; i < interval.end; i += BLOCK) {
        Block block;
        const size_t n = size_min(BLOCK, interval.end - i);
        compute(plan, &block, numbers_read(plan->kernels, &block, working, x, i, 1, n), n);
        numbers_write(plan->kernels, out, i, 1, &block, working, n);
    }
}

static bool invert_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (x->dtype != DTYPE_BOOL && !dtype_is_integer(x->dtype))
        return error_set(err, ERR_INVALID, "the input cannot be %s", dtype_name(x->dtype));
    tensor_describe(plan->out[0], x->dtype, &x->shape);
    plan->in_place = true;
    plan->phases[0] = elements_phase(x, cost_of_bytes(x->dtype));
    return true;
}

static void invert(const OpPlan *plan, const Tensor *x, Interval interval)
{
    plan->kernels->flip_bits((uint8_t *)tensor_at(plan->out[0], interval.begin),
                             (const uint8_t *)tensor_at(x, interval.begin),
                             (interval.end - interval.begin) * dtype_size(x->dtype),
                             x->dtype == DTYPE_BOOL ? 1 : UINT8_MAX);
}

static void invert_run(const OpPlan *plan, const OpWork *work)
{
    invert(plan, plan->in[0], elements_interval(plan->in[0], work));
}

static bool is_nan_configure(OpPlan *plan, Error *err)
{
    tensor_describe(plan->out[0], DTYPE_BOOL, &plan->in[0]->shape);
    plan->phases[0] = elements_phase(plan->in[0], COST_VECTOR);
    return op_require_numbers(plan->in[0], "the input", err);
}

static void is_nan_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *out = plan->out[0];
    const Interval interval = elements_interval(out, work);
    binary_apply(plan->kernels, BINARY_EQUAL, out, plan->in[0], plan->in[0], interval, work->err);
    invert(plan, out, interval);
}

#define UNARY(name, ...)                                                                           \
    {                                                                                              \
        name, 1, 1, 1, .variant = &(const Unary){__VA_ARGS__}, .configure = unary_configure,       \
                       .run = unary_run                                                            \
    }

const OpDef unary_ops[] = {
    UNARY("Abs", .function = MAP_ABS, .library = fabs, .maps_integers = true),
    UNARY("Acos", .function = MAP_ACOS, .library = acos),
    UNARY("Acosh", .function = MAP_ACOSH, .library = acosh),
    UNARY("Asin", .function = MAP_ASIN, .library = asin),
    UNARY("Asinh", .function = MAP_ASINH, .library = asinh),
    UNARY("Atan", .function = MAP_ATAN, .library = atan),
    UNARY("Atanh", .function = MAP_ATANH, .library = atanh),
    UNARY("Ceil", .function = MAP_CEIL, .library = ceil),
    UNARY("Celu", .function = MAP_CELU, .formula = celu, .alpha = {"alpha", 1}),
    UNARY("Cos", .function = MAP_COS, .library = cos),
    UNARY("Cosh", .function = MAP_COSH, .library = cosh),
    UNARY("Elu", .function = MAP_ELU, .formula = elu, .alpha = {"alpha", 1}),
    UNARY("Erf", .activation = ACTIVATION_ERF, .library = erf),
    UNARY("Exp", .activation = ACTIVATION_EXP, .library = exp),
    UNARY("Floor", .function = MAP_FLOOR, .library = floor),
    UNARY("HardSigmoid", .function = MAP_HARD_SIGMOID, .formula = hard_sigmoid,
          .alpha = {"alpha", 0.2F}, .beta = {"beta", 0.5F}),
    UNARY("HardSwish", .activation = ACTIVATION_HARD_SWISH, .formula = hard_swish),
    UNARY("LeakyRelu", .function = MAP_LEAKY_RELU, .formula = leaky_relu,
          .alpha = {"alpha", 0.01F}),
    UNARY("Log", .function = MAP_LOG, .library = log),
    UNARY("Mish", .function = MAP_MISH, .formula = mish),
    UNARY("Neg", .function = MAP_NEG, .formula = negate, .maps_integers = true),
    UNARY("Reciprocal", .function = MAP_RECIPROCAL, .formula = reciprocal),
    UNARY("Relu", .activation = ACTIVATION_RELU, .formula = relu, .maps_integers = true),
    UNARY("Round", .function = MAP_ROUND, .library = rint),
    UNARY("Selu", .function = MAP_SELU, .formula = selu, .alpha = {"alpha", 1.67326319F},
          .beta = {"gamma", 1.05070102F}),
    UNARY("Shrink", .function = MAP_SHRINK, .formula = shrink, .alpha = {"lambd", 0.5F},
          .beta = {"bias", 0}),
    UNARY("Sigmoid", .activation = ACTIVATION_SIGMOID, .formula = sigmoid),
    UNARY("Sign", .function = MAP_SIGN, .formula = sign),
    UNARY("Sin", .function = MAP_SIN, .library = sin),
    UNARY("Sinh", .function = MAP_SINH, .library = sinh),
    UNARY("Softplus", .function = MAP_SOFTPLUS, .formula = softplus),
    UNARY("Softsign", .function = MAP_SOFTSIGN, .formula = softsign),
    UNARY("Sqrt", .function = MAP_SQRT, .library = sqrt),
    UNARY("Swish", .function = MAP_SWISH, .formula = swish, .alpha = {"alpha", 1}),
    UNARY("Tan", .function = MAP_TAN, .library = tan),
    UNARY("Tanh", .activation = ACTIVATION_TANH, .library = tanh),
    UNARY("ThresholdedRelu", .function = MAP_THRESHOLDED_RELU, .formula = thresholded_relu,
          .alpha = {"alpha", 1}),
    {"BitwiseNot", 1, 1, 1, .configure = invert_configure, .run = invert_run},
    {"Gelu", 1, 1, 1, .configure = gelu_configure, .run = unary_run},
    {"IsInf", 1, 1, 1, .configure = is_inf_configure, .run = unary_run},
    {"IsNaN", 1, 1, 1, .configure = is_nan_configure, .run = is_nan_run},
    {"Not", 1, 1, 1, .configure = invert_configure, .run = invert_run},
    {0},
};
