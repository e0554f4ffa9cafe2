#include "engine/models/transformer/positions.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* [positions, width]: a half of sines, then a half of cosines. `width` is even. */
static void fill_sinusoid(float *table, size_t positions, size_t width)
{
    const size_t half = width / 2;
    for (size_t i = 0; i < half; i++) {
        const double period = pow(10000, (double)i / (double)half);
        for (size_t position = 0; position < positions; position++) {
            table[position * width + i] = (float)sin((double)position / period);
            table[position * width + half + i] = (float)cos((double)position / period);
        }
    }
}

/* The same with M2M100's frequencies, and zeros in the row of the padding id. */
static void fill_sinusoid_after_pad(float *table, size_t positions, size_t width, size_t pad)
{
    const size_t half = width / 2;
    const float decay = (float)(log(10000) / (double)(half - 1));
    for (size_t i = 0; i < half; i++) {
        const float frequency = expf((float)i * -decay);
        for (size_t position = 0; position < positions; position++) {
            float *row = table + position * width;
            sincosf((float)position * frequency, &row[i], &row[half + i]);
        }
    }
    memset(table + pad * width, 0, width * sizeof *table);
}

/* T5's bucket for a key that lies `distance` after its query. */
static size_t bucket_of(const Architecture *architecture, ptrdiff_t distance, bool both_ways)
{
    const size_t buckets = both_ways ? architecture->buckets / 2 : architecture->buckets;
    const size_t first = both_ways && distance > 0 ? buckets : 0;
    const size_t span = both_ways || distance < 0 ? (size_t)labs(distance) : 0;

    /* Half the buckets hold one distance each, and the rest widen logarithmically. */
    const size_t exact = buckets / 2;
    if (span < exact)
        return first + span;
    const float range = (float)log((double)architecture->max_distance / (double)exact);
    const float wide = logf((float)span / (float)exact) / range * (float)(buckets - exact);
    return first + size_min(exact + (size_t)wide, buckets - 1);
}

/* The share of a frequency that is not stretched. */
static float kept_share(const Rotary *rotary, float frequency)
{
    if (rotary->context == 0)
        return 0;
    const double turns = rotary->context * frequency / (2 * M_PI);
    const double share = (turns - rotary->low_turns) / (rotary->high_turns - rotary->low_turns);
    return (float)fmin(fmax(share, 0), 1);
}

static RotaryParams load_rotary(WeightReader *reader, const StackSize *size, const Rotary *rotary)
{
    const size_t width = size->head_size;
    float *frequencies = reader_alloc(reader, width / 2, sizeof *frequencies);
    for (size_t i = 0; frequencies && i < width / 2; i++) {
        const float frequency = 1 / powf((float)rotary->base, (float)(2 * i) / (float)width);
        const float kept = kept_share(rotary, frequency);
        frequencies[i] = (1 - kept) * frequency / (float)rotary->factor + kept * frequency;
    }
    return (RotaryParams){frequencies, width, size->heads + size->kv_heads};
}

/* Spreads the stored value of each bucket over the distances that fall in it. */
static RelativeBias load_relative_bias(WeightReader *reader, const Transformer *model,
                                       const Stack *stack, const char *module)
{
    const size_t heads = stack->size.heads;
    const size_t reach = model->max_positions;
    const Packed buckets = reader_exact_table(reader, module, model->architecture.buckets, heads);
    float *values = reader_alloc(reader, heads, sizeof *values);
    float *table = reader_alloc(reader, heads * (2 * reach + 1), sizeof *table);
    for (size_t at = 0; at <= 2 * reach && table; at++) {
        const ptrdiff_t distance = (ptrdiff_t)at - (ptrdiff_t)reach;
        packed_read_column(&buckets, bucket_of(&model->architecture, distance, !stack->is_decoder),
                           values);
        for (size_t head = 0; head < heads; head++)
            table[head * (2 * reach + 1) + at] = values[head];
    }
    return (RelativeBias){table, reach, 2 * reach + 1};
}

static RelativeBias make_window(WeightReader *reader, const Stack *stack)
{
    const size_t reach = stack->max_positions;
    const size_t near = reader->architecture->local.reach;
    float *table = reader_alloc(reader, 2 * reach + 1, sizeof *table);
    for (size_t distance = near + 1; distance <= reach && table; distance++)
        table[reach - distance] = table[reach + distance] = -INFINITY;
    return (RelativeBias){.table = table, .reach = reach};
}

static bool is_learned(PositionKind kind)
{
    return kind == POSITIONS_LEARNED || kind == POSITIONS_LEARNED_AFTER_PAD;
}

static Packed load_position_table(WeightReader *reader, const Transformer *model,
                                  const Stack *stack)
{
    const char *module = stack->layout->positions;
    const PositionKind kind = model->family->positions;
    const Architecture *architecture = &model->architecture;
    const size_t hidden = architecture->hidden;
    const size_t rows = stack->max_positions + (size_t)transformer_first_position(model);
    if (is_learned(kind) || (kind == POSITIONS_SINUSOID && reader_find(reader, module, ".weight")))
        return reader_exact_table(reader, module, rows, hidden);

    Packed table = packed_describe(DTYPE_F32, hidden, rows, 1);
    table.data = reader_alloc(reader, rows * hidden, sizeof(float));
    if (table.data && kind == POSITIONS_SINUSOID)
        fill_sinusoid(table.data, rows, hidden);
    else if (table.data)
        fill_sinusoid_after_pad(table.data, rows, hidden, architecture->pad_token);
    return table;
}

static bool check_positions(const Transformer *model, const Stack *stack, Error *err)
{
    const Architecture *architecture = &model->architecture;
    const PositionKind kind = model->family->positions;
    if (kind == POSITIONS_RELATIVE_BIAS &&
        (architecture->buckets < 4 || architecture->max_distance <= architecture->buckets / 2))
        return error_set(err, ERR_BAD_MODEL, "%zu buckets do not suit a maximum distance of %zu",
                         architecture->buckets, architecture->max_distance);
    const size_t halved = kind == POSITIONS_ROTARY ? stack->size.head_size : architecture->hidden;
    if (kind != POSITIONS_RELATIVE_BIAS && !is_learned(kind) && (halved % 2 || halved < 4))
        return error_set(err, ERR_UNSUPPORTED, "positions need an even width, not %zu", halved);
    return true;
}

void positions_load(WeightReader *reader, const Transformer *model, Stack *stack)
{
    const StackLayout *layout = stack->layout;
    const Architecture *architecture = &model->architecture;
    reader->failed = reader->failed || !check_positions(model, stack, reader->err);
    if (layout->relative_bias)
        stack->relative_bias = load_relative_bias(reader, model, stack, layout->relative_bias);
    if (model->family->positions == POSITIONS_ROTARY)
        stack->rotary = load_rotary(reader, &stack->size, &architecture->rotary);
    else if (layout->positions)
        stack->positions =
            (EmbeddingParams){.table = load_position_table(reader, model, stack), .scale = 1};
    if (architecture->local.reach > 0) {
        stack->local_rotary = load_rotary(reader, &stack->size, &architecture->local.rotary);
        stack->window = make_window(reader, stack);
    }
}

void transformer_number_tokens(const Transformer *model, const Token *tokens, size_t count,
                               Token *positions)
{
    const bool skips_padding = family_skips_padding(model->family);
    const Token pad = (Token)model->architecture.pad_token;
    Token next = transformer_first_position(model);
    for (size_t i = 0; i < count; i++)
        positions[i] = skips_padding && tokens[i] == pad ? pad : next++;
}
