/* Stockham's passes, one for each factor of the length. A length with a large prime factor becomes
 * a convolution with a chirp instead, by Bluestein's method. The tables are the roots of unity of
 * the padded length, and then for that method the chirp and its spectrum. */
#include "engine/ops/signal/fft.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum {
    MOST_RADIX = 31
};

static Complex add(Complex a, Complex b)
{
    return (Complex){a.real + b.real, a.imaginary + b.imaginary};
}

static Complex subtract(Complex a, Complex b)
{
    return (Complex){a.real - b.real, a.imaginary - b.imaginary};
}

static Complex multiply(Complex a, Complex b)
{
    return (Complex){a.real * b.real - a.imaginary * b.imaginary,
                     a.real * b.imaginary + a.imaginary * b.real};
}

static Complex conjugate(Complex a)
{
    return (Complex){a.real, -a.imaginary};
}

static Complex quarter_turn(Complex a)
{
    return (Complex){a.imaginary, -a.real};
}

/* exp(-2 pi i k / n) for k < n, exact at each quarter of a turn. */
static Complex root_of_unity(uint64_t k, uint64_t n)
{
    const double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
    Complex root = {cos(angle), -sin(angle)};
    for (uint64_t quarters = 4 * k / n; quarters > 0; quarters--)
        root = quarter_turn(root);
    return root;
}

/* A factor of n, or more than MOST_RADIX if it has none so small. */
static size_t radix_of(size_t n)
{
    size_t radix = n % 4 == 0 ? 4 : 2;
    while (radix <= MOST_RADIX && n % radix != 0)
        radix++;
    return radix;
}

Fft fft_describe(size_t length)
{
    size_t rest = length;
    while (rest > 1 && radix_of(rest) <= MOST_RADIX)
        rest /= radix_of(rest);
    Fft fft = {length, rest > 1 ? 1 : length};
    while (rest > 1 && fft.padded < 2 * length - 1)
        fft.padded *= 2;
    return fft;
}

size_t fft_table_bytes(const Fft *fft)
{
    return (fft->padded == fft->length ? fft->length : 2 * fft->padded + fft->length) *
           sizeof(Complex);
}

size_t fft_scratch_bytes(const Fft *fft)
{
    return 2 * fft->padded * sizeof(Complex);
}

/* The transform of `radix` values that lie `step` apart, as their roots do in the table. */
static void butterfly(Complex *out, const Complex *x, const Complex *roots, size_t radix,
                      size_t step)
{
    if (radix == 4) {
        const Complex even[] = {add(x[0], x[2 * step]), subtract(x[0], x[2 * step])};
        const Complex odd[] = {add(x[step], x[3 * step]),
                               quarter_turn(subtract(x[step], x[3 * step]))};
        for (size_t k = 0; k < 2; k++) {
            out[k] = add(even[k], odd[k]);
            out[k + 2] = subtract(even[k], odd[k]);
        }
        return;
    }
    for (size_t k = 0; k < radix; k++) {
        Complex sum = x[0];
        for (size_t r = 1, power = k; r < radix; r++) {
            sum = add(sum, multiply(x[r * step], roots[power * step]));
            power += power + k < radix ? k : k - radix;
        }
        out[k] = sum;
    }
}

/* Gives `x` or `spare`, whichever the result ends in. */
static Complex *run_passes(size_t n, const Complex *roots, Complex *x, Complex *spare)
{
    for (size_t done = 1; done < n;) {
        const size_t radix = radix_of(n / done);
        for (size_t first = 0; first < n / radix; first += done) {
            for (size_t i = 0; i < done; i++) {
                Complex sums[MOST_RADIX];
                butterfly(sums, x + first + i, roots, radix, n / radix);
                for (size_t k = 0; k < radix; k++)
                    spare[radix * first + done * k + i] = multiply(sums[k], roots[first * k]);
            }
        }
        Complex *result = spare;
        spare = x;
        x = result;
        done *= radix;
    }
    return x;
}

void fft_fill_tables(const Fft *fft, Complex *tables, Complex *scratch)
{
    const size_t n = fft->padded;
    for (size_t k = 0; k < n; k++)
        tables[k] = root_of_unity(k, n);
    if (n == fft->length)
        return;

    Complex *chirp = tables + n;
    memset(scratch, 0, n * sizeof *scratch);
    for (size_t k = 0; k < fft->length; k++) {
        chirp[k] = root_of_unity(k * k % (2 * fft->length), 2 * fft->length);
        scratch[k] = scratch[k > 0 ? n - k : 0] =
            multiply(conjugate(chirp[k]), (Complex){1 / (double)n, 0});
    }
    memcpy(chirp + fft->length, run_passes(n, tables, scratch, scratch + n), n * sizeof *scratch);
}

Complex *fft_transform(const Fft *fft, const Complex *tables, Complex *scratch)
{
    const size_t n = fft->padded;
    if (n == fft->length)
        return run_passes(n, tables, scratch, scratch + n);

    const Complex *chirp = tables + n;
    const Complex *filter = chirp + fft->length;
    for (size_t k = 0; k < n; k++)
        scratch[k] = k < fft->length ? multiply(scratch[k], chirp[k]) : (Complex){0};
    const Complex *spectrum = run_passes(n, tables, scratch, scratch + n);
    /* Conjugates before and after make the second transform an inverse one. */
    for (size_t k = 0; k < n; k++)
        scratch[k] = conjugate(multiply(spectrum[k], filter[k]));
    Complex *result = run_passes(n, tables, scratch, scratch + n);
    for (size_t k = 0; k < fft->length; k++)
        result[k] = multiply(conjugate(result[k]), chirp[k]);
    return result;
}
