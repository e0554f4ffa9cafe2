#include <math.h>

#include "engine/graph/passes/passes.h"
#include "engine/ops/fused.h"

enum {
    MOST_FACTORS = 3,
    MOST_DEPTH = 3,
};

/* A product, however it was bracketed. */
typedef struct {
    double number;
    ValueId ids[MOST_FACTORS];
    size_t count; /* may be more than there is room for */
} Factors;

static void add_factor(const Rewriter *rw, Factors *factors, ValueId id, int depth);

static bool add_product(const Rewriter *rw, Factors *factors, const Node *node, int depth)
{
    float divisor;
    if (node_is(node, "Mul")) {
        add_factor(rw, factors, node->inputs[0], depth);
        add_factor(rw, factors, node->inputs[1], depth);
    } else if (node_is(node, "Div") && match_scalar(rw, node->inputs[1], 0, &divisor)) {
        add_factor(rw, factors, node->inputs[0], depth);
        factors->number /= divisor;
    } else if (node_is(node, "Pow") && match_number(rw, node->inputs[1], 3)) {
        for (int i = 0; i < 3; i++)
            add_factor(rw, factors, node->inputs[0], MOST_DEPTH);
    } else {
        return false;
    }
    return true;
}

static void add_factor(const Rewriter *rw, Factors *factors, ValueId id, int depth)
{
    float number;
    if (match_scalar(rw, id, 0, &number)) {
        factors->number *= number;
    } else if (depth == MOST_DEPTH || match_readers(rw, id) != 1 ||
               !add_product(rw, factors, match_producer(rw, id), depth + 1)) {
        if (factors->count < MOST_FACTORS)
            factors->ids[factors->count] = id;
        factors->count++;
    }
}

static Factors factors_of(const Rewriter *rw, ValueId id)
{
    Factors factors = {.number = 1};
    add_factor(rw, &factors, id, 0);
    return factors;
}

static bool has(const Factors *factors, double number, size_t count)
{
    return factors->count == count && fabs(factors->number - number) <= 2e-7 * number;
}

/* Whether the value is number * x^power. */
static bool is_term(const Rewriter *rw, ValueId id, double number, ValueId x, size_t power)
{
    const Factors factors = factors_of(rw, id);
    bool same = has(&factors, number, power);
    for (size_t i = 0; i < power && same; i++)
        same = factors.ids[i] == x;
    return same;
}

/* The GELU, if any, that is 0.5 * x * gate. */
static Activation gelu_with(const Rewriter *rw, ValueId x, ValueId gate)
{
    const ValueId curve = match_beside_number(rw, match_sole(rw, gate, "Add"), 1);
    const Node *erf = match_sole(rw, curve, "Erf");
    if (erf)
        return is_term(rw, erf->inputs[0], M_SQRT1_2, x, 1) ? ACTIVATION_GELU : ACTIVATION_NONE;

    const Factors inner = factors_of(rw, node_input(match_sole(rw, curve, "Tanh"), 0));
    if (has(&inner, M_2_SQRTPI * M_SQRT1_2, 1) &&
        is_term(rw, match_beside(match_sole(rw, inner.ids[0], "Add"), x), 0.044715, x, 3))
        return ACTIVATION_GELU_TANH;
    return ACTIVATION_NONE;
}

void fuse_gelu(Rewriter *rw, Node *node)
{
    Factors factors = {.number = 1};
    if (!add_product(rw, &factors, node, 0) || !has(&factors, 0.5, 2))
        return;
    for (size_t side = 0; side < 2; side++) {
        const Activation activation = gelu_with(rw, factors.ids[side], factors.ids[1 - side]);
        if (activation != ACTIVATION_NONE) {
            rewrite_as(rw, node, &op_activate, IDS(factors.ids[side]));
            rewrite_set_int(rw, node, FUSED_ACTIVATION, activation);
            return;
        }
    }
}
