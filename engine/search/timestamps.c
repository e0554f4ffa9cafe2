#include "engine/search/timestamps.h"

#include <math.h>

#include "engine/search/rules.h"

#define NEGLIGIBLE 20.0F /* a score this far below the best adds nothing to a sum */

static void keep_in_order(const Beam *beam, float *scores)
{
    const Timestamps *rules = &beam->spec->timestamps;
    const size_t first = (size_t)rules->first, vocabulary = beam->spec->vocabulary;
    const Token *output = beam_output(beam);
    const size_t steps = beam_steps(beam);
    scores[first - 1] = -INFINITY;
    if (steps == 0) {
        rules_ban_range(scores, 0, first);
        rules_ban_range(scores, first + rules->latest_opening + 1, vocabulary);
        return;
    }
    size_t end = steps; /* of the last timestamp */
    while (end > 0 && output[end - 1] < rules->first)
        end--;
    if (end == 0)
        return;
    const size_t last = (size_t)output[end - 1];
    if (end < steps) {
        rules_ban_range(scores, first, last + 1);
    } else if (steps == 1 || output[steps - 2] >= rules->first) {
        rules_ban_range(scores, first, vocabulary);
    } else {
        rules_ban_range(scores, 0, (size_t)rules->end_of_text);
        rules_ban_range(scores, first, last);
    }
}

static float greatest(const float *scores, size_t count)
{
    float best = -INFINITY;
#pragma omp simd reduction(max : best)
    for (size_t i = 0; i < count; i++)
        best = scores[i] > best ? scores[i] : best;
    return best;
}

static float log_sum(const float *scores, size_t count, float best)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++) {
        if (scores[i] > best - NEGLIGIBLE)
            sum += expf(scores[i] - best);
    }
    return best + logf(sum);
}

void timestamps_apply(const Beam *beam, const Kernels *kernels, float *scores)
{
    const size_t first = (size_t)beam->spec->timestamps.first, end = beam->spec->vocabulary;
    if (first == 0)
        return;
    keep_in_order(beam, scores);
    const float best = greatest(scores + first, end - first);
    if (best == -INFINITY)
        return;

    /* Many timestamps share the probability that a segment ends, so they compete as one. */
    const float together = log_sum(scores + first, end - first, best);
    const size_t likeliest = kernels->find_above(scores, first, end, nextafterf(best, -INFINITY));
    const bool merges = beam->spec->timestamps.are_merged && likeliest < end;
    const float doubt = 2 * estimates_margin(beam->estimates);
    const size_t rival =
        kernels->find_above(scores, 0, first, nextafterf(together - doubt, -INFINITY));
    const bool text_wins =
        kernels->find_above(scores, rival, first, nextafterf(together + doubt, -INFINITY)) < first;
    const bool is_close = rival < first && !text_wins;
    if (is_close)
        estimates_settle_from(beam->estimates, scores, together - doubt, 1);
    /* Once their likeliest is settled, a choice may rely on the sum that it stands for. */
    if (is_close || (merges && estimates_has_settled(beam->estimates, (Token)likeliest)))
        estimates_settle_range(beam->estimates, scores, first, end, best - NEGLIGIBLE / 2);

    if (kernels->find_above(scores, rival, first, nextafterf(together, -INFINITY)) == first)
        rules_ban_range(scores, 0, first);
    if (merges) {
        rules_ban_range(scores, first, end);
        /* A beam's scores are log-probabilities, which rounding must not take above zero. */
        scores[likeliest] = beam->spec->options->num_beams > 1 ? fminf(together, 0) : together;
    }
}
