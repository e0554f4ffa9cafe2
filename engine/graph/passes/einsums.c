/* Einsum of many operands at once takes as long as the product of all their axes. Taken two at a
 * time from the left, with each axis summed as soon as it can be, it is a chain of multiplications.
 */
#include <stdio.h>
#include <string.h>

#include "engine/graph/passes/passes.h"
#include "engine/ops/matmul/einsum_equation.h"

typedef struct {
    ValueId id;
    EinsumTerm term;
} Factor;

static bool has_letter(const EinsumTerm *terms, size_t count, char letter)
{
    for (size_t i = 0; i < count; i++) {
        if (memchr(terms[i].letters, letter, (size_t)terms[i].count))
            return true;
    }
    return false;
}

static char *put_term(char *text, const EinsumTerm *term, const char *after)
{
    const int before = term->ellipsis < 0 ? term->count : term->ellipsis;
    return text + sprintf(text, "%.*s%s%.*s%s", before, term->letters,
                          term->ellipsis < 0 ? "" : "...", term->count - before,
                          term->letters + before, after);
}

/* Makes the node an Einsum of one or two factors. */
static void contract(Rewriter *rw, Node *node, const Factor *factors, size_t count,
                     const EinsumTerm *output)
{
    char text[3 * (MAX_RANK + sizeof "...->")];
    char *end = text;
    for (size_t i = 0; i < count; i++)
        end = put_term(end, &factors[i].term, i + 1 < count ? "," : "->");
    const size_t size = (size_t)(put_term(end, output, "") - text);
    Bytes kept = {arena_copy(&rw->graph->arena, text, size, rw->err), size};
    rewrite_check(rw, kept.data);
    rewrite_as(rw, node, node->op, (Ids){(ValueId[]){factors[0].id, factors[count - 1].id}, count});
    rewrite_set_attribute(rw, node, "equation", &(Tensor){.dtype = DTYPE_BYTES, .data = &kept});
}

/* Joins one or two factors, and sums over the letters that none of the `others` has. */
static Factor join(Rewriter *rw, const Node *origin, const Factor *factors, size_t count,
                   const EinsumTerm *others, size_t other_count)
{
    EinsumTerm result = {.ellipsis = -1};
    for (const Factor *factor = factors; factor < factors + count; factor++) {
        result.ellipsis = factor->term.ellipsis < 0 ? result.ellipsis : 0;
        for (int i = 0; i < factor->term.count; i++) {
            const char letter = factor->term.letters[i];
            if (has_letter(others, other_count, letter) && !has_letter(&result, 1, letter) &&
                rewrite_check(rw, op_require_room((size_t)result.count + 1, rw->err)))
                result.letters[result.count++] = letter;
        }
    }
    if (count == 1 && result.count == factors->term.count)
        return *factors;
    Node node = *origin;
    contract(rw, &node, factors, count, &result);
    return (Factor){rewrite_emit_copy(rw, &node), result};
}

void split_einsums(Rewriter *rw, Node *node)
{
    Equation equation;
    if (!node_is(node, "Einsum") || !rewrite_check(rw, einsum_parse(node, &equation, rw->err)) ||
        node->input_count == 1)
        return;

    /* `rest` has the output, the inputs that are still to come, and then what has been joined. */
    const size_t count = node->input_count;
    EinsumTerm rest[MOST_TERMS + 1] = {equation.output};
    for (size_t i = 1; i < count; i++)
        rest[count - i] = equation.inputs[i];
    Factor pair[2] = {{node->inputs[0], equation.inputs[0]}};
    pair[0] = join(rw, node, pair, 1, rest, count);
    for (size_t left = count - 1; left > 0; left--) {
        pair[1] = (Factor){node->inputs[count - left], rest[left]};
        rest[left] = pair[0].term;
        pair[1] = join(rw, node, &pair[1], 1, rest, left + 1);
        if (left > 1)
            pair[0] = join(rw, node, pair, 2, rest, left);
    }
    contract(rw, node, pair, 2, &equation.output);
}
