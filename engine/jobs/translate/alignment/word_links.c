/* The evidence is the attention, words that were copied and, where those say nothing, position.
 * Attention to a prefix or a special token counts for no word. */
#include "engine/jobs/translate/alignment/word_links.h"

#include <utf8proc.h>

#define POSITION_WEIGHT 0.01F /* beside a word's attention, which is at most 1 in all */
#define COPY_FACTOR 3.0F
#define SOLE_COPY_WEIGHT 0.1F
#define LEAST_DRAW 0.05F /* so that a word that nothing translates gains little */

enum {
    LEAST_TELLING_SIZE = 4 /* shorter words are often alike by chance */
};

bool word_is_copy(const Word *a, const Word *b)
{
    if (a->text.size != b->text.size)
        return false;
    for (size_t at = 0; at < a->text.size; at = char_end(a->text, at)) {
        if (char_end(a->text, at) != char_end(b->text, at) ||
            utf8proc_tolower(char_at(a->text, at)) != utf8proc_tolower(char_at(b->text, at)))
            return false;
    }
    return true;
}

/* A target word's weights. They lie where its sums will, but for the first of those. */
static float *row_of(const WordLinks *links, size_t target)
{
    return links->sums + target * (links->source.word_count + 1) + 1;
}

static void add_token(float *row, const float *weights, const WordRange *sources, size_t count,
                      float part)
{
    for (size_t token = 0; token < count; token++) {
        const WordRange range = sources[token];
        const float weight = weights[token] > 0 && weights[token] <= 2 ? weights[token] : 0;
        for (size_t word = range.first; word < range.end; word++)
            row[word] += part * weight / (float)(range.end - range.first);
    }
}

/* A word has the mean of its tokens' attention, from the steps that read them back. */
static bool add_attention(WordLinks *links, const SentencePair *pair, Arena *arena, Error *err)
{
    const CrossAttention *attention = &pair->attention;
    if (!attention->weights || !pair->tokenizer ||
        attention->source_tokens != pair->source.token_count)
        return true;
    const WordRange *sources =
        words_of_tokens(&links->source, &pair->source, pair->tokenizer, arena, err);
    const WordRange *targets =
        words_of_tokens(&links->target, &pair->target, pair->tokenizer, arena, err);
    size_t *token_counts = arena_alloc(arena, links->target.word_count, sizeof(size_t), err);
    if (!sources || !targets || !token_counts)
        return false;
    size_t read = 0;
    for (; read < pair->target.token_count && read + 1 < attention->output_tokens; read++) {
        for (size_t word = targets[read].first; word < targets[read].end; word++)
            token_counts[word]++;
    }
    for (size_t token = 0; token < read; token++) {
        const float *weights = attention->weights + (token + 1) * attention->source_tokens;
        for (size_t word = targets[token].first; word < targets[token].end; word++)
            add_token(row_of(links, word), weights, sources, attention->source_tokens,
                      1 / (float)token_counts[word]);
    }
    return true;
}

static float nearness(const WordLinks *links, size_t target, size_t source)
{
    const float scale = (float)links->source.word_count / (float)links->target.word_count;
    const float distance = ((float)target + 0.5F) * scale - ((float)source + 0.5F);
    return 1 / (1 + distance * distance);
}

/* A long word, a name or a number. */
static bool is_telling(const Word *word)
{
    return !word->is_sign &&
           (word->text.size >= LEAST_TELLING_SIZE || !utf8proc_islower(char_at(word->text, 0)));
}

static void add_position_and_copies(WordLinks *links, size_t target)
{
    const Word *word = &links->target.words[target];
    float *row = row_of(links, target);
    size_t copy_count = 0, copy = 0;
    for (size_t source = 0; source < links->source.word_count; source++) {
        const Word *original = &links->source.words[source];
        row[source] += POSITION_WEIGHT * nearness(links, target, source);
        if (word->anchor || original->anchor) {
            row[source] = word->anchor == original->anchor ? 1 : word->anchor ? 0 : row[source];
        } else if (word_is_copy(word, original)) {
            row[source] *= COPY_FACTOR;
            copy_count++;
            copy = source;
        }
    }
    if (copy_count == 1 && is_telling(word))
        row[copy] += SOLE_COPY_WEIGHT;
}

static void normalise(float *row, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += row[i];
    for (size_t i = 0; i < count && sum > 0; i++)
        row[i] /= sum;
}

/* Squares favour a peak over the many small weights of heads that look everywhere. */
static void sharpen(float *row, size_t count)
{
    for (size_t i = 0; i < count; i++)
        row[i] *= row[i];
    normalise(row, count);
}

/* A word that draws attention from everywhere says little about any one place. */
static void share_out(WordLinks *links, size_t source)
{
    float sum = LEAST_DRAW;
    for (size_t target = 0; target < links->target.word_count; target++)
        sum += row_of(links, target)[source];
    for (size_t target = 0; target < links->target.word_count; target++)
        row_of(links, target)[source] /= sum;
}

bool word_links_weigh(WordLinks *links, const SentencePair *pair, Arena *arena, Error *err)
{
    const size_t sources = links->source.word_count;
    links->sums = arena_alloc(arena, links->target.word_count * (sources + 1), sizeof(float), err);
    if (!links->sums || !add_attention(links, pair, arena, err))
        return false;
    for (size_t target = 0; target < links->target.word_count; target++) {
        add_position_and_copies(links, target);
        sharpen(row_of(links, target), sources);
    }
    for (size_t source = 0; source < sources; source++)
        share_out(links, source);
    for (size_t target = 0; target < links->target.word_count; target++) {
        float *row = row_of(links, target);
        normalise(row, sources);
        for (size_t source = 1; source < sources; source++)
            row[source] += row[source - 1];
    }
    return true;
}
