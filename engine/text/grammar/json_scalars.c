#include "engine/text/grammar/json_scalars.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    /* So that a model cannot go on for ever, nor write an infinity. */
    MOST_DIGITS = 19,
    MOST_EXPONENT_DIGITS = 2,
    MOST_BOUNDED_DIGITS = 15, /* which a double holds exactly */
};

typedef enum {
    STRING_START,
    STRING_BETWEEN,
    STRING_ESCAPE,
    STRING_HEX,          /* `decimals` digits are to come */
    STRING_HEX_AFTER_D,  /* half of a surrogate pair may not follow */
    STRING_CONTINUATION, /* `decimals` bytes are to come */
} StringPhase;

typedef enum {
    NUMBER_START,
    NUMBER_SIGNED,
    NUMBER_WHOLE,
    NUMBER_POINT,
    NUMBER_FRACTION,
    NUMBER_E,
    NUMBER_E_SIGNED,
    NUMBER_EXPONENT,
} NumberPhase;

/* The frame's member is the first of the sorted literals that starts with what has been read. */
static bool literal_step(JsonFrame *frame, unsigned char byte)
{
    const JsonMember *members = frame->shape->members;
    const Span read = {members[frame->value].text.data, frame->count};
    size_t low = frame->value, high = frame->shape->member_count;
    bool is_found = false;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const Span text = members[middle].text;
        int next = 256; /* after any byte */
        if (span_starts_with(text, read))
            next = text.size > read.size ? (unsigned char)text.data[read.size] : -1;
        is_found |= next == byte;
        if (next < byte)
            low = middle + 1;
        else
            high = middle;
    }
    frame->value = low;
    frame->count++;
    return is_found;
}

static void expect_continuation(JsonFrame *frame, unsigned least, unsigned most)
{
    frame->phase = frame->decimals > 0 ? STRING_CONTINUATION : STRING_BETWEEN;
    frame->value = frame->decimals > 0 ? least << 8 | most : 0;
}

static bool begin_character(JsonFrame *frame, unsigned char byte)
{
    if (frame->count >= frame->shape->most_size || byte < ' ' || (byte >= 0x80 && byte < 0xC2) ||
        byte > 0xF4)
        return false;
    frame->count++;
    frame->decimals = (uint8_t)((byte >= 0xC2) + (byte >= 0xE0) + (byte >= 0xF0));
    /* These rule out longer forms, surrogates, and what lies past the last plane. */
    const unsigned least = byte == 0xE0 ? 0xA0 : byte == 0xF0 ? 0x90 : 0x80;
    const unsigned most = byte == 0xED ? 0x9F : byte == 0xF4 ? 0x8F : 0xBF;
    expect_continuation(frame, least, most);
    if (byte == '\\')
        frame->phase = STRING_ESCAPE;
    return true;
}

static bool continue_character(JsonFrame *frame, unsigned char byte)
{
    switch (frame->phase) {
    case STRING_ESCAPE:
        frame->phase = byte == 'u' ? STRING_HEX : STRING_BETWEEN;
        frame->decimals = byte == 'u' ? 4 : 0;
        return byte && strchr("\"\\/bfnrtu", byte);
    case STRING_CONTINUATION:
        if (byte < frame->value >> 8 || byte > (frame->value & 0xFF))
            return false;
        frame->decimals--;
        expect_continuation(frame, 0x80, 0xBF);
        return true;
    default:
        if (!isxdigit(byte) || (frame->phase == STRING_HEX_AFTER_D && byte >= '8'))
            return false;
        if (--frame->decimals == 0)
            frame->phase = STRING_BETWEEN;
        else
            frame->phase =
                frame->decimals == 3 && tolower(byte) == 'd' ? STRING_HEX_AFTER_D : STRING_HEX;
        return true;
    }
}

static JsonStep string_step(JsonFrame *frame, unsigned char byte)
{
    if (frame->phase == STRING_START) {
        frame->phase = STRING_BETWEEN;
        return byte == '"' ? STEP_TAKEN : STEP_REFUSED;
    }
    if (frame->phase != STRING_BETWEEN)
        return continue_character(frame, byte) ? STEP_TAKEN : STEP_REFUSED;
    if (byte == '"')
        return frame->count >= frame->shape->least_size ? STEP_CLOSED : STEP_REFUSED;
    return begin_character(frame, byte) ? STEP_TAKEN : STEP_REFUSED;
}

