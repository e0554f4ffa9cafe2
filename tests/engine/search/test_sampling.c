#include <math.h>

#include "engine/search/sampling.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

enum {
    SEEDS = 20,
    SAMPLES_PER_SEED = 250,
    MOST_TOKENS = 1000,
};

static void count_first_tokens(Scheduler *scheduler, Model *model, const cJSON *setting,
                               int *counts)
{
    cJSON *body = cJSON_Duplicate(setting, true);
    cJSON *parameters = cJSON_GetObjectItem(body, "parameters");
    cJSON_AddNumberToObject(parameters, "num_return_sequences", SAMPLES_PER_SEED);
    cJSON *seed = cJSON_AddNumberToObject(parameters, "seed", 0);
    for (int i = 0; i < SEEDS; i++) {
        cJSON_SetNumberValue(seed, i);
        Job *job = submit_body(scheduler, model, body, false);
        const GenerationResult *result = awaited(job);
        assert_int_equal(result->sequence_count, SAMPLES_PER_SEED);
        for (size_t n = 0; n < result->sequence_count; n++)
            counts[result->sequences[n].tokens.ids[0]]++;
        job_release(job);
    }
    cJSON_Delete(body);
}

static void tokens_are_drawn_with_the_reference_odds(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    const cJSON *settings = json_get(gpt2.expected, "sampling");
    assert_true(cJSON_GetArraySize(settings) > 0);
    const cJSON *setting;
    cJSON_ArrayForEach (setting, settings) {
        int counts[MOST_TOKENS] = {0};
        count_first_tokens(scheduler, gpt2.model, setting, counts);
        const int *count = counts;
        const cJSON *odds;
        cJSON_ArrayForEach (odds, json_get(setting, "odds")) {
            const double expected = odds->valuedouble * SEEDS * SAMPLES_PER_SEED;
            const double slack = expected > 0 ? 4 * sqrt(expected) + 3 : 0;
            require(fabs(*count - expected) <= slack, "token %td came %d times, not about %g",
                    count - counts, *count, expected);
            count++;
        }
    }
    checkpoint_close(&gpt2);
    scheduler_stop(scheduler);
}

static bool same_tokens(Job *a, Job *b)
{
    const TokenList *first = &awaited(a)->sequences[0].tokens;
    const TokenList *second = &awaited(b)->sequences[0].tokens;
    const bool same = first->count == second->count &&
                      memcmp(first->ids, second->ids, first->count * sizeof(Token)) == 0;
    job_release(a);
    job_release(b);
    return same;
}

#define BODY(parameters)                                                                           \
    "{\"input_ids\": [5, 6], \"parameters\": {\"min_new_tokens\": 40, \"max_new_tokens\": "        \
    "40, " parameters "}}"
#define HOT "\"do_sample\": true, \"temperature\": 5"

static void a_seed_fixes_the_draws(void **state)
{
    (void)state;
    static const struct {
        const char *first;
        const char *second;
        bool same;
    } pairs[] = {
        {BODY(HOT ", \"seed\": 1"), BODY(HOT ", \"seed\": 1"), true},
        {BODY(HOT ", \"seed\": 1"), BODY(HOT ", \"seed\": 2"), false},
        {BODY(HOT), BODY(HOT), false},
        {BODY(HOT ", \"num_beams\": 3"), BODY(HOT ", \"num_beams\": 3"), false},
        {BODY(HOT ", \"top_k\": 1"), BODY("\"do_sample\": false"), true},
        {BODY(HOT ", \"min_p\": 1"), BODY("\"do_sample\": false"), true},
        {BODY("\"logit_bias\": {\"7\": 100}"),
         BODY("\"do_sample\": true, \"num_beams\": 2, \"logit_bias\": {\"7\": 100}"), true},
        {BODY("\"logit_bias\": {\"7\": 100}"), BODY("\"do_sample\": false"), false},
        {BODY(HOT ", \"top_p\": 0"), BODY("\"do_sample\": false"), true},
    };
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        assert_int_equal(same_tokens(submit_json(scheduler, gpt2.model, pairs[i].first, false),
                                     submit_json(scheduler, gpt2.model, pairs[i].second, false)),
                         pairs[i].same);
    checkpoint_close(&gpt2);
    scheduler_stop(scheduler);
}

