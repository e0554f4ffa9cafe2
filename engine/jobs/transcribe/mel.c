/* The Fourier transform is two matrix products. Cosines are even about a frame's middle and sines
 * are odd, so each reads the frame folded in half. */
#include "engine/jobs/transcribe/mel.h"

#include <math.h>

#include "engine/base/memory.h"

#define LEAST_POWER 1e-10F
#define DYNAMIC_RANGE 8.0F
#define LINEAR_HERTZ 1000.0 /* Slaney's scale is linear up to here, and logarithmic above */
#define LINEAR_MELS 15.0
#define LOG_HERTZ_PER_MEL (log(6.4) / 27)

enum {
    HALF = FRAME_REACH, /* also the frequencies, as no filter takes 0 Hz */
    SPAN = 2 * HALF,
    BLOCK_FRAMES = 48,
};

typedef struct {
    float even[BLOCK_FRAMES][HALF];
    float odd[BLOCK_FRAMES][HALF];
    float real[BLOCK_FRAMES][HALF];
    float imaginary[BLOCK_FRAMES][HALF];
} Block;

typedef struct {
    const Signal *signal;
    Frames frames;
    const Kernels *kernels;
    Packed cosines;
    Packed sines;
    Packed filters;
    Block *blocks; /* one for each thread */
    float *out;
} Spectrogram;

/* Writes [HALF, HALF] of a wave under the Hann window, from sample 1 and frequency 1. */
static void write_waves(float *out, double (*wave)(double))
{
    float turn[SPAN];
    for (size_t i = 0; i < SPAN; i++)
        turn[i] = (float)wave(2 * M_PI * (double)i / SPAN);
    for (size_t sample = 1; sample <= HALF; sample++) {
        /* Folding counts the middle sample twice. */
        const float hann = sample == HALF ? 0.5F : (float)(0.5 - 0.5 * cos(M_PI * sample / HALF));
        for (size_t frequency = 1; frequency <= HALF; frequency++)
            *out++ = hann * turn[sample * frequency % SPAN];
    }
}

/* Where filter `index` of `bins` starts, which is where the one before it peaks. */
static double filter_edge(size_t index, size_t bins)
{
    const double top = LINEAR_MELS + log(AUDIO_RATE / 2.0 / LINEAR_HERTZ) / LOG_HERTZ_PER_MEL;
    const double mel = top * (double)index / (double)(bins + 1);
    return mel < LINEAR_MELS ? mel * LINEAR_HERTZ / LINEAR_MELS
                             : LINEAR_HERTZ * exp((mel - LINEAR_MELS) * LOG_HERTZ_PER_MEL);
}

/* Writes [HALF, bins] of triangles of equal area. */
static void write_filters(float *out, size_t bins)
{
    for (size_t bin = 0; bin < bins; bin++) {
        const double low = filter_edge(bin, bins), middle = filter_edge(bin + 1, bins);
        const double high = filter_edge(bin + 2, bins);
        for (size_t i = 0; i < HALF; i++) {
            const double hertz = (double)(i + 1) * AUDIO_RATE / SPAN;
            const double height =
                hertz < middle ? (hertz - low) / (middle - low) : (high - hertz) / (high - middle);
            out[i * bins + bin] = height > 0 ? (float)(2 * height / (high - low)) : 0;
        }
    }
}

static bool pack(const Kernels *kernels, const float *table, size_t columns, Packed *out,
                 Error *err)
{
    *out = packed_describe(DTYPE_F32, HALF, columns, kernels->panel_width);
    out->data = mem_alloc_aligned(packed_bytes(out), err);
    if (out->data)
        kernels->pack_rows(out, table, columns);
    return out->data != NULL;
}

static bool pack_tables(Spectrogram *job, size_t bins, float *table, Error *err)
{
    write_waves(table, cos);
    if (!pack(job->kernels, table, HALF, &job->cosines, err))
        return false;
    write_waves(table, sin);
    if (!pack(job->kernels, table, HALF, &job->sines, err))
        return false;
    write_filters(table, bins);
    return pack(job->kernels, table, bins, &job->filters, err);
}

static float sample_at(const Signal *signal, ptrdiff_t at)
{
    const ptrdiff_t first = (ptrdiff_t)signal->first, last = (ptrdiff_t)signal->end - 1;
    if (at < first)
        at = 2 * first - at;
    else if (at > last)
        at = 2 * last - at;
    const size_t index = (size_t)at - signal->excerpt->first;
    return index < signal->excerpt->count ? signal->excerpt->samples[index] : 0;
}

