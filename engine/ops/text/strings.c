/* The standard's operators on strings. */
#include <string.h>
#include <utf8proc.h>

#include "engine/base/utf8.h"
#include "engine/ops/ml/lookup.h"
#include "engine/ops/text/pattern.h"
#include "engine/ops/text/texts.h"

bool op_require_texts(const Tensor *x, Error *err)
{
    if (!op_require_dtype(x, "the input", DTYPE_BYTES, err))
        return false;
    const Bytes *texts = x->data;
    for (size_t i = 0, count = shape_count(&x->shape); i < count; i++) {
        if (utf8_valid_prefix(texts[i].data, texts[i].size) < texts[i].size)
            return error_set(err, ERR_INVALID, "string %zu is not UTF-8", i + 1);
    }
    return true;
}

bool op_describe_lists(Tensor *out, const Shape *shape, size_t length, Error *err)
{
    Shape lists = *shape;
    if (!op_require_room(lists.rank + 1U, err))
        return false;
    lists.dims[lists.rank++] = (int64_t)length;
    return op_describe(out, DTYPE_BYTES, &lists, err);
}

/* One more axis makes room for `bytes` after the elements, until open_texts takes it away. */
static bool describe_with_room(OpPlan *plan, const Shape *shape, size_t bytes, Error *err)
{
    if (!op_describe(plan->out[0], DTYPE_BYTES, shape, err))
        return false;
    const size_t count = size_max(shape_count(shape), 1);
    plan->phases[0] = (OpPhase){1, bytes};
    return op_describe_lists(plan->out[0], shape, 1 + divide_up(bytes, count * sizeof(Bytes)), err);
}

static char *open_texts(Tensor *out)
{
    out->shape.rank--;
    return (char *)((Bytes *)out->data + shape_count(&out->shape));
}

typedef enum {
    CASE_KEPT,
    CASE_LOWER,
    CASE_UPPER,
} CaseChange;

typedef struct {
    CaseChange change;
    bool changes_only_ascii;
    bool has_stop_words;
    bool drops_stop_words; /* and does not just empty them */
    CaseChange comparing;  /* what is done to a text to look for it among the stop words */
    Lookup stop_words;
} Normalizer;

/* A character grows by at most a half. */
static size_t changed_bound(size_t size)
{
    return size + size / 2;
}

static Bytes change_case(const Normalizer *normalizer, CaseChange change, Bytes text, char *out)
{
    if (change == CASE_KEPT)
        return text;
    size_t size = 0;
    for (size_t at = 0; at < text.size;) {
        const uint8_t byte = (uint8_t)text.data[at];
        if (byte < 0x80 || normalizer->changes_only_ascii) {
            const uint8_t first = change == CASE_LOWER ? 'A' : 'a';
            out[size++] = (char)(byte >= first && byte < first + 26 ? byte ^ ('a' - 'A') : byte);
            at++;
            continue;
        }
        int32_t code;
        at += utf8proc_iterate((const uint8_t *)text.data + at, (ssize_t)(text.size - at), &code);
        if (change == CASE_LOWER)
            code = utf8proc_tolower(code);
        else if (code != 0xDF) /* the capital of the sharp s is not in Unicode's mapping */
            code = utf8proc_toupper(code);
        size += utf8proc_encode_char(code, (uint8_t *)out + size);
    }
    return (Bytes){out, size};
}

static bool read_stop_words(const Tensor *given, Normalizer *normalizer, Arena *arena, Error *err)
{
    if (!op_require_texts(given, err))
        return error_prefix(err, "stopwords");
    Bytes *words = arena_copy(arena, given->data, tensor_bytes(given), err);
    char *text = arena_alloc(arena, changed_bound(total_text_size(given)), 1, err);
    if (!words || !text)
        return false;
    for (size_t i = 0; i < list_length(given); i++) {
        words[i] = change_case(normalizer, normalizer->comparing, words[i], text);
        text += words[i].size;
    }
    return lookup_build(&(Tensor){DTYPE_BYTES, given->shape, words}, arena, &normalizer->stop_words,
                        err);
}

