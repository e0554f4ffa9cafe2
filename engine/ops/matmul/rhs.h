/* The right-hand sides of an operator's multiplications. They are packed at load if they are
 * constant, and otherwise in a phase of each run. */
#pragma once

#include "engine/base/string_map.h"
#include "engine/ops/general/arguments.h"

/* FP32 matrices that lie one after another in an input. */
typedef struct {
    size_t input;
    size_t count;
    size_t depth;
    size_t columns;
    bool transposed; /* each is stored as [columns, depth] */
    bool stays_wide; /* it is transposed, and its reader takes no narrowed type */
    /* Optional, for stack_prepack: writes the one matrix, which the input is not itself. */
    void (*derive)(float *out, const Tensor *input);

    Shape shape;          /* of the input */
    const Packed *packed; /* if that was done at load */
    size_t offset;        /* else, in the shared scratch memory */
} MatrixStack;

/* Lets the nodes of a model that read one constant share its packing. Starts as {0}. */
struct PackedStacks {
    StringMap places; /* in `stacks`, by the address of the constant's data */
    Arena keys;
    MatrixStack *stacks;
    size_t count;
    size_t capacity;
};

/* Call it before a constant is freed, since another may then get its address. */
void stacks_forget(PackedStacks *all, const void *data);
void stacks_free(PackedStacks *all);

/* Packs the stack, and lets go of its input. */
bool stack_prepack(MatrixStack *stack, Node *node, const Tensor *constant, const Packer *packer,
                   Error *err);

/* The phase that stack_pack does, which is empty for a stack that was packed at load. */
OpPhase stack_plan(MatrixStack *stack, OpPlan *plan);
void stack_pack(const MatrixStack *stack, const OpPlan *plan, const float *source,
                const OpWork *work);

Packed stack_matrix(const MatrixStack *stack, const OpPlan *plan, size_t index);

/* A product of dense rows and any of the matrices, with no data yet. */
Matmul stack_matmul(const MatrixStack *stack, const OpPlan *plan, size_t rows);

/* How far the left side, the result and the bias move on from one matrix to the next. */
typedef struct {
    size_t a;
    size_t out;
    size_t bias;
} MatmulSteps;

/* The work of such a product by each matrix in turn, and some items of it. */
OpPhase stack_phase(const MatrixStack *stack, const OpPlan *plan, const Matmul *job);
void stack_multiply(const MatrixStack *stack, const OpPlan *plan, const Matmul *first,
                    MatmulSteps steps, Interval items);

/* Adds to the plan's load `rows` rows, each of which is multiplied by one of the matrices. */
void stack_count(const MatrixStack *stack, OpPlan *plan, size_t rows);
