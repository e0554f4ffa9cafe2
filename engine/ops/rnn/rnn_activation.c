#include "engine/ops/rnn/rnn_activation.h"

#include <math.h>
#include <strings.h>

struct RnnActivationKind {
    const char *name;
    Activation activation;
    MapFunction function; /* in place of that */
    size_t parameters;
    float defaults[2];
};

static const RnnActivationKind kinds[] = {
    {"Relu", .activation = ACTIVATION_RELU},
    {"Tanh", .activation = ACTIVATION_TANH},
    {"Sigmoid", .activation = ACTIVATION_SIGMOID},
    {"Affine", .parameters = 2, {1, 0}},
    {"ScaledTanh", .activation = ACTIVATION_TANH, .parameters = 2, {1, 1}},
    {"LeakyRelu", .function = MAP_LEAKY_RELU, 1, {0.01F}},
    {"ThresholdedRelu", .function = MAP_THRESHOLDED_RELU, 1, {1}},
    {"HardSigmoid", .function = MAP_HARD_SIGMOID, 2, {0.2F, 0.5F}},
    {"Elu", .function = MAP_ELU, 1, {1}},
    {"Softsign", .function = MAP_SOFTSIGN},
    {"Softplus", .function = MAP_SOFTPLUS},
};

/* The functions that have a parameter take the list's values in turn. */
static float next_parameter(const Node *node, const RnnActivationKind *kind, size_t which,
                            size_t *taken)
{
    size_t count;
    const float *values =
        node_list(node, which == 0 ? "activation_alpha" : "activation_beta", DTYPE_F32, &count);
    return which < kind->parameters && *taken < count ? values[(*taken)++] : kind->defaults[which];
}

bool rnn_activations_read(RnnActivation *functions, const Node *node, const char *const *defaults,
                          size_t each, size_t directions, Error *err)
{
    size_t count;
    const Bytes *names = node_list(node, "activations", DTYPE_BYTES, &count);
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
        const RnnActivationKind *kind = kinds;
        while (kind < kinds + COUNT_OF(kinds) && strcasecmp(kind->name, name) != 0)
            kind++;
        if (kind == kinds + COUNT_OF(kinds))
            return error_set(err, ERR_UNSUPPORTED, "there is no activation '%s'", name);
        functions[i] = (RnnActivation){kind, next_parameter(node, kind, 0, &alphas),
                                       next_parameter(node, kind, 1, &betas), clip};
    }
    return true;
}

void rnn_activate(const RnnActivation *function, const Kernels *kernels, float *out, const float *x,
                  size_t n)
{
    const RnnActivationKind *kind = function->kind;
    if (isfinite(function->clip)) {
        kernels->map(out, x, n, &(Mapping){MAP_CLIP, -function->clip, function->clip});
        x = out;
    }
    if (kind->function) {
        kernels->map(out, x, n, &(Mapping){kind->function, function->alpha, function->beta});
    } else if (kind->parameters == 0) {
        kernels->activate(out, x, n, kind->activation);
    } else if (kind->activation == ACTIVATION_NONE) {
        kernels->affine_uniform(out, x, n, function->alpha, function->beta);
    } else {
        kernels->affine_uniform(out, x, n, function->beta, 0);
        kernels->activate(out, out, n, kind->activation);
        kernels->affine_uniform(out, out, n, function->alpha, 0);
    }
}
