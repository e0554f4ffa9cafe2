/* The table of generation parameters, and how JSON is read by it into options. */
#include "engine/search/options.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "engine/base/sizes.h"
#include "engine/text/phrases.h"

typedef struct Parameter Parameter;

/* One value on its way into its field. */
typedef struct {
    const Parameter *parameter;
    const char *name; /* as it was written */
    GenerationOptions *options;
    const cJSON *item;
    void *field;
    size_t vocabulary;
    bool skips_unknown_ids;
} Reading;

struct Parameter {
    const char *name;
    bool (*read)(const Reading *reading, Error *err);
    size_t offset;
    double least;
    double most;
};

/* Null leaves a value as it was, except that it clears tokens. */
static const cJSON *unless_null(const Reading *reading)
{
    return cJSON_IsNull(reading->item) ? NULL : reading->item;
}

static bool read_flag(const Reading *reading, Error *err)
{
    return json_read_bool(unless_null(reading), reading->field, err);
}

static bool read_text(const Reading *reading, Error *err)
{
    return json_read_string(unless_null(reading), reading->field, err);
}

static bool read_count(const Reading *reading, Error *err)
{
    return json_read_size(unless_null(reading), (size_t)reading->parameter->least,
                          (size_t)reading->parameter->most, reading->field, err);
}

static bool read_real(const Reading *reading, Error *err)
{
    const Parameter *parameter = reading->parameter;
    double *value = reading->field;
    if (!json_read_number(unless_null(reading), value, err))
        return false;
    if (*value < parameter->least || *value > parameter->most)
        return error_set(err, ERR_INVALID, "'%s' must be from %g to %g, not %g", reading->name,
                         parameter->least, parameter->most, *value);
    return true;
}

/* Every whole number that a double can tell from another is a seed of its own. */
static bool read_seed(const Reading *reading, Error *err)
{
    double seed = NAN;
    if (!json_read_number(unless_null(reading), &seed, err))
        return false;
    if (isnan(seed))
        return true;
    if (seed != floor(seed) || seed < -0x1p63 || seed > 0x1p64)
        return error_set(err, ERR_INVALID, "'seed' must be an integer of up to 64 bits, not %.15g",
                         seed);
    GenerationOptions *options = reading->options;
    options->has_seed = true;
    if (seed >= 0 && seed < 0x1p53)
        options->seed = (uint64_t)seed;
    else
        memcpy(&options->seed, &seed, sizeof seed);
    return true;
}

static bool read_early_stopping(const Reading *reading, Error *err)
{
    const cJSON *item = reading->item;
    EarlyStopping *mode = reading->field;
    if (cJSON_IsBool(item))
        *mode = cJSON_IsTrue(item) ? EARLY_STOPPING_WHEN_FULL : EARLY_STOPPING_HEURISTIC;
    else if (cJSON_IsString(item) && strcasecmp(item->valuestring, "never") == 0)
        *mode = EARLY_STOPPING_NEVER;
    else if (!cJSON_IsNull(item))
        return error_set(err, ERR_INVALID, "'early_stopping' must be true, false or \"never\"");
    return true;
}

static bool read_id(const Reading *reading, const cJSON *item, Token *out, Error *err)
{
    const char *name = reading->name;
    if (!cJSON_IsNumber(item))
        return error_set(err, ERR_INVALID, "'%s' takes token ids, not %s", name,
                         json_type_name(item));
    const double id = item->valuedouble;
    *out = NO_TOKEN;
    if (reading->skips_unknown_ids && (id < 0 || id >= (double)reading->vocabulary))
        return true;
    if (!json_is_integer(item) || id < 0 || id >= (double)reading->vocabulary)
        return error_set(err, ERR_INVALID, "'%s' has the id %.15g, but ids run from 0 to %zu", name,
                         id, reading->vocabulary - 1);
    *out = (Token)id;
    return true;
}

static bool read_token(const Reading *reading, Error *err)
{
    *(Token *)reading->field = NO_TOKEN;
    return cJSON_IsNull(reading->item) || read_id(reading, reading->item, reading->field, err);
}

