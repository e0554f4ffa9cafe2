#include "engine/jobs/encode/entities.h"

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/jobs/encode/encode_job.h"

typedef struct {
    const TextEncoder *encoder;
    const EncodeSettings *settings;
    const Reading *reading;
    const float **scores; /* for each token of the text, those of its labels */
    float *mean;          /* of a word's */
    TextStream *stream;
    Buffer word;
    Entities *out;
    Error *err;
} Finder;

/* Tokens that have one label: a word, or an entity as it grows. */
typedef struct {
    size_t first, end;
    const char *label;
    double score_sum;
    size_t word_count;
} Stretch;

static Span token_text(const Reading *reading, size_t token)
{
    return span_slice(reading->text, reading->ranges[token].start, reading->ranges[token].end);
}

static Span token_piece(const Finder *finder, size_t token)
{
    const Tokenizer *tokenizer = finder->encoder->tokenizer;
    const Token id = finder->reading->ids[token];
    return tokenizer_is_unknown(tokenizer, id) ? token_text(finder->reading, token)
                                               : tokenizer_piece(tokenizer, id);
}

static bool continues_word(const Finder *finder, size_t token)
{
    const Reading *reading = finder->reading;
    if (tokenizer_is_unknown(finder->encoder->tokenizer, reading->ids[token]))
        return false;
    if (tokenizer_marks_continuations(finder->encoder->tokenizer)) {
        const Span piece = token_piece(finder, token), text = token_text(reading, token);
        return utf8_char_count(piece.data, piece.size) != utf8_char_count(text.data, text.size);
    }
    /* The copy of the text ends with a NUL. */
    const char *start = reading->text.data + reading->ranges[token].start;
    return start > reading->text.data && start[-1] != ' ' && start[0] != ' ';
}

static size_t best_label(const float *scores, size_t count)
{
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = scores[i] > scores[best] ? i : best;
    return best;
}

static const float *word_scores(const Finder *finder, size_t first, size_t end)
{
    const size_t width = finder->encoder->width;
    const float *chosen = finder->scores[first];
    if (finder->settings->grouping == GROUP_AVERAGE) {
        for (size_t label = 0; label < width; label++) {
            double sum = 0;
            for (size_t token = first; token < end; token++)
                sum += finder->scores[token][label];
            finder->mean[label] = (float)(sum / (double)(end - first));
        }
        return finder->mean;
    }
    for (size_t token = first + 1; finder->settings->grouping == GROUP_MAX && token < end;
         token++) {
        const float *scores = finder->scores[token];
        if (scores[best_label(scores, width)] > chosen[best_label(chosen, width)])
            chosen = scores;
    }
    return chosen;
}

/* The word that starts at `first`. It is one token, unless the grouping is by words. */
static Stretch take_word(const Finder *finder, size_t first, size_t limit)
{
    const Grouping grouping = finder->settings->grouping;
    const bool by_words = grouping != GROUP_NONE && grouping != GROUP_SIMPLE;
    size_t end = first + 1;
    while (by_words && end < limit && continues_word(finder, end))
        end++;
    const float *scores = word_scores(finder, first, end);
    const size_t label = best_label(scores, finder->encoder->width);
    return (Stretch){first, end, finder->encoder->labels[label], scores[label], 1};
}

static bool begins_entity(const char *label)
{
    return strncmp(label, "B-", 2) == 0;
}

static const char *kind_of(const char *label)
{
    return begins_entity(label) || strncmp(label, "I-", 2) == 0 ? label + 2 : label;
}

static bool is_ignored(const Finder *finder, const char *label)
{
    const char **ignored = finder->settings->ignored_labels;
    while (*ignored && strcmp(*ignored, label) != 0)
        ignored++;
    return *ignored != NULL;
}

static bool spell(Finder *finder, const Stretch *stretch, Span *out)
{
    if (finder->settings->grouping == GROUP_NONE) {
        *out = token_piece(finder, stretch->first);
        return true;
    }
    text_stream_restart(finder->stream, false);
    buffer_resize(&finder->word, 0);
    for (size_t token = stretch->first; token < stretch->end; token++)
        text_stream_add_piece(finder->stream, token_piece(finder, token));
    if (!text_stream_push(finder->stream, NULL, 0, true, &finder->word, finder->err))
        return false;
    out->size = finder->word.size;
    out->data = arena_copy(&finder->out->words, buffer_text(&finder->word), out->size, finder->err);
    return out->data != NULL;
}

/* Its start and end are still in bytes. */
static bool add_entity(Finder *finder, const Stretch *stretch)
{
    const char *dash =
        finder->settings->grouping == GROUP_NONE ? NULL : strchr(stretch->label, '-');
    Entity entity = {.label = dash ? dash + 1 : stretch->label,
                     .score = (float)(stretch->score_sum / (double)stretch->word_count),
                     .start = finder->reading->ranges[stretch->first].start,
                     .end = finder->reading->ranges[stretch->end - 1].end,
                     .index = tokenizer_opening_size(finder->encoder->tokenizer) + stretch->first};
    if (is_ignored(finder, entity.label))
        return true;
    Entities *out = finder->out;
    if (!spell(finder, stretch, &entity.word) ||
        !ARRAY_RESERVE(out->items, out->capacity, out->count + 1, finder->err))
        return false;
    out->items[out->count++] = entity;
    return true;
}