static bool normalizer_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                               Error *err)
{
    (void)constants;
    static const char *const changes[] = {"NONE", "LOWER", "UPPER", NULL};
    int change;
    Normalizer *normalizer = node_add_params(node, packer, sizeof *normalizer, err);
    if (!normalizer || !node_choice(node, "case_change_action", changes, &change, err))
        return false;
    const char *locale = node_text(node, "locale", "");
    const Tensor *stop_words = NODE_LIST(node, "stopwords");
    *normalizer =
        (Normalizer){.change = (CaseChange)change,
                     .changes_only_ascii = strcmp(locale, "C") == 0 || strcmp(locale, "POSIX") == 0,
                     .has_stop_words = stop_words != NULL,
                     .drops_stop_words = stop_words && !node_int(node, TEXTS_STAY_APART, 0),
                     .comparing = node_int(node, "is_case_sensitive", 0) ? CASE_KEPT : CASE_LOWER};
    return !stop_words || read_stop_words(stop_words, normalizer, packer->arena, err);
}

static bool normalizer_configure(OpPlan *plan, Error *err)
{
    const Normalizer *normalizer = plan->node->params;
    const Tensor *x = plan->in[0];
    if (!op_require_texts(x, err) || !op_require_rank(x, "the input", 1, 2, err))
        return false;
    if (normalizer->drops_stop_words && count_lines(x) != 1)
        return error_set(err, ERR_INVALID, "with stop words, the input must be one row of words");
    plan->crossed_axes = normalizer->drops_stop_words ? ~0U : 0;
    return describe_with_room(plan, &x->shape, changed_bound(total_text_size(x)), err);
}

static bool is_stop_word(const Normalizer *normalizer, Bytes text, char *spare)
{
    Bytes word = change_case(normalizer, normalizer->comparing, text, spare);
    return lookup_find(&normalizer->stop_words, &(Tensor){DTYPE_BYTES, .data = &word}, 0) >= 0;
}

static void normalizer_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    const Normalizer *normalizer = plan->node->params;
    const Bytes *texts = plan->in[0]->data;
    const size_t count = shape_count(&plan->in[0]->shape);
    Tensor *out = plan->out[0];
    Bytes *kept = out->data;
    char *spare = open_texts(out);
    for (size_t i = 0; i < count; i++) {
        const bool goes = normalizer->has_stop_words && is_stop_word(normalizer, texts[i], spare);
        if (goes && normalizer->drops_stop_words)
            continue;
        *kept =
            goes ? (Bytes){"", 0} : change_case(normalizer, normalizer->change, texts[i], spare);
        spare += kept++->size;
    }
    if (count > 0 && kept == out->data)
        *kept++ = (Bytes){"", 0};
    if (normalizer->drops_stop_words)
        out->shape.dims[out->shape.rank - 1] = kept - (Bytes *)out->data;
}

static bool concat_configure(OpPlan *plan, Error *err)
{
    Shape shape = plan->in[0]->shape;
    if (!op_require_dtype(plan->in[0], "the input", DTYPE_BYTES, err) ||
        !op_require_alike(plan, 0, err) ||
        !shape_broadcast_with(&shape, &plan->in[1]->shape, err) ||
        !op_describe(plan->out[0], DTYPE_BYTES, &shape, err))
        return false;
    double bytes = 0;
    for (size_t i = 0; i < 2 && shape_count(&shape) > 0; i++) {
        const size_t uses = shape_count(&shape) / shape_count(&plan->in[i]->shape);
        bytes += (double)total_text_size(plan->in[i]) * (double)uses;
    }
    return bytes < 0x1p48 ? describe_with_room(plan, &shape, (size_t)bytes, err)
                          : error_set(err, ERR_INVALID, "the result is too large");
}

static void concat_run(const OpPlan *plan, const OpWork *work)
{
    (void)work;
    Tensor *out = plan->out[0];
    char *end = open_texts(out);
    for (size_t at = 0, count = shape_count(&out->shape); at < count; at++) {
        const char *start = end;
        for (size_t i = 0; i < 2; i++) {
            const Tensor *x = plan->in[i];
            const Bytes part =
                ((const Bytes *)x->data)[broadcast_index(&x->shape, &out->shape, at)];
            end = part.size > 0 ? mempcpy(end, part.data, part.size) : end;
        }
        ((Bytes *)out->data)[at] = (Bytes){start, (size_t)(end - start)};
    }
}

