/* The tiny checkpoints are too small to be screened, so these tests' kernels screen any size. */
#include <math.h>

#include "engine/ops/transformer/screened_head.h"
#include "engine/search/timestamps.h"
#include "tests/support/generating.h"
#include "tests/support/testing.h"

static Kernels screening_kernels(void)
{
    Kernels kernels = *kernels_available(0);
    kernels.least_screened = kernels.least_screened_bytes = 1;
    return kernels;
}

static Scheduler *start_with(const Kernels *kernels)
{
    SchedulerOptions options = roomy_options();
    options.kernels = kernels;
    return start_scheduler(options);
}

static void every_family_gives_the_reference_sequences(void **state)
{
    (void)state;
    const Kernels kernels = screening_kernels();
    Scheduler *scheduler = start_with(&kernels);
    for (const char *const *name = checkpoint_names; *name; name++) {
        Checkpoint checkpoint = checkpoint_open(*name, &kernels);
        const cJSON *body;
        cJSON_ArrayForEach (body, checkpoint.cases)
            assert_reference_answer(scheduler, checkpoint.model, *name, body);
        checkpoint_close(&checkpoint);
    }
    scheduler_stop(scheduler);
}

/* So that no token seems likely, and only those that a choice relies on are settled. */
static float vast_total(const float *x, size_t n)
{
    (void)x, (void)n;
    return 1e6F;
}

static size_t settled_count;

static void count_settled(float *out, const Screen *screen, const float *x, const int32_t *columns,
                          size_t count)
{
    settled_count += count;
    kernels_available(0)->compute_logits(out, screen, x, columns, count);
}

/* The normaliser is then rough, so log-probabilities are taken from that of the chosen token. */
static void assert_same_choices(const Sequence *got, const Sequence *wanted, const char *name)
{
    assert_int_equal(got->tokens.count, wanted->tokens.count);
    for (size_t step = 0; step < got->tokens.count; step++) {
        const TokenDetail *a = &got->details.items[step];
        const TokenDetail *b = &wanted->details.items[step];
        require(got->tokens.ids[step] == wanted->tokens.ids[step], "%s: step %zu", name, step);
        assert_int_equal(a->top_count, b->top_count);
        for (size_t i = 0; i < a->top_count; i++) {
            const float error = (a->top[i].log_probability - a->log_probability) -
                                (b->top[i].log_probability - b->log_probability);
            require(a->top[i].id == b->top[i].id && fabsf(error) < 1e-4F,
                    "%s: rank %zu at step %zu is off by %g", name, i, step, error);
        }
    }
}

static void choices_far_down_the_ranking_are_exact(void **state)
{
    (void)state;
    static const char *const parameters[] = {
        "'do_sample': false",
        "'no_repeat_ngram_size': 1",
        "'presence_penalty': 2, 'frequency_penalty': 2",
        "'logit_bias': {'7': 3, '90': 4, '201': 3.5}",
        "'bad_words': ['a', 'the', 'of', 'to']",
        "'choices': ['a big house', 'zebra', 'quiz', 'Xylophone', '42']",
        "'regex': '[x-z]{9}[0-9]{9}'",
        "'do_sample': true, 'temperature': 2, 'top_k': 0, 'min_p': 0.1",
        "'force_words': ['zebra', 'quiz', 'Xylophone', '42']",
        "'do_sample': true, 'temperature': 3, 'top_k': 0",
        "'do_sample': true, 'temperature': 3, 'top_k': 40, 'no_repeat_ngram_size': 1",
        "'do_sample': true, 'temperature': 0.2, 'top_k': 20, 'top_p': 0.9",
    };
    Kernels kernels = screening_kernels();
    kernels.rough_log_sum_exp = vast_total;
    kernels.compute_logits = count_settled;
    Scheduler *scheduler = start_with(&kernels);
    Checkpoint exact = checkpoint_open("gpt2", kernels_available(0));
    Checkpoint screened = checkpoint_open("gpt2", &kernels);
    size_t logits = 0;
    for (size_t i = 0; i < 8 * COUNT_OF(parameters); i++) {
        static const char body[] = "{'input_ids': [5, %zu], 'parameters': {'max_new_tokens': 40, "
                                   "'details': true, 'top_logprobs': 3, 'seed': 1, %s}}";
        const char *given = parameters[i % COUNT_OF(parameters)];
        Job *got = run_stream(scheduler, screened.model, body, 10 + i, given);
        Job *wanted = run_stream(scheduler, exact.model, body, 10 + i, given);
        assert_same_choices(awaited(got)->sequences, awaited(wanted)->sequences, given);
        logits += awaited(got)->sequences->tokens.count * 384;
        job_release(got);
        job_release(wanted);
    }
    require(settled_count > 0 && settled_count < logits / 2, "%zu of %zu logits were settled",
            settled_count, logits);
    checkpoint_close(&exact);
    checkpoint_close(&screened);
    scheduler_stop(scheduler);
}