static bool is_bounded(const JsonShape *shape)
{
    return isfinite(shape->least) || isfinite(shape->most);
}

static double power_of_ten(unsigned exponent)
{
    double power = 1;
    while (exponent-- > 0)
        power *= 10;
    return power;
}

/* Whether the bounds hold some number of the frame's sign whose size is from `low` to `high`. */
static bool meets_bounds(const JsonFrame *frame, double low, double high)
{
    const JsonShape *shape = frame->shape;
    return frame->is_negative ? -high <= shape->most && -low >= shape->least
                              : low <= shape->most && high >= shape->least;
}

/* Whether digits that may still come can bring the number within its bounds. */
static bool can_meet_bounds(const JsonFrame *frame)
{
    if (frame->phase == NUMBER_SIGNED)
        return frame->shape->least < 0;
    const unsigned left = MOST_BOUNDED_DIGITS - frame->count;
    const bool may_grow = frame->phase == NUMBER_WHOLE && frame->value > 0;
    for (unsigned whole = 0; whole <= (may_grow ? left : 0); whole++) {
        const unsigned fraction = frame->shape->is_integer ? 0 : left - whole;
        const double scale = power_of_ten(whole + fraction);
        const double unit = power_of_ten(frame->decimals + fraction);
        const double digits = (double)frame->value * scale;
        if (meets_bounds(frame, digits / unit, (digits + scale - 1) / unit))
            return true;
    }
    return false;
}

static bool add_digit(JsonFrame *frame, unsigned digit, size_t most_digits)
{
    if (frame->phase >= NUMBER_E) {
        frame->count = frame->phase == NUMBER_EXPONENT ? frame->count + 1 : 1;
        frame->phase = NUMBER_EXPONENT;
        return frame->count <= MOST_EXPONENT_DIGITS;
    }
    if (frame->count >= most_digits || (frame->phase == NUMBER_WHOLE && frame->value == 0))
        return false;
    frame->phase = frame->phase >= NUMBER_POINT ? NUMBER_FRACTION : NUMBER_WHOLE;
    frame->decimals += frame->phase == NUMBER_FRACTION;
    frame->value = 10 * frame->value + digit;
    frame->count++;
    return true;
}

static bool number_step(JsonFrame *frame, unsigned char byte)
{
    const bool bounded = is_bounded(frame->shape);
    const size_t most_digits = bounded ? MOST_BOUNDED_DIGITS : MOST_DIGITS;
    const bool is_real = !frame->shape->is_integer;
    const NumberPhase phase = frame->phase;
    if (isdigit(byte)) {
        if (!add_digit(frame, byte - '0', most_digits))
            return false;
    } else if (byte == '-' && phase == NUMBER_START) {
        frame->phase = NUMBER_SIGNED;
        frame->is_negative = true;
    } else if (byte == '.' && is_real && phase == NUMBER_WHOLE && frame->count < most_digits) {
        frame->phase = NUMBER_POINT;
    } else if (tolower(byte) == 'e' && is_real && !bounded &&
               (phase == NUMBER_WHOLE || phase == NUMBER_FRACTION)) {
        frame->phase = NUMBER_E;
    } else if ((byte == '+' || byte == '-') && phase == NUMBER_E) {
        frame->phase = NUMBER_E_SIGNED;
    } else {
        return false;
    }
    return !bounded || can_meet_bounds(frame);
}

static bool number_is_whole(const JsonFrame *frame)
{
    const double size = (double)frame->value / power_of_ten(frame->decimals);
    return frame->phase == NUMBER_EXPONENT ||
           ((frame->phase == NUMBER_WHOLE || frame->phase == NUMBER_FRACTION) &&
            meets_bounds(frame, size, size));
}

JsonStep json_scalar_step(JsonFrame *frame, unsigned char byte)
{
    if (frame->shape->kind == SHAPE_STRING)
        return string_step(frame, byte);
    const bool is_taken =
        frame->shape->kind == SHAPE_NUMBER ? number_step(frame, byte) : literal_step(frame, byte);
    return is_taken ? STEP_TAKEN : STEP_REFUSED;
}

bool json_scalar_is_whole(const JsonFrame *frame)
{
    if (frame->shape->kind == SHAPE_LITERALS)
        return frame->shape->members[frame->value].text.size == frame->count;
    return frame->shape->kind == SHAPE_NUMBER && number_is_whole(frame);
}
