#include "engine/jobs/encode/settings.h"

#include <strings.h>

#include "engine/base/sizes.h"

enum {
    USUAL_STRIDE = 128,
    MOST_IGNORED_LABELS = 1000,
};

#define SHARED_KEYS "truncate", "truncation", "truncation_direction"

static const char *const *const keys_by_task[] = {
    [ENCODER_EMBEDS] = (const char *const[]){SHARED_KEYS, "prompt_name", "prompt", "dimensions",
                                             "normalize", NULL},
    [ENCODER_CLASSIFIES] = (const char *const[]){SHARED_KEYS, "prompt_name", "prompt", "top_k",
                                                 "function_to_apply", NULL},
    [ENCODER_LABELS_TOKENS] =
        (const char *const[]){SHARED_KEYS, "aggregation_strategy", "ignore_labels", "stride", NULL},
};

const char *encoder_task_name(const TextEncoder *encoder)
{
    static const char *const names[] = {[ENCODER_EMBEDS] = "feature-extraction",
                                        [ENCODER_CLASSIFIES] = "text-classification",
                                        [ENCODER_LABELS_TOKENS] = "token-classification"};
    return encoder_ranks(encoder) ? "text-ranking" : names[encoder->task];
}

bool encoder_ranks(const TextEncoder *encoder)
{
    return encoder->task == ENCODER_CLASSIFIES && encoder->width == 1;
}

/* Gives the index of one of `choices`, which end with NULL. */
static bool read_choice(const cJSON *item, const char *const *choices, size_t *out, Error *err)
{
    const char *text = NULL;
    if (!json_read_string(item, &text, err))
        return false;
    if (!text)
        return true;
    for (*out = 0; choices[*out]; ++*out) {
        if (strcasecmp(text, choices[*out]) == 0)
            return true;
    }
    Buffer listed = {0};
    for (size_t i = 0; choices[i]; i++)
        buffer_printf(&listed, "%s%s", i > 0 ? ", " : "", choices[i]);
    error_format(err, ERR_INVALID, "'%s' cannot be '%.40s'; the choices are %s", item->string, text,
                 buffer_text(&listed));
    buffer_free(&listed);
    return false;
}

static bool read_cutting(const cJSON *json, EncodeSettings *out, Error *err)
{
    size_t keeps_end = out->keeps_end;
    const bool ok = json_read_bool(json_get(json, "truncation"), &out->truncates, err) &&
                    json_read_bool(json_get(json, "truncate"), &out->truncates, err) &&
                    read_choice(json_get(json, "truncation_direction"),
                                (const char *const[]){"right", "left", NULL}, &keeps_end, err);
    out->keeps_end = keeps_end;
    return ok;
}

static bool find_prompt(const TextEncoder *encoder, const char *name, const char **out, Error *err)
{
    *out = cJSON_GetStringValue(json_get(encoder->prompts, name));
    if (*out)
        return true;
    Buffer names = {0};
    const cJSON *prompt;
    cJSON_ArrayForEach (prompt, encoder->prompts)
        buffer_printf(&names, "%s'%s'", names.size > 0 ? ", " : "", prompt->string);
    error_format(err, ERR_INVALID,
                 "the model has no prompt named '%.40s'; it has %s, and 'prompt' takes any text",
                 name, names.size > 0 ? names.data : "none");
    buffer_free(&names);
    return false;
}

static bool read_prompt(const TextEncoder *encoder, const cJSON *json, Arena *arena,
                        EncodeSettings *out, Error *err)
{
    const char *name = NULL, *text = NULL;
    if (!json_read_string(json_get(json, "prompt_name"), &name, err) ||
        !json_read_string(json_get(json, "prompt"), &text, err))
        return false;
    if (name && text)
        return error_set(err, ERR_INVALID, "give only one of 'prompt' and 'prompt_name'");
    if (name)
        return find_prompt(encoder, name, &out->prompt, err);
    return !text || (out->prompt = arena_copy(arena, text, strlen(text), err));
}

static bool read_labels(const TextEncoder *encoder, const cJSON *json, EncodeSettings *out,
                        Error *err)
{
    static const char *const functions[] = {
        [SCORES_SOFTMAX] = "softmax", [SCORES_SIGMOID] = "sigmoid", [SCORES_LOGITS] = "none", NULL};
    size_t function = out->function, top_k = 0;
    if (!read_choice(json_get(json, "function_to_apply"), functions, &function, err) ||
        !json_read_size(json_get(json, "top_k"), 0, SIZE_MAX, &top_k, err))
        return false;
    out->function = (ScoreFunction)function;
    /* Here null is not the same as absent: it asks for all. */
    if (cJSON_GetObjectItemCaseSensitive(json, "top_k")) {
        out->has_top_k = true;
        out->top_k = top_k == 0 ? encoder->width : size_min(top_k, encoder->width);
    }
    return true;
}