static bool group_tokens(Finder *finder, size_t first, size_t limit)
{
    Stretch entity = take_word(finder, first, limit);
    while (entity.end < limit) {
        const Stretch word = take_word(finder, entity.end, limit);
        if (finder->settings->grouping != GROUP_NONE && !begins_entity(word.label) &&
            strcmp(kind_of(word.label), kind_of(entity.label)) == 0) {
            entity.end = word.end;
            entity.score_sum += word.score_sum;
            entity.word_count++;
        } else if (add_entity(finder, &entity)) {
            entity = word;
        } else {
            return false;
        }
    }
    return add_entity(finder, &entity);
}

/* Takes a window's scores, but for its first `skipped` tokens. Gives the end of its tokens. */
static size_t take_scores(Finder *finder, const Window *window, size_t skipped)
{
    const Tokenizer *tokenizer = finder->encoder->tokenizer;
    const size_t count = window->input.count - tokenizer_frame_size(tokenizer, false);
    const size_t width = finder->encoder->width;
    const float *scores = window->input.out + tokenizer_opening_size(tokenizer) * width;
    for (size_t i = skipped; i < count; i++)
        finder->scores[window->first + i] = scores + i * width;
    return window->first + count;
}

/* Each token has the labels of the window in which it is furthest from an edge, so the pieces of a
 * word or a name that an edge cuts through are not taken for entities. */
static bool group_across_windows(Finder *finder, const Window *windows)
{
    for (size_t i = 0; i < finder->reading->window_count; i++)
        take_scores(finder, &windows[i], i > 0 ? finder->settings->stride / 2 : 0);
    return group_tokens(finder, 0, finder->reading->count);
}

static int compare_starts(const void *left, const void *right)
{
    const Entity *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Of entities that overlap, the longest stays, and of those the likeliest. */
static void drop_overlaps(Entities *entities)
{
    qsort(entities->items, entities->count, sizeof *entities->items, compare_starts);
    Entity *kept = entities->items;
    for (const Entity *next = kept + 1; next < entities->items + entities->count; next++) {
        const size_t length = next->end - next->start, kept_length = kept->end - kept->start;
        if (next->start >= kept->end)
            *++kept = *next;
        else if (length > kept_length || (length == kept_length && next->score > kept->score))
            *kept = *next;
    }
    entities->count = (size_t)(kept - entities->items) + 1;
}

/* transformers' way, for a request that gives its `stride`. */
static bool group_each_window(Finder *finder, const Window *windows)
{
    for (size_t i = 0; i < finder->reading->window_count; i++) {
        if (!group_tokens(finder, windows[i].first, take_scores(finder, &windows[i], 0)))
            return false;
    }
    return true;
}

/* Counts characters up to a byte, from the last one that it was asked about. */
typedef struct {
    const char *text;
    size_t byte, character;
} Cursor;

static size_t characters_before(Cursor *cursor, size_t byte)
{
    if (byte >= cursor->byte)
        cursor->character += utf8_char_count(cursor->text + cursor->byte, byte - cursor->byte);
    else
        cursor->character -= utf8_char_count(cursor->text + byte, cursor->byte - byte);
    cursor->byte = byte;
    return cursor->character;
}

static bool find(Finder *finder, const Window *windows)
{
    const EncodeSettings *settings = finder->settings;
    const bool goes_by_windows = settings->has_stride && settings->grouping != GROUP_NONE &&
                                 finder->reading->window_count > 1;
    if (!(goes_by_windows ? group_each_window : group_across_windows)(finder, windows))
        return false;
    Cursor cursor = {.text = finder->reading->text.data};
    for (size_t i = 0; i < finder->out->count; i++) {
        Entity *entity = &finder->out->items[i];
        entity->start = characters_before(&cursor, entity->start);
        entity->end = characters_before(&cursor, entity->end);
    }
    if (goes_by_windows && finder->out->count > 0)
        drop_overlaps(finder->out);
    return true;
}

bool encode_find_entities(const Job *base, size_t input, Entities *out, Error *err)
{
    const EncodeJob *job = (const EncodeJob *)base;
    const Reading *reading = &job->readings[input];
    if (reading->count == 0)
        return true;
    Finder finder = {.encoder = job->encoder,
                     .settings = &job->settings,
                     .reading = reading,
                     .scores = mem_alloc(reading->count, sizeof *finder.scores, err),
                     .mean = mem_alloc(job->encoder->width, sizeof *finder.mean, err),
                     .stream = text_stream_open(job->encoder->tokenizer, err),
                     .out = out,
                     .err = err};
    const bool ok = finder.scores && finder.mean && finder.stream &&
                    find(&finder, &job->windows[reading->first_window]);
    mem_free(finder.scores);
    mem_free(finder.mean);
    text_stream_close(finder.stream);
    buffer_free(&finder.word);
    return ok;
}

void entities_free(Entities *entities)
{
    mem_free(entities->items);
    arena_free(&entities->words);
}
