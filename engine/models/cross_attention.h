/* Where in its source a model looked for each token of an output. */
#pragma once

#include <stddef.h>

/* The mean of the heads in the lower half of the decoder. Row i is from the step that wrote token
 * i, so it shows the source of token i - 1, which that step read. A row sums to 1, but that of a
 * given token, which takes no step, is zeros. */
typedef struct {
    const float *weights; /* [output_tokens, source_tokens]; NULL when there are none */
    size_t output_tokens;
    size_t source_tokens;
} CrossAttention;
