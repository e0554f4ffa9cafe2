/* Attention for one head: the one routine under every attention operator. */
#pragma once

#include "engine/kernels/kernels.h"

/* Each query row attends to the shared keys and then to those on its own path. Either may be
 * empty. Strides count floats. */
typedef struct {
    const float *queries; /* [rows, keys.depth] */
    size_t query_stride;
    size_t rows;
    float *out; /* [rows, values.columns] */
    size_t out_stride;

    Packed keys;   /* [head size, shared keys]; only its depth matters when there are none */
    Packed values; /* [shared keys, value size]; likewise its columns */

    /* Row r's path is paths[r * path_stride ...]. Each entry, plus `path_offset`, points to a key,
     * of the type of `keys`. Its value lies `value_offset` further on. */
    float *const *paths;
    size_t path_stride;
    size_t path_length;
    size_t path_offset;
    size_t value_offset;
    size_t path_ahead; /* from those to the ones that will be read next; may be 0 */

    float scale;
    const float *bias; /* NULL, or added to row r's scaled scores from bias[r * bias_stride] */
    ptrdiff_t bias_stride;
    bool causal; /* row r sees only the first `visible + r` keys; a path follows all shared ones */
    size_t visible;

    float *weight_sums; /* NULL, or [rows, shared keys], to which the weights of those are added */
} Attend;

size_t attend_scratch_bytes(size_t key_count);
void attend(const Kernels *kernels, const Attend *job, float *scratch);