/* Appends one id, or a list of them. */
static bool append_ids(const Reading *reading, const cJSON *item, Error *err)
{
    const bool is_list = cJSON_IsArray(item);
    for (item = is_list ? item->child : item; item; item = is_list ? item->next : NULL) {
        Token id;
        if (!read_id(reading, item, &id, err) ||
            !token_list_append(reading->field, &id, id != NO_TOKEN, err))
            return false;
    }
    return true;
}

static bool check_length(const Reading *reading, Error *err)
{
    const TokenList *list = reading->field;
    return (double)list->count <= reading->parameter->most ||
           error_set(err, ERR_INVALID, "'%s' is too long: the limit is %.0f ids", reading->name,
                     reading->parameter->most);
}

static bool read_tokens(const Reading *reading, Error *err)
{
    token_list_free(reading->field);
    return append_ids(reading, unless_null(reading), err) && check_length(reading, err);
}

static bool read_words(const Reading *reading, Error *err)
{
    static const Token end = NO_TOKEN;
    token_list_free(reading->field);
    bool well_formed = cJSON_IsArray(reading->item) || cJSON_IsNull(reading->item);
    const cJSON *word;
    cJSON_ArrayForEach (word, reading->item) {
        well_formed = well_formed && cJSON_IsArray(word) && word->child;
        if (well_formed && !(append_ids(reading, word, err) && check_length(reading, err) &&
                             token_list_append(reading->field, &end, 1, err)))
            return false;
    }
    return well_formed ||
           error_set(err, ERR_INVALID, "'%s' must be a list of lists of ids, such as [[5], [6, 7]]",
                     reading->name);
}

static bool check_listed_text(const Reading *reading, const cJSON *item, size_t *total, Error *err)
{
    const char *name = reading->name;
    if (!cJSON_IsString(item))
        return error_set(err, ERR_INVALID, "'%s' must be a string or a list of strings, but has %s",
                         name, json_type_name(item));
    const size_t size = strlen(item->valuestring);
    if (size > MAX_TEXT_BYTES)
        return error_set(err, ERR_INVALID, "'%s' has a string of %zu bytes, and the limit is %d",
                         name, size, MAX_TEXT_BYTES);
    *total += size;
    return *total <= MAX_TEXT_LIST_BYTES ||
           error_set(err, ERR_INVALID, "'%s' is too long: the limit is %d bytes in all", name,
                     MAX_TEXT_LIST_BYTES);
}

static bool read_texts(const Reading *reading, Error *err)
{
    const cJSON *item = unless_null(reading);
    if (!item)
        return true;
    const bool is_list = cJSON_IsArray(item);
    TextList *list = reading->field;
    *list = (TextList){.first = is_list ? item->child : item};
    size_t total = 0;
    for (item = list->first; item; item = is_list ? item->next : NULL) {
        if (!check_listed_text(reading, item, &total, err))
            return false;
        list->count++;
    }
    /* Triton's clients say "none" with an empty string. */
    if (total == 0 && list != &reading->options->choices)
        list->count = 0;
    return (double)list->count <= reading->parameter->most ||
           error_set(err, ERR_INVALID, "'%s' has %zu strings, and the limit is %.0f", reading->name,
                     list->count, reading->parameter->most);
}

static bool ignore(const Reading *reading, Error *err)
{
    (void)reading, (void)err;
    return true;
}

/* Accepts only the values that switch the feature off: null, false, an empty list, or `least`. */
static bool refuse(const Reading *reading, Error *err)
{
    const cJSON *item = reading->item;
    if (cJSON_IsNull(item) || cJSON_IsFalse(item) || (cJSON_IsArray(item) && !item->child) ||
        (cJSON_IsNumber(item) && item->valuedouble == reading->parameter->least))
        return true;
    return error_set(err, ERR_UNSUPPORTED, "the generation setting '%s' is not supported",
                     reading->name);
}

#define FIELD(field, reader, low, high)                                                            \
    {                                                                                              \
#field, reader, offsetof(GenerationOptions, field), low, high                              \
    }
#define LACKED(name, off)                                                                          \
    {                                                                                              \
        name, refuse, 0, off, off                                                                  \
    }