static void int8_stays_near_fp32_behind_a_coarse_screen(void **state)
{
    (void)state;
    static const char body[] = "{'input_ids': [5, %zu], 'parameters': {'max_new_tokens': 1, "
                               "'num_beams': 1, 'do_sample': false, 'details': true}}";
    const Kernels kernels = screening_kernels();
    Scheduler *scheduler = start_with(&kernels);
    static const char *const names[] = {"gpt2", "t5", "bart"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        Checkpoint exact = checkpoint_open(names[n], kernels_available(0));
        Checkpoint coarse =
            checkpoint_open_with(names[n], (ModelOptions){.kernels = &kernels, .int8 = true});
        size_t near = 0;
        for (size_t i = 0; i < 40; i++) {
            Job *got = run_stream(scheduler, coarse.model, body, 10 + i);
            Job *wanted = run_stream(scheduler, exact.model, body, 10 + i);
            const Sequence *a = awaited(got)->sequences;
            const Sequence *b = awaited(wanted)->sequences;
            near += a->tokens.ids[0] == b->tokens.ids[0] &&
                    fabsf(a->details.items[0].log_probability -
                          b->details.items[0].log_probability) < 0.1F;
            job_release(got);
            job_release(wanted);
        }
        require(near >= 35, "%s: %zu of 40", names[n], near);
        checkpoint_close(&exact);
        checkpoint_close(&coarse);
    }
    scheduler_stop(scheduler);
}

static void a_row_has_the_same_bits_in_any_batch(void **state)
{
    (void)state;
    Kernels kernels = screening_kernels();
    kernels.rough_log_sum_exp = vast_total;
    Scheduler *scheduler = start_with(&kernels);
    Checkpoint t5 = checkpoint_open("t5", &kernels);
    Job *together[64];
    const size_t count = size_min(COUNT_OF(together), (size_t)cJSON_GetArraySize(t5.cases));
    for (size_t i = 0; i < count; i++)
        together[i] = submit_body(scheduler, t5.model, cJSON_GetArrayItem(t5.cases, (int)i), false);
    for (size_t i = 0; i < count; i++)
        awaited(together[i]);
    for (size_t i = 0; i < count; i++) {
        Job *alone = submit_body(scheduler, t5.model, cJSON_GetArrayItem(t5.cases, (int)i), false);
        assert_same_result(awaited(alone), awaited(together[i]));
        job_release(alone);
        job_release(together[i]);
    }
    checkpoint_close(&t5);
    scheduler_stop(scheduler);
}

enum {
    DEPTH = 64,
    TOKENS = 4099,
    TIMESTAMPS = 1501,
    ROWS = 40,
};

/* An output layer whose logits have a deviation of 4, so that a few tokens are far the likeliest.
 */
typedef struct {
    Arena arena;
    Screen screen;
    float weights[TOKENS][DEPTH];
    float bias[TOKENS];
    float x[ROWS][DEPTH];
    float logits[ROWS][TOKENS];
} Layer;