bool op_makes_texts(const OpDef *op)
{
    return op->run == normalizer_run || op->run == concat_run;
}

static Bytes trim_spaces_of(Bytes text)
{
    while (text.size > 0 && text.data[0] == ' ')
        text = (Bytes){text.data + 1, text.size - 1};
    while (text.size > 0 && text.data[text.size - 1] == ' ')
        text.size--;
    return text;
}

/* Counts the parts, and writes them unless `out` is NULL. With no delimiter, any run of spaces is
 * one. */
static size_t split_text(const Node *node, Bytes text, Bytes *out)
{
    const char *given = node_text(node, "delimiter", "");
    const char *delimiter = *given ? given : " ";
    const uint64_t most_splits = (uint64_t)node_int(node, "maxsplit", -1);
    text = *given ? text : trim_spaces_of(text);
    size_t count = 0;
    for (bool has_more = text.size > 0; has_more; count++) {
        const char *end =
            count < most_splits ? memmem(text.data, text.size, delimiter, strlen(delimiter)) : NULL;
        const size_t size = end ? (size_t)(end - text.data) : text.size;
        if (out)
            out[count] = (Bytes){text.data, size};
        has_more = end != NULL;
        if (has_more)
            text = (Bytes){end + strlen(delimiter), text.size - size - strlen(delimiter)};
        text = *given ? text : trim_spaces_of(text);
    }
    return count;
}

static bool split_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    if (!op_require_dtype(x, "the input", DTYPE_BYTES, err))
        return false;
    size_t most = 0;
    for (size_t i = shape_count(&x->shape); i-- > 0;)
        most = size_max(most, split_text(plan->node, ((const Bytes *)x->data)[i], NULL));
    plan->phases[0] = (OpPhase){shape_count(&x->shape), 64 * (most + 1)};
    return op_describe_lists(op_output(plan, 0), &x->shape, most, err) &&
           op_describe(op_output(plan, 1), DTYPE_I64, &x->shape, err);
}

static void split_run(const OpPlan *plan, const OpWork *work)
{
    const Tensor *lists = op_output(plan, 0), *counts = op_output(plan, 1);
    const size_t most = lists ? dim(lists, -1) : 0;
    for (size_t i = work->begin; i < work->end; i++) {
        Bytes *parts = lists ? (Bytes *)lists->data + i * most : NULL;
        const size_t count = split_text(plan->node, ((const Bytes *)plan->in[0]->data)[i], parts);
        for (size_t part = count; part < most; part++)
            parts[part] = (Bytes){"", 0};
        if (counts)
            ((int64_t *)counts->data)[i] = (int64_t)count;
    }
}

static bool match_prepare(Node *node, const Tensor *const *constants, const Packer *packer,
                          Error *err)
{
    (void)constants;
    const Bytes *source = node_require_list(node, "pattern", DTYPE_BYTES, 1, err);
    node->params = source ? text_pattern_compile(*source, packer->arena, err) : NULL;
    return node->params != NULL;
}

static bool match_configure(OpPlan *plan, Error *err)
{
    const Tensor *x = plan->in[0];
    tensor_describe(plan->out[0], DTYPE_BOOL, &x->shape);
    plan->phases[0] = (OpPhase){shape_count(&x->shape), 1024};
    return op_require_texts(x, err);
}

static void match_run(const OpPlan *plan, const OpWork *work)
{
    const Bytes *texts = plan->in[0]->data;
    Matcher matcher;
    matcher_init(&matcher);
    for (size_t i = work->begin; i < work->end; i++) {
        Bytes found;
        if (!matcher_find(&matcher, plan->node->params, texts[i], 0, PCRE2_ANCHORED, &found,
                          work->err))
            return;
        ((uint8_t *)plan->out[0]->data)[i] = found.data && found.size == texts[i].size;
    }
}

const OpDef strings_ops[] = {
    {"RegexFullMatch", 1, 1, 1, .prepare = match_prepare, .configure = match_configure,
     .run = match_run},
    {"StringConcat", 2, 2, 1, .configure = concat_configure, .run = concat_run},
    {"StringNormalizer", 1, 1, 1, .prepare = normalizer_prepare, .configure = normalizer_configure,
     .run = normalizer_run},
    {"StringSplit", 1, 1, 2, .configure = split_configure, .run = split_run},
    {0},
};