static const Parameter parameters[] = {
    FIELD(num_beams, read_count, 1, MAX_BEAMS),
    FIELD(num_return_sequences, read_count, 1, MAX_BEAMS),
    FIELD(length_penalty, read_real, -8, 8),
    FIELD(early_stopping, read_early_stopping, 0, 0),
    FIELD(max_new_tokens, read_count, 1, INT32_MAX),
    FIELD(max_length, read_count, 1, INT32_MAX),
    FIELD(min_new_tokens, read_count, 0, INT32_MAX),
    FIELD(min_length, read_count, 0, INT32_MAX),
    FIELD(decoder_start_token_id, read_token, 0, 0),
    FIELD(bos_token_id, read_token, 0, 0),
    FIELD(forced_bos_token_id, read_token, 0, 0),
    FIELD(eos_token_id, read_tokens, 0, 64),
    FIELD(forced_eos_token_id, read_tokens, 0, 64),
    FIELD(suppress_tokens, read_tokens, 0, 1e6),
    FIELD(begin_suppress_tokens, read_tokens, 0, 1e6),
    FIELD(bad_words_ids, read_words, 0, 65536),
    FIELD(repetition_penalty, read_real, 1e-3, 1e3),
    FIELD(no_repeat_ngram_size, read_count, 0, INT32_MAX),
    FIELD(encoder_no_repeat_ngram_size, read_count, 0, INT32_MAX),
    FIELD(renormalize_logits, read_flag, 0, 0),
    FIELD(do_sample, read_flag, 0, 0),
    FIELD(temperature, read_real, 0, 1e6),
    FIELD(top_k, read_count, 0, INT32_MAX),
    FIELD(top_p, read_real, 0, 1),
    FIELD(seed, read_seed, 0, 0),
    FIELD(ignore_eos, read_flag, 0, 0),
    FIELD(top_logprobs, read_count, 0, MAX_TOP_LOGPROBS),
    FIELD(truncate, read_flag, 0, 0),
    FIELD(draft, read_flag, 0, 0),
    FIELD(details, read_flag, 0, 0),
    FIELD(prefix, read_text, 0, 0),
    FIELD(split, read_text, 0, 0),
    FIELD(source_lang, read_text, 0, 0),
    FIELD(target_lang, read_text, 0, 0),
    FIELD(target_prefix, read_text, 0, 0),
    FIELD(stop, read_texts, 0, 1000),
    FIELD(bad_words, read_texts, 0, 100000),
    FIELD(force_words, read_texts, 0, MAX_NUMBERED_PHRASES),
    FIELD(choices, read_texts, 0, 100000),
    {"pad_token_id", ignore, 0, 0, 0},
    {"pad_id", ignore, 0, 0, 0},
    {"use_cache", ignore, 0, 0, 0},
    {"stream", ignore, 0, 0, 0}, /* Triton's clients send it, but the route decides */
    LACKED("constraints", 0),
    LACKED("diversity_penalty", 0),
    LACKED("dola_layers", 0),
    LACKED("encoder_repetition_penalty", 1),
    LACKED("epsilon_cutoff", 0),
    LACKED("eta_cutoff", 0),
    LACKED("exponential_decay_length_penalty", 0),
    LACKED("force_words_ids", 0),
    LACKED("forced_decoder_ids", 0),
    LACKED("guidance_scale", 1),
    LACKED("max_time", 0),
    LACKED("min_p", 0),
    LACKED("num_beam_groups", 1),
    LACKED("penalty_alpha", 0),
    LACKED("remove_invalid_values", 0),
    LACKED("sequence_bias", 0),
    LACKED("stop_strings", 0),
    LACKED("token_healing", 0),
    LACKED("top_h", 0),
    LACKED("typical_p", 1),
    LACKED("watermarking_config", 0),
};

/* What OpenAI's, vLLM's and Triton's clients call some of them. */
static const struct {
    const char *alias;
    const char *name;
} aliases[] = {
    {"max_tokens", "max_new_tokens"}, {"max_completion_tokens", "max_new_tokens"},
    {"min_tokens", "min_new_tokens"}, {"end_id", "eos_token_id"},
    {"stop_words", "stop"},           {"beam_width", "num_beams"},
    {"random_seed", "seed"},
};

const char *options_name(size_t index)
{
    for (const Parameter *at = parameters; at < parameters + COUNT_OF(parameters); at++) {
        if (at->read != ignore && at->read != refuse && index-- == 0)
            return at->name;
    }
    return index < COUNT_OF(aliases) ? aliases[index].alias : NULL;
}

