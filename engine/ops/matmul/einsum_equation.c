#include "engine/ops/matmul/einsum_equation.h"

#include <ctype.h>
#include <string.h>

/* A symbol is a letter or, below MAX_RANK, an axis of the ellipsis; its last is MAX_RANK - 1. */
enum {
    SYMBOLS = 128
};

/* The ellipsis, then the letters that occur once, in order. */
static bool imply_output(const char *text, EinsumTerm *output)
{
    *output = (EinsumTerm){.ellipsis = strchr(text, '.') ? 0 : -1};
    for (int letter = 'A'; letter <= 'z'; letter++) {
        const char *first = isalpha(letter) ? strchr(text, letter) : NULL;
        if (!first || strchr(first + 1, letter))
            continue;
        if (output->count == MAX_RANK)
            return false;
        output->letters[output->count++] = (char)letter;
    }
    return true;
}

bool einsum_parse(const Node *node, Equation *equation, Error *err)
{
    const char *const text = node_text(node, "equation", "");
    EinsumTerm *const output = &equation->output;
    EinsumTerm *term = equation->inputs;
    *term = (EinsumTerm){.ellipsis = -1};
    size_t inputs = 1;
    bool valid = true;
    for (const char *at = text; *at && valid; at++) {
        const bool is_arrow = strncmp(at, "->", 2) == 0;
        if (term != output && (is_arrow || (*at == ',' && inputs < node->input_count))) {
            term = is_arrow ? output : &equation->inputs[inputs++];
            *term = (EinsumTerm){.ellipsis = -1};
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
    return (valid && inputs == node->input_count &&
            (term == output || imply_output(text, output))) ||
           error_set(err, ERR_BAD_MODEL, "'%s' is not an equation for %zu inputs", text,
                     node->input_count);
}

/* The symbol of an axis, where the term's ellipsis stands for `span` axes. */
static int symbol_at(const EinsumTerm *term, int span, int axis)
{
    if (axis < term->ellipsis)
        return term->letters[axis];
    const int within = axis - term->ellipsis;
    return within < span ? MAX_RANK - span + within : term->letters[axis - span];
}

typedef struct {
    size_t size;
    int uses;
    bool is_in[MAX_OPERANDS];
    size_t strides[MAX_OPERANDS];
} Symbol;

static bool read_operand(Symbol *symbols, const EinsumTerm *term, const Tensor *tensor,
                         size_t operand)
{
    const int span = tensor->shape.rank - term->count;
    if (span < 0 || (span > 0 && term->ellipsis < 0))
        return false;
    for (int axis = 0; axis < tensor->shape.rank; axis++) {
        Symbol *symbol = &symbols[symbol_at(term, span, axis)];
        const size_t size = dim(tensor, axis);
        if (symbol->uses++ == 0 || symbol->size == 1)
            symbol->size = size;
        symbol->is_in[operand] = true;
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

static bool take_all(Contraction *contraction, Symbol *symbols, const EinsumTerm *output,
                     bool *crosses)
{
    int span = 0;
    for (int i = 0; i < MAX_RANK; i++)
        span += symbols[i].uses > 0;
    span = output->ellipsis < 0 ? 0 : span;
    bool valid = true;
    for (int axis = 0; axis < output->count + span; axis++) {
        Symbol *symbol = &symbols[symbol_at(output, span, axis)];
        *crosses |= !symbol->is_in[0] || !symbol->is_in[1];
        valid &= take(contraction, symbol);
    }
    contraction->kept = contraction->labels;
    for (int i = 0; i < SYMBOLS; i++)
        valid &= symbols[i].uses == 0 || take(contraction, &symbols[i]);
    return valid && contraction->kept <= MAX_RANK;
}

bool einsum_label(const OpPlan *plan, Contraction *contraction, Shape *shape, bool *crosses,
                  Error *err)
{
    const char *const text = node_text(plan->node, "equation", "");
    const size_t operands = plan->node->input_count;
    Equation equation;
    if (operands > MAX_OPERANDS)
        return error_set(err, ERR_UNSUPPORTED, "it cannot run in a graph that was not compiled");
    if (!einsum_parse(plan->node, &equation, err))
        return false;
    Symbol symbols[SYMBOLS] = {0};
    for (size_t i = 0; i < operands; i++) {
        if (!read_operand(symbols, &equation.inputs[i], plan->in[i], i))
            return error_set(err, ERR_INVALID, "input %zu is %s, which does not fit '%s'", i + 1,
                             shape_text(&plan->in[i]->shape).text, text);
    }
    *contraction = (Contraction){0};
    *crosses = false;
    if (!take_all(contraction, symbols, &equation.output, crosses))
        return error_set(err, ERR_INVALID, "the output of '%s' has wrong or too many axes", text);
    shape->rank = contraction->kept;
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] = (int64_t)contraction->sizes[axis];
    return true;
}

bool einsum_find_axis(const OpPlan *plan, size_t operand, int axis, int *out)
{
    Equation equation;
    Error unused;
    if (!einsum_parse(plan->node, &equation, &unused))
        return false;
    const EinsumTerm *term = &equation.inputs[operand];
    const int symbol = symbol_at(term, plan->in[operand]->shape.rank - term->count, axis);
    const int rank = plan->out[0]->shape.rank;
    for (*out = 0; *out < rank; ++*out) {
        if (symbol_at(&equation.output, rank - equation.output.count, *out) == symbol)
            return true;
    }
    return false;
}