static void equal_inputs_of_one_request_are_drawn_apart(void **state)
{
    (void)state;
    Scheduler *scheduler = start_scheduler(roomy_options());
    Checkpoint gpt2 = checkpoint_open("gpt2", kernels_available(0));
    cJSON *body = cJSON_Parse(BODY(HOT));
    const GenerationInput inputs[] = {{.text = "a", .text_size = 1}, {.text = "a", .text_size = 1}};
    const GenerationRequest request = {
        .inputs = inputs, .input_count = 2, .parameters = json_get(body, "parameters")};
    Error err;
    Job *job = generation_create(gpt2.model, &request, &err);
    assert_ok(job && scheduler_submit(scheduler, job, NULL, NULL, &err), err);
    const Token *first = awaited(job)->sequences[0].tokens.ids;
    assert_memory_not_equal(first, generation_result(job, 1)->sequences[0].tokens.ids,
                            40 * sizeof(Token));
    job_release(job);
    cJSON_Delete(body);
    checkpoint_close(&gpt2);
    scheduler_stop(scheduler);
}

static int compare_floats(const void *left, const void *right)
{
    const float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* transformers' rule: from the worst up, tokens go while they hold at most 1 - p in all. */
static float lowest_kept(const float *ascending, size_t count, double p, size_t least_kept)
{
    const double best = ascending[count - 1];
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += exp(ascending[i] - best);
    size_t at = 0;
    for (double dropped = 0; at + least_kept < count; at++) {
        dropped += exp(ascending[at] - best) / total;
        if (dropped > 1 - p)
            break;
    }
    return ascending[at];
}

static void check_top_p(const float *scores, size_t count, double p, size_t least_kept)
{
    static float ascending[MOST_TOKENS], warped[MOST_TOKENS];
    static Candidate scratch[MOST_TOKENS];
    memcpy(ascending, scores, count * sizeof *scores);
    qsort(ascending, count, sizeof *ascending, compare_floats);
    /* The normaliser is a float, so a token just at the edge may fall on either side. */
    const float surely_kept = lowest_kept(ascending, count, p - 1e-5, least_kept);
    const float maybe_kept = lowest_kept(ascending, count, p + 1e-5, least_kept);

    memcpy(warped, scores, count * sizeof *scores);
    const GenerationOptions options = {.temperature = 1, .top_p = p};
    sampling_warp(&options, kernels_available(0), warped, count, least_kept, scratch);
    for (size_t i = 0; i < count; i++)
        require(warped[i] == scores[i] ? scores[i] >= maybe_kept || scores[i] == -INFINITY
                                       : scores[i] < surely_kept && warped[i] == -INFINITY,
                "top_p %g of %zu tokens made %g into %g", p, count, scores[i], warped[i]);
}

static void top_p_keeps_what_sorting_would(void **state)
{
    (void)state;
    static const double spreads[] = {0, 1e-5, 1, 8, 40};
    static const double masses[] = {0, 0.1, 0.5, 0.9, 0.999};
    Random random = {1};
    for (size_t round = 0; round < 500; round++) {
        float scores[MOST_TOKENS];
        const size_t count = 1 + random_below(&random, round % 3 ? MOST_TOKENS : 8);
        const double spread = spreads[random_below(&random, COUNT_OF(spreads))];
        const bool has_ties = random_below(&random, 4) == 0;
        for (size_t i = 0; i < count; i++) {
            const double score = spread * (random_unit(&random) - random_unit(&random));
            const bool is_banned = i > 0 && random_below(&random, 10) == 0;
            scores[i] = is_banned ? -INFINITY : (float)(has_ties ? floor(score) : score);
        }
        check_top_p(scores, count, masses[round % COUNT_OF(masses)], 1 + random_below(&random, 3));
    }
}

static void min_p_keeps_a_share_of_the_likeliest(void **state)
{
    (void)state;
    static const float odds[] = {0.05F, 0.5F, 0.11F, 0.25F, 0.09F};
    for (size_t least_kept = 1; least_kept <= 4; least_kept += 3) {
        float scores[COUNT_OF(odds)];
        Candidate scratch[COUNT_OF(odds)];
        for (size_t i = 0; i < COUNT_OF(odds); i++)
            scores[i] = 3 + logf(odds[i]);
        const GenerationOptions options = {.temperature = 1, .top_p = 1, .min_p = 0.2};
        sampling_warp(&options, kernels_available(0), scores, COUNT_OF(odds), least_kept, scratch);
        for (size_t i = 0; i < COUNT_OF(odds); i++)
            assert_int_equal(scores[i] > -INFINITY, odds[i] > (least_kept == 1 ? 0.1F : 0.06F));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tokens_are_drawn_with_the_reference_odds),
        cmocka_unit_test(top_p_keeps_what_sorting_would),
        cmocka_unit_test(min_p_keeps_a_share_of_the_likeliest),
        cmocka_unit_test(a_seed_fixes_the_draws),
        cmocka_unit_test(equal_inputs_of_one_request_are_drawn_apart),
    };
    return cmocka_run_group_tests_name("sampling", tests, NULL, NULL);
}
