/* What passes are written with. A sweep shows a rule each node in turn. The rule looks back at the
 * nodes that feed it, may emit new nodes ahead of it, and edits it; whatever is then unread is
 * dropped. A failure is kept until the sweep ends, so rules need not check what they emit. */
#pragma once

#include "engine/base/string_map.h"
#include "engine/graph/graph.h"
#include "engine/ops/registry.h"

/* Some of ONNX's numbers for types. */
enum {
    ONNX_FLOAT = 1,
    ONNX_INT32 = 6,
    ONNX_INT64 = 7,
    ONNX_BOOL = 9,
    ONNX_FLOAT16 = 10,
    ONNX_BFLOAT16 = 16,
};

typedef struct ValueUse ValueUse;

typedef struct {
    Graph *graph;
    const Packer *packer;
    size_t spare_bytes; /* that folded constants may still take */
    bool is_subgraph;
    bool widens;
    bool failed;
    Error *err;

    StringMap seen; /* for a rule to use during one sweep, with keys in `keys` */
    Arena keys;
    ValueUse *uses;
    size_t use_capacity;
} Rewriter;

/* A rule removes its node by setting node->op to NULL. */
typedef void Rule(Rewriter *rw, Node *node);

bool rewrite_sweep(Rewriter *rw, Rule *rule);

/* Looking. These accept NO_VALUE and NULL nodes. Pointers last until the next edit. */

bool node_is(const Node *node, const char *op);

/* `ops` ends with NULL. */
bool node_is_any(const Node *node, const char *const *ops);

/* Whether it has no subgraph, and gives the same outputs whenever it has the same inputs. */
bool node_is_plain(const Node *node);

/* The node whose first output this is, or NULL. */
Node *match_producer(const Rewriter *rw, ValueId id);

/* Likewise, if it is an `op`. */
Node *match(const Rewriter *rw, ValueId id, const char *op);

/* Likewise, if also just one node reads the value, so that fusing the two repeats no work. */
Node *match_sole(const Rewriter *rw, ValueId id, const char *op);

size_t match_readers(const Rewriter *rw, ValueId id);
const Tensor *match_constant(const Rewriter *rw, ValueId id);

/* Whether the value is one constant FP32 number, of rank `most_rank` at most. */
bool match_scalar(const Rewriter *rw, ValueId id, int most_rank, float *value);

/* Whether it is a constant of rank 0 that equals `wanted`, give or take rounding. */
bool match_number(const Rewriter *rw, ValueId id, double wanted);

/* A constant list of integers that newer opsets give as an input and older ones as an attribute. */
const int64_t *match_ints(const Rewriter *rw, const Node *node, size_t input, const char *name,
                          size_t *count);

/* Whether it is a list of just this integer. */
bool match_one_int(const Rewriter *rw, ValueId id, int64_t wanted);

/* A Transpose's permutation, if it is given and valid. */
const int64_t *match_perm(const Node *node, size_t *rank);

/* Of a node with two inputs, the one beside `id`, or beside the number; else NO_VALUE. */
ValueId match_beside(const Node *node, ValueId id);
ValueId match_beside_number(const Rewriter *rw, const Node *node, double wanted);

/* Editing. */

typedef struct {
    const ValueId *ids;
    size_t count;
} Ids;

#define IDS(...) ((Ids){(ValueId[]){__VA_ARGS__}, COUNT_OF(((ValueId[]){__VA_ARGS__}))})

/* Makes the node an `op` of these inputs, with no attributes. It keeps its name and outputs. */
void rewrite_as(Rewriter *rw, Node *node, const OpDef *op, Ids inputs);

/* Makes the node a copy of one that feeds it, but for its outputs. */
void rewrite_absorb(Rewriter *rw, Node *node, const Node *producer);

void rewrite_set_input(Rewriter *rw, Node *node, size_t index, ValueId id);
void rewrite_add_output(Rewriter *rw, Node *node, ValueId id);

/* These copy the value. */
void rewrite_set_attribute(Rewriter *rw, Node *node, const char *name, const Tensor *value);
void rewrite_set_int(Rewriter *rw, Node *node, const char *name, int64_t value);
void rewrite_set_float(Rewriter *rw, Node *node, const char *name, float value);
void rewrite_set_ints(Rewriter *rw, Node *node, const char *name, const int64_t *values,
                      size_t count);

/* Gives the node a copy of `size` bytes as its params. */
void rewrite_set_params(Rewriter *rw, Node *node, const void *params, size_t size);

/* Emits the node as it stands, but for a new first output, which it returns. The rule goes on to
 * make the node compute its old output from that. */
ValueId rewrite_emit_copy(Rewriter *rw, const Node *node);

/* Emits an `op` under the name of `origin`, and returns its output. */
ValueId rewrite_emit(Rewriter *rw, const Node *origin, const OpDef *op, Ids inputs);
ValueId rewrite_emit_cast(Rewriter *rw, const Node *origin, ValueId id, int64_t onnx_type);

/* Gives one more output to the node that was emitted for `id`, and returns it. */
ValueId rewrite_emit_output(Rewriter *rw, ValueId id);

/* Emits the rule's own node at once, so that others can follow it. */
void rewrite_emit_now(Rewriter *rw, Node *node);

/* Puts an `op` between an emitted node and the readers of one of its outputs, and returns it. */
Node *rewrite_follow(Rewriter *rw, const Node *emitted, size_t output, const OpDef *op);

/* Likewise for an `op` with a second input. */
Node *rewrite_follow_with(Rewriter *rw, const Node *emitted, size_t output, const OpDef *op,
                          ValueId second);

/* A constant with a copy of the tensor. */
ValueId rewrite_constant(Rewriter *rw, const Tensor *tensor);

/* Removes a node whose only output always equals `id`. */
void rewrite_bypass(Rewriter *rw, Node *node, ValueId id);

/* Likewise for several outputs. It fails if one is read that `ids` lacks. */
void rewrite_replace(Rewriter *rw, Node *node, Ids ids);

/* Records the outcome of a call that reports to rw->err. */
static inline bool rewrite_check(Rewriter *rw, bool succeeded)
{
    rw->failed |= !succeeded;
    return succeeded;
}