static void *layer_alloc(Layer *layer, size_t bytes)
{
    Error err;
    void *memory = arena_alloc_aligned(&layer->arena, bytes, &err);
    assert_ok(memory, err);
    return memory;
}

static int make_layer(void **state)
{
    Layer *layer = *state = calloc(1, sizeof *layer);
    Random random = {1};
    float ones[DEPTH];
    for (size_t k = 0; k < DEPTH; k++) {
        ones[k] = 1;
        for (size_t token = 0; token < TOKENS; token++)
            layer->weights[token][k] = (float)(2 * random_unit(&random) - 1);
        for (size_t row = 0; row < ROWS; row++)
            layer->x[row][k] = (float)(3 * random_unit(&random) - 1.5);
    }
    for (size_t token = 0; token < TOKENS; token++)
        layer->bias[token] = (float)random_unit(&random);
    layer->screen.bias = layer->bias;
    const Packer packer = {.kernels = kernels_available(0), .arena = &layer->arena};
    const MatrixView view = {layer->weights, DTYPE_F32, DEPTH, TOKENS, 1, DEPTH, false};
    Error err;
    return !(weights_pack(&packer, &view, 1, 1, &layer->screen.table, &err) &&
             screen_fill(&layer->screen, &packer, &(Norm){.weight = ones}, &err));
}

static int free_layer(void **state)
{
    arena_free(&((Layer *)*state)->arena);
    free(*state);
    return 0;
}

static void run_layer(Layer *layer, const OpDef *op)
{
    const Tensor x = {DTYPE_F32, shape_matrix(ROWS, DEPTH), layer->x};
    Tensor out = {0};
    OpPlan plan = {.node = &(Node){.op = op, .params = &layer->screen},
                   .kernels = kernels_available(0),
                   .in = (const Tensor *[]){&x},
                   .out = (Tensor *[]){&out}};
    Error err;
    assert_ok(op->configure(&plan, &err), err);
    out.data = layer->logits;
    plan.shared = layer_alloc(layer, plan.shared_bytes + 1);
    OpWork work = {.scratch = layer_alloc(layer, plan.thread_bytes), .err = &err};
    for (work.phase = 0; work.phase < MAX_PHASES; work.phase++) {
        for (work.begin = 0; work.begin < plan.phases[work.phase].items; work.begin = work.end) {
            work.end = size_min(work.begin + 3, plan.phases[work.phase].items);
            op->run(&plan, &work);
        }
    }
}

static double true_logit(const Layer *layer, size_t row, size_t token)
{
    double sum = layer->bias[token];
    for (size_t k = 0; k < DEPTH; k++)
        sum += (double)layer->x[row][k] * layer->weights[token][k];
    return sum;
}

static void a_prompt_is_scored_exactly(void **state)
{
    Layer *layer = *state;
    run_layer(layer, &op_exact_logits);
    for (size_t row = 0; row < ROWS; row++) {
        for (size_t token = 0; token < TOKENS; token++)
            assert_true(fabs(layer->logits[row][token] - true_logit(layer, row, token)) < 2e-5);
    }
}

static Estimates *open_row(Layer *layer, size_t row, const Kernels *kernels)
{
    return estimates_open(layer_alloc(layer, estimates_bytes(&layer->screen)), kernels,
                          (ScreenedRow){&layer->screen, layer->x[row], layer->logits[row]}, 1, 1);
}

static void the_normaliser_needs_few_exact_logits(void **state)
{
    Layer *layer = *state;
    Kernels kernels = *kernels_available(0);
    kernels.compute_logits = count_settled;
    settled_count = 0;
    run_layer(layer, &op_estimate_logits);
    for (size_t row = 0; row < ROWS; row++) {
        const float *logits = estimates_next_try(open_row(layer, row, &kernels));
        double total = 0;
        double true_total = 0;
        for (size_t token = 0; token < TOKENS; token++) {
            total += exp((double)logits[token]);
            true_total += exp(true_logit(layer, row, token));
        }
        require(fabs(log(total / true_total)) < 5e-5, "off by %g", log(total / true_total));
    }
    assert_in_range(settled_count, ROWS, ROWS * TOKENS / 4);
}

