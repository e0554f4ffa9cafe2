#include "engine/models/transformer/sample.h"

#include <math.h>
#include <string.h>

#include "engine/base/random.h"

/* Each has more than SAMPLE_TOKENS tokens, and is cut. */
static const char input_text[] =
    "The ferry left at 7:45, though heavy rain had closed two roads near Lisbon. \"Why would you "
    "sell it?\" she asked her brother.\nPrices rose by 3% in March (see the report), and doctors "
    "say that children need more sleep. To save a file, press Enter; we can't undo this! Later the "
    "council voted to build a new school, a library and a bridge over the river.";
static const char output_text[] =
    "Heavy rain closed two roads, and the ferry left Lisbon at 7:45. Die Preise sind um 3% "
    "gestiegen, weil niemand mehr verkaufen wollte. Pourquoi les enfants ne dorment-ils pas ? She "
    "asked her brother to save the report before it was too late, but he had gone to see the new "
    "school, the library and the bridge that the council had voted to build.";

/* Writes over the start of `ids`, unless the tokenizer cannot spell the text. */
static bool write_text(const Tokenizer *tokenizer, const char *text, const EncodeOptions *options,
                       Token *ids, Error *err)
{
    TokenList list = {0};
    size_t uncut;
    Error problem;
    const bool spelled =
        tokenizer_encode(tokenizer, text, strlen(text), options, &list, &uncut, &problem);
    for (size_t i = 0; spelled && i < list.count && i < options->max_tokens; i++)
        ids[i] = list.ids[i];
    token_list_free(&list);
    if (spelled || problem.code != ERR_NO_MEMORY)
        return true;
    *err = problem;
    return false;
}

bool token_sample_make(const Tokenizer *tokenizer, Token decoder_start, TokenSample *out,
                       Error *err)
{
    Random random = {0};
    for (size_t i = 0; i < SAMPLE_TOKENS; i++) {
        out->input[i] = (Token)(random_next(&random) & INT32_MAX);
        out->output[i] = (Token)(random_next(&random) & INT32_MAX);
    }
    if (decoder_start != NO_TOKEN)
        out->output[0] = decoder_start;
    if (!tokenizer)
        return true;

    EncodeOptions options = {.bare = tokenizer_has_languages(tokenizer),
                             .source_lang = NO_TOKEN,
                             .max_tokens = SAMPLE_TOKENS};
    if (!write_text(tokenizer, input_text, &options, out->input, err))
        return false;
    options.target = true;
    options.max_tokens--;
    return write_text(tokenizer, output_text, &options, out->output + 1, err);
}

static float uniform(Random *random)
{
    return (float)(random_next(random) >> 40) * 0x1p-24F;
}

/* A hill around a frequency, where 1 is the highest. */
static float formant(float frequency, float centre)
{
    const float distance = (frequency - centre) / 0.07F;
    return expf(-distance * distance);
}

void sound_sample_make(float *out, size_t frames, size_t bins)
{
    enum {
        SYLLABLE_FRAMES = 20
    };
    const float silence = -0.7F;
    Random random = {0};
    float low = 0, high = 0, pitch = 0;
    for (size_t frame = 0; frame < frames; frame++) {
        if (frame % SYLLABLE_FRAMES == 0) {
            low = 0.08F + 0.2F * uniform(&random);
            high = 0.3F + 0.6F * uniform(&random);
            pitch = 1.2F + uniform(&random);
        }
        const float swell = sinf((float)M_PI * (float)(frame % SYLLABLE_FRAMES) / SYLLABLE_FRAMES);
        for (size_t bin = 0; bin < bins; bin++) {
            const float frequency = (float)bin / (float)bins;
            const float harmonics = 0.15F * (1 - frequency) * cosf(pitch * (float)bin);
            const float voice = 0.8F - 0.6F * frequency + harmonics +
                                0.6F * formant(frequency, low) + 0.5F * formant(frequency, high);
            const float level = silence + 0.2F + swell * voice + 0.2F * uniform(&random);
            out[frame * bins + bin] = 4 * frame < 3 * frames ? level : silence;
        }
    }
}
