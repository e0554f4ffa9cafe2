/* The rules that graph_compile sweeps a graph with, in their order. Each keeps the result, to
 * within rounding, for every input that the graph accepted before. */
#pragma once

#include "engine/graph/passes/rewrite.h"

/* Whether the graph has both 16-bit floats and an operator that needs FP32. */
bool needs_widening(const Graph *graph);

/* Together these make it compute in FP32. Only the top graph keeps the types of its outputs. */
void widen_constants(Rewriter *rw);
void widen_halves(Rewriter *rw, Node *node);

/* These write in today's standard operators those of old opsets, and ONNX Runtime's own. */
void update_old_forms(Rewriter *rw, Node *node);
void spell_microsoft_layers(Rewriter *rw, Node *node);
void spell_microsoft_attention(Rewriter *rw, Node *node);

/* Where an operator that needs FP32 may be given FP64, writes it in steps that take that, or else
 * narrows its inputs and widens its outputs. */
void lower_doubles(Rewriter *rw, Node *node);

/* Parts that those share. The first takes statistics of any shape, and any type. The second
 * dequantises one of the node's inputs by two others, along its last axis. */
void spell_batch_norm(Rewriter *rw, Node *node);
ValueId emit_dequantized(Rewriter *rw, const Node *node, size_t x, size_t scale, size_t zero);

/* Records the scales of dequantised weights for fuse_int8, before they are folded. Dynamic
 * quantisation is first put in the same form. */
void note_weight_scales(Rewriter *rw, Node *node);

/* Computes in FP32 an integer product that is then cast to FP32. */
void decompose_cast_products(Rewriter *rw, Node *node);

/* Writes in terms of other operators the quantised products and MeanVarianceNormalization. */
void decompose_operators(Rewriter *rw, Node *node);

/* Leaves no Einsum more than two operands, nor a sum that only one of two has a part in. */
void split_einsums(Rewriter *rw, Node *node);

/* As scikit-learn's vectorisers are exported, a text's counts can depend on the other texts: their
 * padding may be a word, and a text that is just a stop word loses its row. This gives each text
 * what it would get alone. */
void keep_texts_apart(Rewriter *rw, Node *node);

/* Computes nodes whose inputs are all constant, unless the result is large. */
void fold_constants(Rewriter *rw, Node *node);

/* Keeps the first of nodes that compute the same thing. */
void merge_repeats(Rewriter *rw, Node *node);

/* Computes in FP32, and so perhaps in bytes, an integer product whose weights keep that exact. */
void relax_integer_products(Rewriter *rw, Node *node);

/* These find what exporters spell out in small steps. */
void fuse_gelu(Rewriter *rw, Node *node);
void fuse_norms(Rewriter *rw, Node *node);
void simplify_reshapes(Rewriter *rw, Node *node);
void simplify_transposes(Rewriter *rw, Node *node);
void fuse_attention(Rewriter *rw, Node *node);

/* Makes Dense of MatMul and Gemm. Takes into it, and into Conv, the constant scales, biases and
 * batch norms that follow, and into Conv the padding before it. */
void fuse_weights(Rewriter *rw, Node *node);

/* Moves the channels for operators that need them last, and moves them back as late as it can. */
void assign_layouts(Rewriter *rw, Node *node);

/* Takes residuals and activations into Conv and Dense. */
void fuse_epilogues(Rewriter *rw, Node *node);

/* Has Conv and Dense multiply bytes, where that is what their factors were. */
void fuse_int8(Rewriter *rw, Node *node);

/* Takes QuantizeLinear into the Conv before it, or the Add or Mul of dequantised bytes. */
void fuse_quantizing(Rewriter *rw, Node *node);

/* Leaves the channels first for a light layer that has none beside it to share the cost of moving
 * them. */
void keep_channels_first(Rewriter *rw, Node *node);

/* For a node with subgraphs. Until they are compiled, each may borrow the constants that it
 * captures, to fold and pack them. The node then lets go of the captures that none still reads. */
void lend_constants(const Rewriter *rw, const Node *node, Graph *body);
void drop_unread_captures(Rewriter *rw, Node *node);

/* Calls the operator's `prepare`. */
void prepare_node(Rewriter *rw, Node *node);

/* Makes one node of prepared Dense nodes that read the same input. */
void join_projections(Rewriter *rw, Node *node);

/* Makes one node of prepared pointwise and depthwise convolutions that feed each other. */
void join_separable(Rewriter *rw, Node *node);
