/* What an operator is. `configure` checks types and shapes, describes the outputs and says how much
 * work there is; `run` computes part of it. Nodes are read-only after loading, so lanes share them.
 */
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"
#include "engine/kernels/kernels.h"
#include "engine/kernels/pack_weights.h"
#include "engine/tensor/tensor.h"

typedef int32_t ValueId;

enum {
    NO_VALUE = -1, /* an omitted input or output */
    MANY = INT32_MAX,
    MAX_PHASES = 5,
};

typedef struct Graph Graph;
typedef struct OpDef OpDef;
typedef struct RaggedBatch RaggedBatch;
typedef struct RowRule RowRule;

/* Begins the name of each attribute that passes give to a node, and of none that a model has. */
#define PASS_PREFIX "beamd."

/* Integers are I64, floats F32 and strings BYTES with a NUL after each; lists have rank 1. */
typedef struct {
    const char *name;
    Tensor value;
    Graph *graph; /* in place of a value */
} Attribute;

typedef struct {
    const OpDef *op;
    const char *name;
    int opset; /* of the ONNX model that it came from */
    ValueId *inputs;
    size_t input_count;
    size_t capture_count; /* the last inputs, which are outer values that its subgraphs read */
    ValueId *outputs;
    size_t output_count;
    Attribute *attributes;
    size_t attribute_count;
    const void *params; /* the operator's own, set by its `prepare` or by whoever built the node */
    const RowRule *row_rule; /* set by graph_plan */
} Node;

/* Items that can be computed in any order, on any threads. `cost` is a rough count of one item's
 * scalar operations; it decides whether and how finely they are split between threads. */
typedef struct {
    size_t items;
    size_t cost;
} OpPhase;

/* The least that a node must do, which profiles set beside its time. */
typedef struct {
    size_t multiply_adds;
    bool in_bytes;       /* they are of 8-bit integers */
    size_t stored_bytes; /* of weights, keys and values: what it reads besides its inputs */
} OpLoad;

/* One run of one node. */
typedef struct {
    const Node *node;
    const Kernels *kernels;
    size_t threads;
    const RaggedBatch *batch; /* NULL in a tensor model */
    const Tensor *const *in;  /* with their data, even in `configure`; NULL where omitted */
    Tensor *const *out;       /* NULL where omitted */

    /* Set by `configure`; zero before it. */
    OpPhase phases[MAX_PHASES]; /* each ends before the next begins */
    size_t repeats;             /* how many more turns the phases from `first_repeated` get */
    size_t first_repeated;
    bool is_view;        /* out[0] is in[0]'s data under another shape */
    bool in_place;       /* out[0] may overwrite in[0], which has the same size in bytes */
    size_t thread_bytes; /* of scratch memory for each thread */
    size_t shared_bytes; /* of scratch memory for all of them */
    OpLoad load;
    /* Where engine/graph/row_rules.c asks for it: an axis_bit for each axis of in[0] along which a
     * result depends on other positions, or on its own position. */
    unsigned crossed_axes;

    void *shared;
    /* For `configure` to pass on to `run`: see OP_STATE. Not zeroed. */
    alignas(max_align_t) unsigned char state[1024];
} OpPlan;

/* The plan's state as a `Type *`, checked to fit. */
#define OP_STATE(Type, plan)                                                                       \
    ((void)sizeof(char[sizeof(Type) <= sizeof((plan)->state) ? 1 : -1]), (Type *)(plan)->state)

/* The part of a phase that one call to `run` computes. Scratch memory is aligned to a cache line.
 */
typedef struct {
    size_t phase;
    size_t turn; /* of a repeated phase */
    size_t begin;
    size_t end;
    void *scratch;
    Error *err; /* for bad data; setting it fails the node */
} OpWork;

/* The executor names the node in errors, so these need not. */
struct OpDef {
    const char *name;
    size_t min_inputs; /* these are never omitted */
    size_t max_inputs;
    size_t max_outputs;
    const void *variant; /* tells apart operators that share functions */

    /* Optional, once at load. Both refuse what is unsupported, the first by attributes alone. The
     * second may set node->params in the packer's arena. constants[i] is NULL unless input i is
     * constant. Setting node->inputs[i] to NO_VALUE lets go of a constant that has been packed. */
    bool (*check)(const Node *node, Error *err);
    bool (*prepare)(Node *node, const Tensor *const *constants, const Packer *packer, Error *err);
    bool (*configure)(OpPlan *plan, Error *err);
    /* Does not allocate. A phase of one item may shrink the shape of an output that `configure`
     * could only bound. */
    void (*run)(const OpPlan *plan, const OpWork *work);

    bool takes_sequences; /* and absent values; else the executor refuses them */

    /* What graph_compile sees to. */
    bool needs_f32;       /* a model of 16-bit floats that uses it is widened */
    bool takes_f64;       /* else, if it needs FP32, passes see that it is given no FP64 */
    size_t channels_last; /* this many inputs, and then all outputs, have axis 1 moved to the end */
};

/* 0 for what is no axis. */
static inline unsigned axis_bit(int axis)
{
    return axis >= 0 && axis < MAX_RANK ? 1U << axis : 0;
}

/* NO_VALUE for an omitted input, or a NULL node. */
static inline ValueId node_input(const Node *node, size_t index)
{
    return node && index < node->input_count ? node->inputs[index] : NO_VALUE;
}

/* An optional input or output, or NULL. */
static inline const Tensor *op_input(const OpPlan *plan, size_t index)
{
    return index < plan->node->input_count ? plan->in[index] : NULL;
}

static inline Tensor *op_output(const OpPlan *plan, size_t index)
{
    return index < plan->node->output_count ? plan->out[index] : NULL;
}

/* Each gives `fallback`, or NULL, for an attribute that is absent or of another type. */
const Attribute *node_attribute(const Node *node, const char *name);
int64_t node_int(const Node *node, const char *name, int64_t fallback);
float node_float(const Node *node, const char *name, float fallback);
const char *node_text(const Node *node, const char *name, const char *fallback);
const int64_t *node_ints(const Node *node, const char *name, size_t *count);
const void *node_list(const Node *node, const char *name, DType dtype, size_t *count);

/* Finds a text attribute among `choices`, which end with NULL. The first is the default. */
bool node_choice(const Node *node, const char *name, const char *const *choices, int *out,
                 Error *err);

/* Adds to the plan's load a product of `rows` rows and packed weights. */
void op_count_product(OpPlan *plan, size_t rows, const Packed *weights);

/* Fails unless the tensor, which the message calls `role`, has this type. */
bool op_require_dtype(const Tensor *tensor, const char *role, DType dtype, Error *err);

/* Turns an axis in [-rank, rank) into one in [0, rank). */
bool op_resolve_axis(int64_t axis, int rank, int *out, Error *err);