static void fold_frame(const Signal *signal, size_t frame, float *even, float *odd)
{
    const Excerpt *excerpt = signal->excerpt;
    const size_t middle = frame * FRAME_SAMPLES;
    float edge[SPAN];
    const float *samples = edge;
    if (middle >= excerpt->first + HALF && middle + HALF <= excerpt->first + excerpt->count) {
        samples = excerpt->samples + (middle - HALF - excerpt->first);
    } else {
        for (ptrdiff_t i = 0; i < SPAN; i++)
            edge[i] = sample_at(signal, (ptrdiff_t)middle - HALF + i);
    }
#pragma omp simd
    for (size_t i = 0; i < HALF; i++) {
        even[i] = samples[1 + i] + samples[SPAN - 1 - i];
        odd[i] = samples[1 + i] - samples[SPAN - 1 - i];
    }
}

static void multiply(const Kernels *kernels, const float *a, size_t rows, Packed b, float *out)
{
    Matmul product = {.a = a, .a_stride = HALF, .rows = rows, .b = b, .out_stride = b.columns};
    product.out = out;
    kernels->matmul(&product, 0, packed_panels(&b));
}

static void compute_block(const Spectrogram *job, Block *block, size_t first, size_t rows)
{
    static const Mapping at_least = {MAP_CLIP, LEAST_POWER, 1 / LEAST_POWER / LEAST_POWER};
    static const Mapping logarithm = {.function = MAP_LOG};
    const Kernels *kernels = job->kernels;
    for (size_t row = 0; row < rows; row++)
        fold_frame(job->signal, job->frames.start + first + row, block->even[row], block->odd[row]);
    multiply(kernels, block->even[0], rows, job->cosines, block->real[0]);
    multiply(kernels, block->odd[0], rows, job->sines, block->imaginary[0]);
    for (size_t row = 0; row < rows; row++) {
        float *power = block->real[row];
        const float *imaginary = block->imaginary[row];
#pragma omp simd
        for (size_t i = 0; i < HALF; i++)
            power[i] = power[i] * power[i] + imaginary[i] * imaginary[i];
    }
    float *out = job->out + first * job->filters.columns;
    const size_t count = rows * job->filters.columns;
    multiply(kernels, block->real[0], rows, job->filters, out);
    kernels->map(out, out, count, &at_least);
    kernels->map(out, out, count, &logarithm);
    kernels->affine_uniform(out, out, count, (float)M_LOG10E, 0);
}

static void compute_blocks(void *context, size_t begin, size_t end, size_t thread)
{
    const Spectrogram *job = context;
    const size_t frames = job->frames.end - job->frames.start;
    for (size_t first = begin * BLOCK_FRAMES; first < end * BLOCK_FRAMES; first += BLOCK_FRAMES)
        compute_block(job, &job->blocks[thread], first, size_min(BLOCK_FRAMES, frames - first));
}

bool mel_spectrogram(const Signal *signal, Frames frames, size_t bins, const Kernels *kernels,
                     Team *team, float *out, float *peak, Error *err)
{
    const size_t sound_end =
        divide_up(signal->excerpt->first + signal->excerpt->count + HALF, FRAME_SAMPLES);
    const size_t heard = size_min(frames.end, size_max(sound_end, frames.start)) - frames.start;
    Spectrogram job = {.signal = signal,
                       .frames = {frames.start, frames.start + heard},
                       .kernels = kernels,
                       .blocks = mem_alloc_aligned(team_size(team) * sizeof(Block), err),
                       .out = out};
    float *table = mem_alloc_aligned(HALF * size_max(HALF, bins) * sizeof *table, err);
    const bool ok = job.blocks && table && pack_tables(&job, bins, table, err);
    if (ok) {
        team_run(team, compute_blocks, &job, divide_up(heard, BLOCK_FRAMES), 1);
        const float silence = log10f(LEAST_POWER);
        for (size_t i = heard * bins; i < (frames.end - frames.start) * bins; i++)
            out[i] = silence;
        float range[2] = {silence, fmaxf(*peak, silence)};
        kernels->widen_range(range, out, heard * bins);
        *peak = range[1];
    }
    mem_free(table);
    mem_free(job.blocks);
    mem_free(job.cosines.data);
    mem_free(job.sines.data);
    mem_free(job.filters.data);
    return ok;
}

void mel_normalize(float *values, size_t count, float peak)
{
    const float least = peak - DYNAMIC_RANGE;
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        values[i] = ((values[i] > least ? values[i] : least) + 4) / 4;
}