/* Each row's timestamps are shifted to within 3e-4 of its best text, which no estimate can judge.
 */
static void timestamps_are_weighed_exactly_against_text(void **state)
{
    Layer *layer = *state;
    Kernels kernels = *kernels_available(0);
    kernels.rough_log_sum_exp = vast_total;
    const size_t first = TOKENS - TIMESTAMPS;
    const SearchSpec spec = {.vocabulary = TOKENS, .timestamps = {.first = (Token)first}};
    run_layer(layer, &op_estimate_logits);
    for (size_t row = 0; row < ROWS; row++) {
        double best_text = -INFINITY;
        double together = 0;
        for (size_t token = 0; token < first - 1; token++)
            best_text = fmax(best_text, true_logit(layer, row, token));
        for (size_t token = first; token < TOKENS; token++)
            together += exp(true_logit(layer, row, token));
        const bool text_wins = row % 2;
        const float shift = (float)(best_text - log(together) + (text_wins ? -3e-4 : 3e-4));

        const Beam beam = {.spec = &spec,
                           .sequence = {.tokens = (Token[]){5}, .length = 1},
                           .estimates = open_row(layer, row, &kernels)};
        bool has_text = !text_wins;
        for (float *scores; (scores = estimates_next_try(beam.estimates));) {
            for (size_t token = first; token < TOKENS; token++)
                scores[token] += shift;
            timestamps_apply(&beam, &kernels, scores);
            has_text = scores[0] > -INFINITY;
        }
        assert_int_equal(has_text, text_wins);
    }
}

/* They are made unlikely, so that the normaliser has no need of them. */
static void merged_timestamps_have_their_exact_sum(void **state)
{
    Layer *layer = *state;
    Kernels kernels = *kernels_available(0);
    kernels.rough_log_sum_exp = vast_total;
    const size_t first = TOKENS - TIMESTAMPS;
    const SearchSpec spec = {.options = &(GenerationOptions){.num_beams = 1},
                             .vocabulary = TOKENS,
                             .timestamps = {.first = (Token)first, .are_merged = true}};
    run_layer(layer, &op_estimate_logits);
    for (size_t row = 0; row < ROWS; row++) {
        const Beam beam = {.spec = &spec,
                           .sequence = {.tokens = (Token[]){5}, .length = 1},
                           .estimates = open_row(layer, row, &kernels)};
        float merged = NAN;
        for (float *scores; (scores = estimates_next_try(beam.estimates));) {
            for (size_t token = first; token < TOKENS; token++)
                scores[token] -= 10;
            timestamps_apply(&beam, &kernels, scores);
            const size_t chosen = kernels.find_above(scores, first, TOKENS, -INFINITY);
            estimates_settle_token(beam.estimates, (Token)chosen);
            merged = scores[chosen] + 10;
        }
        double together = 0;
        for (size_t token = first; token < TOKENS; token++)
            together += exp(true_logit(layer, row, token));
        require(fabs(merged - log(together)) < 5e-5, "off by %g", merged - log(together));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_family_gives_the_reference_sequences),
        cmocka_unit_test(choices_far_down_the_ranking_are_exact),
        cmocka_unit_test(int8_stays_near_fp32_behind_a_coarse_screen),
        cmocka_unit_test(a_row_has_the_same_bits_in_any_batch),
        cmocka_unit_test(a_prompt_is_scored_exactly),
        cmocka_unit_test(the_normaliser_needs_few_exact_logits),
        cmocka_unit_test(timestamps_are_weighed_exactly_against_text),
        cmocka_unit_test(merged_timestamps_have_their_exact_sum),
    };
    return cmocka_run_group_tests(tests, make_layer, free_layer);
}
