/* The Tokenizer of com.microsoft, which scikit-learn's vectorisers are exported with. */
#include "engine/base/utf8.h"
#include "engine/ops/ml/rows.h"
#include "engine/ops/text/pattern.h"
#include "engine/ops/text/texts.h"

enum {
    MOST_SEPARATORS = 256,
    TOKEN_COST = 512,
};

/* With no pattern and no separators, each character is a token. */
typedef struct {
    const pcre2_code *pattern; /* of a token */
    const pcre2_code **separators;
    size_t separator_count;
    size_t least_characters;
    bool has_marks;
    Bytes padding;
} Splitter;

/* One text's tokens, as they are found. */
typedef struct {
    const Splitter *splitter;
    Bytes *out; /* NULL to count them only */
    size_t count;
    Error *err;
    Matcher matcher;
} Tokens;

static bool prepare(Node *node, const Tensor *const *constants, const Packer *packer, Error *err)
{
    (void)constants;
    size_t count, has_pattern;
    const Bytes *separators = node_list(node, "separators", DTYPE_BYTES, &count);
    const Bytes *pattern = node_list(node, "tokenexp", DTYPE_BYTES, &has_pattern);
    const Bytes *padding = node_require_list(node, "pad_value", DTYPE_BYTES, 1, err);
    Splitter *splitter = node_add_params(node, packer, sizeof *splitter, err);
    if (!padding || !splitter)
        return false;
    const int64_t least = node_int(node, "mincharnum", 1);
    if (least < 1 || count + has_pattern == 0 || count > MOST_SEPARATORS)
        return error_set(err, ERR_BAD_MODEL,
                         "it needs a positive mincharnum, and a tokenexp or up to %d separators",
                         MOST_SEPARATORS);
    splitter->least_characters = (size_t)least;
    splitter->has_marks = node_int(node, "mark", 0) != 0;
    splitter->padding = *padding;
    if (count == 0 ? pattern->size == 1 && *pattern->data == '.' : count == 1 && !separators->size)
        return true;
    if (count == 0)
        return (splitter->pattern = text_pattern_compile(*pattern, packer->arena, err)) != NULL;

    splitter->separator_count = count;
    splitter->separators = arena_alloc(packer->arena, count, sizeof *splitter->separators, err);
    for (size_t i = 0; splitter->separators && i < count; i++) {
        splitter->separators[i] = text_pattern_compile(separators[i], packer->arena, err);
        if (!splitter->separators[i])
            return false;
    }
    return splitter->separators != NULL;
}

static void add_token(Tokens *tokens, Bytes token)
{
    if (tokens->out)
        tokens->out[tokens->count] = token;
    tokens->count++;
}

static bool is_long_enough(const Tokens *tokens, Bytes token)
{
    const size_t least = tokens->splitter->least_characters;
    return token.size >= least && (least == 1 || utf8_char_count(token.data, token.size) >= least);
}

static size_t after_character(Bytes text, size_t at)
{
    while (++at < text.size && ((uint8_t)text.data[at] & 0xC0) == 0x80)
        continue;
    return at;
}

static bool add_matches(Tokens *tokens, Bytes text)
{
    for (size_t at = 0; at < text.size;) {
        Bytes found;
        if (!matcher_find(&tokens->matcher, tokens->splitter->pattern, text, at, 0, &found,
                          tokens->err))
            return false;
        if (!found.data)
            break;
        const size_t start = (size_t)(found.data - text.data);
        const bool is_token = is_long_enough(tokens, found);
        if (is_token)
            add_token(tokens, found);
        at = is_token ? start + found.size : after_character(text, start);
    }
    return true;
}

/* Each separator cuts the pieces that the one before it left. */
static bool add_pieces(Tokens *tokens, Bytes text, size_t separator)
{
    const Splitter *splitter = tokens->splitter;
    if (!is_long_enough(tokens, text))
        return true;
    if (separator == splitter->separator_count) {
        add_token(tokens, text);
        return true;
    }
    for (size_t at = 0; at < text.size;) {
        Bytes found;
        if (!matcher_find(&tokens->matcher, splitter->separators[separator], text, at, 0, &found,
                          tokens->err))
            return false;
        const size_t end = found.data ? (size_t)(found.data - text.data) : text.size;
        if (!add_pieces(tokens, (Bytes){text.data + at, end - at}, separator + 1))
            return false;
        at = found.size > 0 ? end + found.size : after_character(text, end);
    }
    return true;
}

static bool find_tokens(Tokens *tokens, Bytes text, Bytes *out)
{
    const Splitter *splitter = tokens->splitter;
    tokens->out = out;
    tokens->count = 0;
    if (splitter->pattern)
        return add_matches(tokens, text);
    if (splitter->separators)
        return add_pieces(tokens, text, 0);
    for (size_t at = 0, end; at < text.size; at = end) {
        end = after_character(text, at);
        add_token(tokens, (Bytes){text.data + at, end - at});
    }
    return true;
}

static void start_tokens(Tokens *tokens, const OpPlan *plan, Error *err)
{
    tokens->splitter = plan->node->params;
    tokens->err = err;
    matcher_init(&tokens->matcher);
}

/* Every text is padded to the longest, so a row depends on the others unless nothing reads that. */
static bool configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_texts(x, err) || !op_require_rank(x, "the input", 1, 2, err))
        return false;
    Tokens tokens;
    start_tokens(&tokens, plan, err);
    const size_t count = shape_count(&x->shape);
    size_t most = 0;
    for (size_t i = 0; i < count; i++) {
        if (!find_tokens(&tokens, ((const Bytes *)x->data)[i], NULL))
            return false;
        most = size_max(most, tokens.count);
    }
    const bool keeps_rows_apart = node_int(plan->node, TEXTS_STAY_APART, 0) && count == dim(x, 0);
    plan->crossed_axes = keeps_rows_apart ? 0 : ~0U;
    plan->phases[0] = (OpPhase){most > 0 ? count : 0, most * TOKEN_COST};
    most += most > 0 && tokens.splitter->has_marks ? 2 : 0;
    return op_describe_lists(plan->out[0], &x->shape, most, err);
}

static void run(const OpPlan *plan, const OpWork *work)
{
    Tokens tokens;
    start_tokens(&tokens, plan, work->err);
    const Splitter *splitter = tokens.splitter;
    const size_t most = dim(plan->out[0], -1);
    for (size_t i = work->begin; i < work->end; i++) {
        Bytes *row = (Bytes *)plan->out[0]->data + i * most;
        if (!find_tokens(&tokens, ((const Bytes *)plan->in[0]->data)[i], row + splitter->has_marks))
            return;
        size_t count = tokens.count;
        if (splitter->has_marks) {
            row[0] = (Bytes){"\x02", 1};
            row[count + 1] = (Bytes){"\x03", 1};
            count += 2;
        }
        while (count < most)
            row[count++] = splitter->padding;
    }
}

const OpDef words_ops[] = {
    {"com.microsoft.Tokenizer", 1, 1, 1, .prepare = prepare, .configure = configure, .run = run},
    {0},
};
