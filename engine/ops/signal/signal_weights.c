/* The weights that a signal or its spectrum is multiplied by: windows, and the mel matrix. */
#include <math.h>
#include <string.h>

#include "engine/ops/general/arguments.h"
#include "engine/ops/general/numbers.h"
#include "engine/ops/onnx_types.h"

static DType output_type(const Node *node)
{
    return onnx_dtype(node_int(node, "output_datatype", 1));
}

static bool weights_check(const Node *node, Error *err)
{
    return dtype_is_float(output_type(node)) || dtype_is_integer(output_type(node)) ||
           error_set(err, ERR_UNSUPPORTED, "output_datatype must be a type of number");
}

static void put(const OpPlan *plan, size_t index, double weight)
{
    numbers_write(plan->kernels, plan->out[0], (ptrdiff_t)index, 1, &weight, DTYPE_F64, 1);
}

static bool window_configure(OpPlan *plan, Error *err)
{
    Shape shape = {.rank = 1};
    if (!op_scalar(plan, 0, "the size", DTYPE_I64, &shape.dims[0], err) ||
        !op_describe(plan->out[0], output_type(plan->node), &shape, err))
        return false;
    plan->phases[0] = elements_phase(plan->out[0], COST_LIBRARY);
    return true;
}

/* The variant lists the factors of cos(0), cos(x) and cos(2 x). */
static void window_run(const OpPlan *plan, const OpWork *work)
{
    const double *factors = plan->node->op->variant;
    const size_t period = dim(plan->out[0], 0) - (node_int(plan->node, "periodic", 1) == 0);
    const Interval interval = elements_interval(plan->out[0], work);
    for (size_t i = interval.begin; i < interval.end; i++) {
        const double x = 2 * M_PI * (double)i / (double)period;
        put(plan, i, factors[0] + factors[1] * cos(x) + factors[2] * cos(2 * x));
    }
}

typedef struct {
    int64_t bands;
    int64_t length; /* of the transform */
    double rate;
    double lowest; /* in mels, as is the step between two edges */
    double step;
} MelScale;

static double mels_of(double hertz)
{
    return 2595 * log10(1 + hertz / 700);
}

static double bin_of(const MelScale *scale, double hertz)
{
    return floor(((double)scale->length + 1) * hertz / scale->rate);
}

static bool mel_configure(OpPlan *plan, Error *err)
{
    MelScale *scale = OP_STATE(MelScale, plan);
    double lowest;
    double highest;
    if (!op_scalar(plan, 0, "num_mel_bins", DTYPE_I64, &scale->bands, err) ||
        !op_scalar(plan, 1, "dft_length", DTYPE_I64, &scale->length, err) ||
        !op_scalar(plan, 2, "sample_rate", DTYPE_F64, &scale->rate, err) ||
        !op_scalar(plan, 3, "lower_edge_hertz", DTYPE_F64, &lowest, err) ||
        !op_scalar(plan, 4, "upper_edge_hertz", DTYPE_F64, &highest, err))
        return false;
    const Shape shape = {2, {scale->length / 2 + 1, scale->bands}};
    if (!(scale->length >= 0 && scale->rate > 0 && lowest >= 0 && lowest <= highest &&
          bin_of(scale, highest) < (double)shape.dims[0]))
        return error_set(err, ERR_INVALID, "%g to %g Hz is no part of the spectrum of %g Hz",
                         lowest, highest, scale->rate);
    scale->lowest = mels_of(lowest);
    scale->step = (mels_of(highest) - scale->lowest) / ((double)scale->bands + 2);
    plan->phases[0].items = 1;
    return op_describe(plan->out[0], output_type(plan->node), &shape, err);
}

static size_t edge_bin(const OpPlan *plan, size_t edge)
{
    const MelScale *scale = OP_STATE(const MelScale, plan);
    const double mels = scale->lowest + (double)edge * scale->step;
    const double bin = bin_of(scale, 700 * (pow(10, mels / 2595) - 1));
    return (size_t)fmin(fmax(bin, 0), (double)dim(plan->out[0], 0) - 1);
}

/* Each band is a triangle that rises from one edge to the next, and falls to the one after. */
static void mel_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const size_t bands = dim(plan->out[0], 1);
    memset(plan->out[0]->data, 0, tensor_bytes(plan->out[0]));
    for (size_t band = 0; band < bands; band++) {
        const size_t low = edge_bin(plan, band);
        const size_t peak = edge_bin(plan, band + 1);
        const size_t high = edge_bin(plan, band + 2);
        for (size_t bin = low; bin < peak; bin++)
            put(plan, bin * bands + band, (double)(bin - low) / (double)(peak - low));
        put(plan, peak * bands + band, 1);
        for (size_t bin = peak + 1; bin < high; bin++)
            put(plan, bin * bands + band, (double)(high - bin) / (double)(high - peak));
    }
}

#define WINDOW(name, ...)                                                                          \
    {                                                                                              \
        name, 1, 1, 1, .variant = (const double[]){__VA_ARGS__}, .check = weights_check,           \
                       .configure = window_configure, .run = window_run                            \
    }

const OpDef signal_weights_ops[] = {
    WINDOW("BlackmanWindow", 0.42, -0.5, 0.08),
    WINDOW("HammingWindow", 25.0 / 46, -21.0 / 46, 0),
    WINDOW("HannWindow", 0.5, -0.5, 0),
    {"MelWeightMatrix", 5, 5, 1, .check = weights_check, .configure = mel_configure,
     .run = mel_run},
    {0},
};
