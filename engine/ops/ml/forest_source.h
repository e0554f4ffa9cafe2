/* Either of ONNX's forms of a tree ensemble, with every kind of test reduced to one. */
#pragma once

#include "engine/ops/op.h"

/* A split's index, or a leaf's with its bits flipped. */
typedef int32_t Child;

typedef struct {
    double threshold;  /* never NaN */
    Child children[2]; /* for a feature up to the threshold, and above it */
    uint32_t feature;
    bool missing_is_above;
} Split;

/* What a leaf adds to a target. */
typedef struct {
    uint32_t leaf;
    uint32_t target;
    double weight;
} Vote;

/* Starts as {0}. A child may have several parents, and the splits may still have cycles. */
typedef struct {
    Split *splits;
    size_t split_count;
    size_t split_capacity;
    Child *roots;
    size_t tree_count;
    Vote *votes;
    size_t vote_count;
    size_t leaf_count;
} ForestSource;

/* Free the source even if this fails. */
bool forest_source_read(const Node *node, size_t targets, ForestSource *source, Error *err);
void forest_source_free(ForestSource *source);
