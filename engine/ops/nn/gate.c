#include "engine/ops/nn/gate.h"

#include <math.h>
#include <strings.h>

struct GateKind {
    const char *name;
    Activation activation;                         /* if a kernel does it */
    float (*function)(float x, const Gate *given); /* else */
    size_t parameters;
    float defaults[2];
};

static float affine(float x, const Gate *given)
{
    return given->alpha * x + given->beta;
}

static float leaky_relu(float x, const Gate *given)
{
    return x < 0 ? given->alpha * x : x;
}

static float thresholded_relu(float x, const Gate *given)
{
    return x > given->alpha ? x : 0;
}

static float scaled_tanh(float x, const Gate *given)
{
    return given->alpha * tanhf(given->beta * x);
}

static float bound(float x, float least, float most)
{
    return x < least ? least : x > most ? most : x;
}

static float hard_sigmoid(float x, const Gate *given)
{
    return bound(affine(x, given), 0, 1);
}

static float elu(float x, const Gate *given)
{
    return x < 0 ? given->alpha * expm1f(x) : x;
}

static float softsign(float x, const Gate *given)
{
    (void)given;
    return x / (1 + fabsf(x));
}

static float softplus(float x, const Gate *given)
{
    (void)given;
    return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

static const GateKind kinds[] = {
    {"Relu", .activation = ACTIVATION_RELU},
    {"Tanh", .activation = ACTIVATION_TANH},
    {"Sigmoid", .activation = ACTIVATION_SIGMOID},
    {"Affine", .function = affine, 2, {1, 0}},
    {"LeakyRelu", .function = leaky_relu, 1, {0.01F}},
    {"ThresholdedRelu", .function = thresholded_relu, 1, {1}},
    {"ScaledTanh", .function = scaled_tanh, 2, {1, 1}},
    {"HardSigmoid", .function = hard_sigmoid, 2, {0.2F, 0.5F}},
    {"Elu", .function = elu, 1, {1}},
    {"Softsign", .function = softsign},
    {"Softplus", .function = softplus},
};

static const void *list_of(const Node *node, const char *name, DType dtype, size_t *count)
{
    const Attribute *attribute = node_attribute(node, name);
    *count =
        attribute && attribute->value.dtype == dtype ? shape_count(&attribute->value.shape) : 0;
    return *count > 0 ? attribute->value.data : NULL;
}

/* The functions that have a parameter take the list's values in turn. */
static float next_parameter(const Node *node, const GateKind *kind, size_t which, size_t *taken)
{
    size_t count;
    const float *values =
        list_of(node, which == 0 ? "activation_alpha" : "activation_beta", DTYPE_F32, &count);
    return which < kind->parameters && *taken < count ? values[(*taken)++] : kind->defaults[which];
}

bool gates_read(Gate *gates, const Node *node, const char *const *defaults, size_t each,
                size_t directions, Error *err)
{
    size_t count;
    const Bytes *names = list_of(node, "activations", DTYPE_BYTES, &count);
    const float clip = node_float(node, "clip", INFINITY);
    if (names && count < each * directions)
        return error_set(err, ERR_BAD_MODEL, "activations must name %zu functions, not %zu",
                         each * directions, count);
    if (!(clip > 0))
        return error_set(err, ERR_BAD_MODEL, "clip must be positive");

    size_t alphas = 0;
    size_t betas = 0;
    for (size_t i = 0; i < each * directions; i++) {
        const char *name = names ? names[i].data : defaults[i % each];
        const GateKind *kind = kinds;
        while (kind < kinds + COUNT_OF(kinds) && strcasecmp(kind->name, name) != 0)
            kind++;
        if (kind == kinds + COUNT_OF(kinds))
            return error_set(err, ERR_UNSUPPORTED, "there is no activation '%s'", name);
        gates[i] = (Gate){kind, next_parameter(node, kind, 0, &alphas),
                          next_parameter(node, kind, 1, &betas), clip};
    }
    return true;
}

void gate_apply(const Gate *gate, const Kernels *kernels, float *out, const float *x, size_t n)
{
    if (isfinite(gate->clip)) {
        for (size_t i = 0; i < n; i++)
            out[i] = bound(x[i], -gate->clip, gate->clip);
        x = out;
    }
    if (!gate->kind->function)
        kernels->activate(out, x, n, gate->kind->activation);
    for (size_t i = 0; i < n && gate->kind->function; i++)
        out[i] = gate->kind->function(x[i], gate);
}
