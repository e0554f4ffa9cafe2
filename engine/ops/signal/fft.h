/* The forward Fourier transform of any length, in FP64 and in time n log n. It allocates nothing.
 */
#pragma once

#include <stddef.h>

typedef struct {
    double real;
    double imaginary;
} Complex;

typedef struct {
    size_t length;
    size_t padded; /* the same, or a power of two where the length has a large prime factor */
} Fft;

Fft fft_describe(size_t length);

size_t fft_table_bytes(const Fft *fft);
size_t fft_scratch_bytes(const Fft *fft);

void fft_fill_tables(const Fft *fft, Complex *tables, Complex *scratch);

/* Transforms the signal at the start of `scratch`. Gives the result, which lies in there too. */
Complex *fft_transform(const Fft *fft, const Complex *tables, Complex *scratch);