static bool read_ignored_labels(const cJSON *list, Arena *arena, EncodeSettings *out, Error *err)
{
    if (!list)
        return true;
    const size_t count = (size_t)cJSON_GetArraySize(list);
    if (!cJSON_IsArray(list) || count > MOST_IGNORED_LABELS)
        return error_set(err, ERR_INVALID, "'ignore_labels' must be a list of at most %d labels",
                         MOST_IGNORED_LABELS);
    const char **next = out->ignored_labels = arena_alloc(arena, count + 1, sizeof *next, err);
    for (const cJSON *item = list->child; next && item; item = item->next) {
        if (!cJSON_IsString(item))
            return error_set(err, ERR_INVALID, "'ignore_labels' must hold strings, not %s",
                             json_type_name(item));
        if (!(*next++ = arena_copy(arena, item->valuestring, strlen(item->valuestring), err)))
            return false;
    }
    return next != NULL;
}

/* Of the tokens that a window has for the text. */
static size_t window_room(const TextEncoder *encoder)
{
    const size_t frame = encoder->tokenizer ? tokenizer_frame_size(encoder->tokenizer, false) : 0;
    return size_max(encoder->max_tokens, frame + 1) - frame;
}

static bool read_entities(const TextEncoder *encoder, const cJSON *json, Arena *arena,
                          EncodeSettings *out, Error *err)
{
    static const char *const groupings[] = {
        [GROUP_NONE] = "none",       [GROUP_SIMPLE] = "simple", [GROUP_FIRST] = "first",
        [GROUP_AVERAGE] = "average", [GROUP_MAX] = "max",       NULL};
    /* So that no token is read more than eight times. */
    const size_t longest_stride = window_room(encoder) - divide_up(window_room(encoder), 8);
    size_t grouping = out->grouping;
    if (!read_choice(json_get(json, "aggregation_strategy"), groupings, &grouping, err) ||
        !json_read_size(json_get(json, "stride"), 0, longest_stride, &out->stride, err))
        return false;
    out->grouping = (Grouping)grouping;
    out->has_stride |= json_get(json, "stride") != NULL;
    return read_ignored_labels(json_get(json, "ignore_labels"), arena, out, err);
}

static bool read_object(const TextEncoder *encoder, const cJSON *json, Arena *arena,
                        EncodeSettings *out, Error *err)
{
    return !json ||
           (json_check_keys(json, keys_by_task[encoder->task], err) &&
            read_cutting(json, out, err) && read_prompt(encoder, json, arena, out, err) &&
            json_read_size(json_get(json, "dimensions"), 1, encoder->width, &out->dimensions,
                           err) &&
            json_read_bool(json_get(json, "normalize"), &out->normalizes, err) &&
            read_labels(encoder, json, out, err) && read_entities(encoder, json, arena, out, err));
}

static ScoreFunction usual_function(const TextEncoder *encoder)
{
    const cJSON *problem = json_get(encoder->config, "problem_type");
    if (json_is_text(problem, "regression"))
        return SCORES_LOGITS;
    const bool is_multi_label = json_is_text(problem, "multi_label_classification");
    return is_multi_label || encoder->width == 1 ? SCORES_SIGMOID : SCORES_SOFTMAX;
}

bool encode_settings_read(const TextEncoder *encoder, const cJSON *defaults,
                          const cJSON *parameters, Arena *arena, EncodeSettings *out, Error *err)
{
    static const char *outside[] = {"O", NULL};
    *out =
        (EncodeSettings){.prompt = "",
                         .dimensions = encoder->width,
                         .function = usual_function(encoder),
                         .top_k = 1,
                         .grouping = GROUP_SIMPLE,
                         .ignored_labels = outside,
                         .stride = size_min(USUAL_STRIDE, divide_up(window_room(encoder) - 1, 4))};
    return (!encoder->default_prompt ||
            find_prompt(encoder, encoder->default_prompt, &out->prompt, err)) &&
           read_object(encoder, defaults, arena, out, err) &&
           read_object(encoder, parameters, arena, out, err);
}