static const Parameter *find_parameter(const char *name, int (*compare)(const char *, const char *))
{
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        name = compare(name, aliases[i].alias) == 0 ? aliases[i].name : name;
    for (size_t i = 0; i < COUNT_OF(parameters); i++) {
        if (compare(name, parameters[i].name) == 0)
            return &parameters[i];
    }
    return NULL;
}

const cJSON *options_find_given(const cJSON *object, const char *name)
{
    const cJSON *item = json_get(object, name);
    for (size_t i = 0; !item && i < COUNT_OF(aliases); i++)
        item = strcmp(name, aliases[i].name) == 0 ? json_get(object, aliases[i].alias) : NULL;
    return item;
}

ParameterKind options_kind(const char *name)
{
    const Parameter *parameter = find_parameter(name, strcmp);
    if (!parameter)
        return PARAMETER_OTHER;
    if (parameter->read == read_flag || parameter->read == read_early_stopping)
        return PARAMETER_FLAG;
    if (parameter->read == read_texts)
        return PARAMETER_TEXTS;
    return parameter->read == read_text ? PARAMETER_TEXT : PARAMETER_OTHER;
}

static bool read_value(GenerationOptions *options, const Parameter *parameter, const cJSON *item,
                       size_t vocabulary, bool is_checkpoint, Error *err)
{
    void *field = (char *)options + parameter->offset;
    /* A model with a vocabulary of its own often keeps its family's ids for these two, and
     * some write -1 for none. */
    const bool is_marker = field == &options->bos_token_id || field == &options->eos_token_id;
    const Reading reading = {
        parameter, item->string, options, item, field, vocabulary, is_checkpoint && is_marker};
    return parameter->read(&reading, err);
}

static bool refuse_unknown(const char *name, Error *err)
{
    const Parameter *similar = find_parameter(name, strcasecmp);
    if (similar)
        return error_set(err, ERR_INVALID, "unknown parameter '%s'; write it as '%s'", name,
                         similar->name);
    return error_set(err, ERR_INVALID,
                     "unknown parameter '%.200s'; parameters have the names of transformers' "
                     "GenerationConfig, such as 'num_beams' and 'max_new_tokens'",
                     name);
}

bool options_read(GenerationOptions *options, const cJSON *object, size_t vocabulary, Error *err)
{
    if (object && !cJSON_IsObject(object))
        return error_set(err, ERR_INVALID, "'parameters' must be an object, not %s",
                         json_type_name(object));
    for (size_t i = 0; i < COUNT_OF(aliases); i++) {
        const cJSON *alias = json_get(object, aliases[i].alias);
        const cJSON *first = options_find_given(object, aliases[i].name);
        if (alias && !cJSON_Compare(alias, first, true))
            return error_set(err, ERR_INVALID, "'%s' and '%s' differ; give one", alias->string,
                             first->string);
    }

    const cJSON *item;
    cJSON_ArrayForEach (item, object) {
        const Parameter *parameter = find_parameter(item->string, strcmp);
        if (!parameter)
            return refuse_unknown(item->string, err);
        if (!read_value(options, parameter, item, vocabulary, false, err))
            return false;
    }
    options->details |= options->top_logprobs > 0 || json_get(object, "top_logprobs");
    return true;
}

bool options_read_checkpoint(GenerationOptions *options, const cJSON *object, size_t vocabulary,
                             Error *err)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, object) {
        const Parameter *parameter = find_parameter(item->string, strcmp);
        /* transformers' generate ignores the keys that are ours alone, such as a "prefix". */
        const bool applies = parameter && strcmp(parameter->name, item->string) == 0 &&
                             parameter->offset < offsetof(GenerationOptions, seed);
        if (applies && !read_value(options, parameter, item, vocabulary, true, err))
            return false;
    }
    /* Early BART's key counts only in a model's own configuration, or in a file made from that. */
    const bool is_from_model =
        json_get(object, "model_type") || cJSON_IsTrue(json_get(object, "_from_model_config"));
    if (is_from_model && cJSON_IsTrue(json_get(object, "force_bos_token_to_be_generated")))
        options->forced_bos_token_id = options->bos_token_id;
    return true;
}
