#include "engine/ops/nn/einsum_labels.h"

#include <ctype.h>
#include <string.h>

/* A symbol is a letter or, below MAX_RANK, an axis of the ellipsis; its last is MAX_RANK - 1. */
enum {
    SYMBOLS = 128
};

typedef struct {
    char letters[MAX_RANK];
    int count;
    int ellipsis; /* the letters before it, or -1 */
} Term;

typedef struct {
    Term terms[MAX_OPERANDS + 1]; /* the inputs', then the output's */
    bool has_output;
} Equation;

static bool parse(const Node *node, Equation *equation, Error *err)
{
    const char *const text = node_text(node, "equation", "");
    *equation = (Equation){.terms[0].ellipsis = -1};
    size_t index = 0;
    bool valid = true;
    for (const char *at = text; *at && valid; at++) {
        Term *term = &equation->terms[index];
        const bool is_arrow = strncmp(at, "->", 2) == 0;
        if ((*at == ',' || is_arrow) && index < node->input_count && !equation->has_output) {
            equation->terms[++index].ellipsis = -1;
            equation->has_output = is_arrow;
            at += is_arrow;
        } else if (strncmp(at, "...", 3) == 0 && term->ellipsis < 0) {
            term->ellipsis = term->count;
            at += 2;
        } else if (isascii(*at) && isalpha(*at) && term->count < MAX_RANK) {
            term->letters[term->count++] = *at;
        } else {
            valid = *at == ' ';
        }
    }
    for (size_t i = 0; i < node->input_count; i++)
        valid &= node->inputs[i] != NO_VALUE;
    return (valid && index + 1 == node->input_count + equation->has_output) ||
           error_set(err, ERR_BAD_MODEL, "'%s' is not an equation for %zu inputs", text,
                     node->input_count);
}

bool einsum_check(const Node *node, Error *err)
{
    Equation equation;
    return parse(node, &equation, err);
}

/* The symbol of an axis, where the term's ellipsis stands for `span` axes. */
static int symbol_at(const Term *term, int span, int axis)
{
    if (axis < term->ellipsis)
        return term->letters[axis];
    const int within = axis - term->ellipsis;
    return within < span ? MAX_RANK - span + within : term->letters[axis - span];
}

typedef struct {
    size_t size;
    int uses;
    size_t strides[MAX_OPERANDS];
} Symbol;

static bool read_operand(Symbol *symbols, const Term *term, const Tensor *tensor, size_t operand)
{
    const int span = tensor->shape.rank - term->count;
    if (span < 0 || (span > 0 && term->ellipsis < 0))
        return false;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Symbol *symbol = &symbols[symbol_at(term, span, axis)];
        const size_t size = dim(tensor, axis);
        if (symbol->uses++ == 0 || symbol->size == 1)
            symbol->size = size;
        if (size == 1)
            continue;
        if (size != symbol->size)
            return false;
        symbol->strides[operand] += shape_span(&tensor->shape, axis + 1, tensor->shape.rank);
    }
    return true;
}

/* Gives a symbol the next label, once. */
static bool take(Contraction *contraction, Symbol *symbol)
{
    if (symbol->uses == 0 || contraction->labels == MAX_LABELS)
        return false;
    const int label = contraction->labels++;
    contraction->sizes[label] = symbol->size;
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        contraction->strides[i][label] = symbol->strides[i];
    symbol->uses = 0;
    return true;
}

static bool take_all(Contraction *contraction, Symbol *symbols, const Term *output)
{
    int span = 0;
    for (int i = 0; i < MAX_RANK; i++)
        span += symbols[i].uses > 0;
    bool valid = true;
    if (output) {
        span = output->ellipsis < 0 ? 0 : span;
        for (int axis = 0; axis < output->count + span; axis++)
            valid &= take(contraction, &symbols[symbol_at(output, span, axis)]);
    }
    for (int i = 0; i < SYMBOLS && !output; i++) {
        if (symbols[i].uses == 1 || (i < MAX_RANK && symbols[i].uses > 0))
            valid &= take(contraction, &symbols[i]);
    }
    contraction->kept = contraction->labels;
    for (int i = 0; i < SYMBOLS; i++)
        valid &= symbols[i].uses == 0 || take(contraction, &symbols[i]);
    return valid && contraction->kept <= MAX_RANK;
}

bool einsum_label(const OpPlan *plan, Contraction *contraction, Shape *shape, Error *err)
{
    const char *const text = node_text(plan->node, "equation", "");
    const size_t operands = plan->node->input_count;
    Equation equation;
    if (!parse(plan->node, &equation, err))
        return false;
    Symbol symbols[SYMBOLS] = {0};
    for (size_t i = 0; i < operands; i++) {
        if (!read_operand(symbols, &equation.terms[i], plan->in[i], i))
            return error_set(err, ERR_INVALID, "input %zu is %s, which does not fit '%s'", i + 1,
                             shape_text(&plan->in[i]->shape).text, text);
    }
    *contraction = (Contraction){0};
    if (!take_all(contraction, symbols, equation.has_output ? &equation.terms[operands] : NULL))
        return error_set(err, ERR_INVALID, "the output of '%s' has wrong or too many axes", text);
    shape->rank = contraction->kept;
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = (int64_t)contraction->sizes[axis];
    return true;
}
