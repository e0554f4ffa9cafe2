#include "engine/graph/roofline.h"

#include <math.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"

#define TRIAL_SECONDS 0.003

enum {
    TRIALS = 5,
    CHUNK_BYTES = 256 * 1024, /* fits a core's own cache */
    MOST_READ_BYTES = 512 * MEBIBYTE,
    TILES = 10,
    DEPTH_WORDS = 512,
};

/* Work whose items are all alike, over zeros. */
typedef struct {
    const Kernels *kernels;
    Team *team;
    char *zeros;
    size_t chunks; /* of the zeros, which reading goes round */
    Matmul product;
} Trial;

static void read_chunks(void *context, size_t begin, size_t end, size_t thread)
{
    (void)thread;
    const Trial *trial = context;
    for (size_t item = begin; item < end; item++) {
        const float *chunk = (const float *)(trial->zeros + item % trial->chunks * CHUNK_BYTES);
        trial->kernels->find_above(chunk, 0, CHUNK_BYTES / sizeof *chunk, 1);
    }
}

/* Each thread writes its product, which is zeros again, to a chunk of its own. */
static void multiply(void *context, size_t begin, size_t end, size_t thread)
{
    const Trial *trial = context;
    Matmul product = trial->product;
    product.out = (float *)(trial->zeros + (1 + thread) * CHUNK_BYTES);
    for (size_t item = begin; item < end; item++)
        trial->kernels->matmul(&product, 0, 1);
}

/* Doubles the items until they take long enough to time, and gives the best rate of a few trials.
 */
static double items_a_second(Trial *trial, TeamWork *work, size_t items)
{
    double best = 0;
    for (int trials = 0; trials < TRIALS;) {
        const double start = clock_seconds();
        team_run(trial->team, work, trial, items, 1);
        const double seconds = clock_seconds() - start;
        best = fmax(best, (double)items / seconds);
        if (seconds < TRIAL_SECONDS)
            items *= 2;
        else
            trials++;
    }
    return best;
}

static double reading_rate(Trial *trial, size_t chunks)
{
    trial->chunks = chunks;
    const size_t items = size_max(chunks, team_size(trial->team));
    return CHUNK_BYTES * items_a_second(trial, read_chunks, items);
}

static double multiplying_rate(Trial *trial, DType dtype)
{
    const size_t width = trial->kernels->panel_width;
    const size_t rows = TILES * trial->kernels->tile_rows;
    const size_t depth = DEPTH_WORDS * packed_group(dtype);
    Packed right = packed_describe(dtype, depth, width, width);
    right.in_bundles = dtype == DTYPE_I8 && trial->kernels->likes_bundles;
    right.data = trial->zeros;
    right.scales = right.data;
    right.sums = right.data;
    trial->product = (Matmul){.a = right.data,
                              .a_scales = right.data,
                              .a_stride = packed_row_words(&right) + CACHE_LINE / sizeof(float),
                              .rows = rows,
                              .b = right,
                              .out_stride = width};
    return (double)(rows * depth * width) * items_a_second(trial, multiply, team_size(trial->team));
}

bool roofline_measure(const Kernels *kernels, size_t threads, size_t model_bytes, Roofline *out,
                      Error *err)
{
    const size_t model_chunks = divide_up(size_min(model_bytes, MOST_READ_BYTES), CHUNK_BYTES);
    const size_t bytes = size_max(model_chunks, 1 + threads) * CHUNK_BYTES;
    Trial trial = {.kernels = kernels, .zeros = mem_alloc_aligned(bytes, err)};
    trial.team = trial.zeros ? team_start(threads, err) : NULL;
    if (trial.team) {
        memset(trial.zeros, 0, bytes);
        *out = (Roofline){.float_multiply_adds = multiplying_rate(&trial, DTYPE_F32),
                          .byte_multiply_adds = multiplying_rate(&trial, DTYPE_I8),
                          .cached_bytes = reading_rate(&trial, 1),
                          .stored_bytes = reading_rate(&trial, size_max(model_chunks, 1))};
    }
    const bool ok = trial.team != NULL;
    team_stop(trial.team);
    free(trial.zeros);
    return ok;
}

/* An input that is larger than the outputs may be read only in part, so it counts as their size. */
static size_t touched_bytes(const OpPlan *plan)
{
    size_t written = 0;
    for (size_t i = 0; i < plan->node->output_count && !plan->is_view; i++)
        written += plan->out[i] ? tensor_bytes(plan->out[i]) : 0;
    size_t read = 0;
    for (size_t i = 0; i < plan->node->input_count; i++)
        read += plan->in[i] ? size_min(tensor_bytes(plan->in[i]), written) : 0;
    return read + written;
}

double roofline_seconds(const Roofline *roofline, const OpPlan *plan)
{
    const OpLoad *load = &plan->load;
    const double peak =
        load->in_bytes ? roofline->byte_multiply_adds : roofline->float_multiply_adds;
    const double reading = fmax((double)load->stored_bytes / roofline->stored_bytes,
                                (double)touched_bytes(plan) / roofline->cached_bytes);
    return fmax((double)load->multiply_adds / peak, reading);
}
