/* The rules that look up a hypothesis's past, against plain scans of it, as beams fork. */
#include <math.h>

#include "engine/base/random.h"
#include "engine/search/rules.h"
#include "tests/support/testing.h"

enum {
    VOCABULARY = 4,
    ROWS = 3,
    PROMPT = 12,
    STEPS = 60,
};

typedef struct {
    Token ids[PROMPT + STEPS];
    size_t count;
} Plain;

static bool completes_ngram(const Plain *row, Token next, const Token *ids, size_t count, size_t n)
{
    for (size_t start = 0; n > 0 && n <= row->count + 1 && start + n <= count; start++) {
        if (ids[start + n - 1] == next &&
            memcmp(ids + start, row->ids + row->count + 1 - n, (n - 1) * sizeof *ids) == 0)
            return true;
    }
    return false;
}

static void check_beam(const Beam *beam, const Plain *plain)
{
    const GenerationOptions *options = beam->spec->options;
    float scores[VOCABULARY] = {-1, -1, -1, -1};
    rules_apply(beam, scores);
    assert_memory_equal(beam->sequence.tokens, plain->ids, plain->count * sizeof(Token));
    for (Token id = 0; id < VOCABULARY; id++) {
        float expected = completes_ngram(plain, id, plain->ids, plain->count, 1) ? -2 : -1;
        if (completes_ngram(plain, id, plain->ids, plain->count, options->no_repeat_ngram_size) ||
            completes_ngram(plain, id, beam->spec->source, beam->spec->source_length,
                            options->encoder_no_repeat_ngram_size))
            expected = -INFINITY;
        assert_true(scores[id] == expected);
    }
}

/* OpenAI's formula, which counts only the output. */
static void check_shift(const Beam *beam, const Plain *plain)
{
    float logits[VOCABULARY] = {0};
    float scratch[VOCABULARY] = {NAN, NAN, NAN, NAN};
    rules_shift_logits(beam, logits, scratch);
    for (Token id = 0; id < VOCABULARY; id++) {
        float count = 0;
        for (size_t i = PROMPT; i < plain->count; i++)
            count += plain->ids[i] == id;
        assert_true(logits[id] == (id == 1) * 3.0F - count * 0.25F + (count > 0) * 1.5F);
    }
}

/* Mostly 0, so that long runs repeat. */
static Token draw_token(Random *random)
{
    return random_below(random, 3) > 0 ? 0 : (Token)random_below(random, VOCABULARY);
}

static void check_search(Random *random)
{
    Plain plain[ROWS] = {{.count = PROMPT}};
    Token source[PROMPT];
    for (size_t i = 0; i < PROMPT; i++) {
        plain[0].ids[i] = draw_token(random);
        source[i] = 2 * draw_token(random); /* some are past the vocabulary */
    }
    static const Constraints none;
    GenerationOptions options = options_default();
    options.repetition_penalty = 2;
    options.frequency_penalty = 0.25;
    options.presence_penalty = -1.5;
    options.logit_bias = (TokenBiases){&(TokenBias){1, 3}, 1};
    options.no_repeat_ngram_size = random_below(random, 16);
    options.encoder_no_repeat_ngram_size = random_below(random, 15);
    const SearchSpec spec = {.options = &options,
                             .constraints = &none,
                             .vocabulary = VOCABULARY,
                             .prompt = plain[0].ids,
                             .prompt_length = PROMPT,
                             .source = source,
                             .source_length = PROMPT,
                             .max_new_tokens = STEPS};
    Error err;
    Arena arena = {0};
    HashedTokens input;
    NgramSet ngrams;
    Beam beams[ROWS];
    assert_ok(hashed_tokens_init(&input, PROMPT, true, &arena, &err) &&
                  ngrams_init(&ngrams, &input, options.encoder_no_repeat_ngram_size, &arena, &err),
              err);
    for (size_t i = 0; i < PROMPT; i++) {
        hashed_tokens_push(&input, source[i]);
        ngrams_add_last(&ngrams);
    }
    for (size_t row = 0; row < ROWS; row++) {
        plain[row] = plain[0];
        assert_ok(beam_init(&beams[row], &spec, true, &arena, &err), err);
        beams[row].source = &ngrams;
    }
    for (size_t step = 0; step < STEPS; step++) {
        const size_t to = random_below(random, 4 * ROWS);
        const size_t from = random_below(random, ROWS);
        if (to < ROWS && to != from) {
            beam_copy(&beams[to], &beams[from]);
            plain[to] = plain[from];
        }
        for (size_t row = 0; row < ROWS; row++) {
            check_beam(&beams[row], &plain[row]);
            check_shift(&beams[row], &plain[row]);
            const Token token = plain[row].ids[plain[row].count++] = draw_token(random);
            beam_extend(&beams[row], &(Candidate){.token = token}, row);
        }
    }
    arena_free(&arena);
}

static void rules_see_what_a_scan_sees(void **state)
{
    (void)state;
    Random random = {1};
    for (int i = 0; i < 300; i++)
        check_search(&random);
}

/* However long the sequence, a rule visits each different n-gram once. */
static void repeats_add_nothing_to_look_through(void **state)
{
    (void)state;
    enum {
        LENGTH = 40000
    };
    static Token tokens[LENGTH];
    static uint64_t hashes[LENGTH + 1];
    HashedTokens sequence = {tokens, hashes, 0, LENGTH};
    Error err;
    Arena arena = {0};
    NgramSet set;
    assert_ok(ngrams_init(&set, &sequence, 2, &arena, &err), err);
    for (size_t i = 0; i < LENGTH; i++) {
        hashed_tokens_push(&sequence, i % 2 ? 9 : (Token)(i % 10));
        ngrams_add_last(&set);
    }
    size_t visits = 0;
    for (size_t end = 0; (end = ngrams_next(&set, &sequence, end));)
        visits++;
    assert_int_equal(visits, 5);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_see_what_a_scan_sees),
        cmocka_unit_test(repeats_add_nothing_to_look_through),
    };
    return cmocka_run_group_tests_name("history", tests, NULL, NULL);
}
