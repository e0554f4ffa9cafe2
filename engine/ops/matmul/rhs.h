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
    /* Optional, for rhs_prepack: writes the one matrix, which the input is not itself. */
    void (*derive)(float *out, const Tensor *input);

    Shape shape;          /* of the input */
    const Packed *packed; /* if that was done at load */
    size_t offset;        /* else, in the shared scratch memory */
} Rhs;

/* Lets the nodes of a model that read one constant share its packing. Starts as {0}. */
struct PrepackCache {
    StringMap indices; /* in `entries`, by the address of the constant's data */
    Arena keys;
    Rhs *entries;
    size_t count;
    size_t capacity;
};

/* Call it before a constant is freed, since another may then get its address. */
void prepack_cache_forget(PrepackCache *cache, const void *data);
void prepack_cache_free(PrepackCache *cache);

/* Packs it, and lets go of its input. */
bool rhs_prepack(Rhs *rhs, Node *node, const Tensor *constant, const Packer *packer, Error *err);

/* The phase that rhs_pack does, which is empty for one that was packed at load. */
OpPhase rhs_plan(Rhs *rhs, OpPlan *plan);
void rhs_pack(const Rhs *rhs, const OpPlan *plan, const float *source, const OpWork *work);

Packed rhs_matrix(const Rhs *rhs, const OpPlan *plan, size_t index);

/* A product of dense rows and any of the matrices, with no data yet. */
Matmul rhs_matmul(const Rhs *rhs, const OpPlan *plan, size_t rows);

/* How far the left side, the result and the bias move on from one matrix to the next. */
typedef struct {
    size_t a;
    size_t out;
    size_t bias;
} MatmulSteps;

/* The work of such a product by each matrix in turn, and some items of it. */
OpPhase rhs_phase(const Rhs *rhs, const OpPlan *plan, const Matmul *job);
void rhs_multiply(const Rhs *rhs, const OpPlan *plan, const Matmul *first, MatmulSteps steps,
                  Interval items);

/* Adds to the plan's load `rows` rows, each of which is multiplied by one of the matrices. */
void rhs_count_load(const Rhs *rhs, OpPlan *plan, size_t rows);
