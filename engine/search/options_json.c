/* The table of generation parameters, and how JSON is read by it into options. */
#include "engine/search/options.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/text/match/phrases.h"

typedef struct Parameter Parameter;

typedef enum {
    OURS = 1,         /* transformers' generate ignores it in a checkpoint, so we do too */
    MAY_BE_STALE = 2, /* a checkpoint's id outside its vocabulary, its family's or -1, means none */
    BLANK_IS_OFF = 4, /* as Triton's clients write it */
} Trait;

/* One value on its way into its field. */
typedef struct {
    const Parameter *parameter;
    const char *name; /* as it was written */
    GenerationOptions *options;
    const cJSON *item;
    void *field;
    size_t vocabulary;
    bool skips_unknown_ids;
} Argument;

struct Parameter {
    const char *name;
    bool (*read)(const Argument *argument, Error *err);
    size_t offset;
    double least;
    double most;
    unsigned traits;
};

/* Null leaves a value as it was, except that it clears tokens. */
static const cJSON *unless_null(const Argument *argument)
{
    return cJSON_IsNull(argument->item) ? NULL : argument->item;
}

static bool read_flag(const Argument *argument, Error *err)
{
    return json_read_bool(unless_null(argument), argument->field, err);
}

static bool read_text(const Argument *argument, Error *err)
{
    return json_read_string(unless_null(argument), argument->field, err);
}

static bool read_count(const Argument *argument, Error *err)
{
    return json_read_size(unless_null(argument), (size_t)argument->parameter->least,
                          (size_t)argument->parameter->most, argument->field, err);
}

static bool read_real(const Argument *argument, Error *err)
{
    const Parameter *parameter = argument->parameter;
    double *value = argument->field;
    if (!json_read_number(unless_null(argument), value, err))
        return false;
    if (*value < parameter->least || *value > parameter->most)
        return error_set(err, ERR_INVALID, "'%s' must be from %g to %g, not %g", argument->name,
                         parameter->least, parameter->most, *value);
    return true;
}

/* Every whole number that a double can tell from another is a seed of its own. */
static bool read_seed(const Argument *argument, Error *err)
{
    double seed = NAN;
    if (!json_read_number(unless_null(argument), &seed, err))
        return false;
    if (isnan(seed))
        return true;
    if (seed != floor(seed) || seed < -0x1p63 || seed > 0x1p64)
        return error_set(err, ERR_INVALID, "'seed' must be an integer of up to 64 bits, not %.15g",
                         seed);
    GenerationOptions *options = argument->options;
    options->has_seed = true;
    if (seed >= 0 && seed < 0x1p53)
        options->seed = (uint64_t)seed;
    else
        memcpy(&options->seed, &seed, sizeof seed);
    return true;
}

static bool read_early_stopping(const Argument *argument, Error *err)
{
    const cJSON *item = argument->item;
    EarlyStopping *mode = argument->field;
    if (cJSON_IsBool(item))
        *mode = cJSON_IsTrue(item) ? EARLY_STOPPING_WHEN_FULL : EARLY_STOPPING_HEURISTIC;
    else if (cJSON_IsString(item) && strcasecmp(item->valuestring, "never") == 0)
        *mode = EARLY_STOPPING_NEVER;
    else if (!cJSON_IsNull(item))
        return error_set(err, ERR_INVALID, "'early_stopping' must be true, false or \"never\"");
    return true;
}

static bool read_split(const Argument *argument, Error *err)
{
    static const char *const names[] = {
        [SPLIT_NONE] = "none", [SPLIT_SENTENCES] = "sentences", [SPLIT_CHUNKS] = "chunks"};
    const char *name = NULL;
    if (!json_read_string(unless_null(argument), &name, err))
        return false;
    for (size_t i = 0; name && i < COUNT_OF(names); i++) {
        if (names[i] && strcasecmp(name, names[i]) == 0) {
            *(Split *)argument->field = (Split)i;
            return true;
        }
    }
    return !name ||
           error_set(err, ERR_INVALID,
                     "'split' must be \"sentences\", \"chunks\" or \"none\", not \"%.200s\"", name);
}

static bool read_id(const Argument *argument, const cJSON *item, Token *out, Error *err)
{
    const char *name = argument->name;
    if (!cJSON_IsNumber(item))
        return error_set(err, ERR_INVALID, "'%s' takes token ids, not %s", name,
                         json_type_name(item));
    const double id = item->valuedouble;
    *out = NO_TOKEN;
    if (argument->skips_unknown_ids && (id < 0 || id >= (double)argument->vocabulary))
        return true;
    if (!json_is_integer(item) || id < 0 || id >= (double)argument->vocabulary)
        return error_set(err, ERR_INVALID, "'%s' has the id %.15g, but ids run from 0 to %zu", name,
                         id, argument->vocabulary - 1);
    *out = (Token)id;
    return true;
}

static bool read_token(const Argument *argument, Error *err)
{
    *(Token *)argument->field = NO_TOKEN;
    return cJSON_IsNull(argument->item) || read_id(argument, argument->item, argument->field, err);
}

/* Appends one id, or a list of them. */
static bool append_ids(const Argument *argument, const cJSON *item, Error *err)
{
    const bool is_list = cJSON_IsArray(item);
    for (item = is_list ? item->child : item; item; item = is_list ? item->next : NULL) {
        Token id;
        if (!read_id(argument, item, &id, err) ||
            !token_list_append(argument->field, &id, id != NO_TOKEN, err))
            return false;
    }
    return true;
}

static bool check_length(const Argument *argument, Error *err)
{
    const TokenList *list = argument->field;
    return (double)list->count <= argument->parameter->most ||
           error_set(err, ERR_INVALID, "'%s' is too long: the limit is %.0f ids", argument->name,
                     argument->parameter->most);
}

static bool read_tokens(const Argument *argument, Error *err)
{
    token_list_free(argument->field);
    return append_ids(argument, unless_null(argument), err) && check_length(argument, err);
}

static bool read_words(const Argument *argument, Error *err)
{
    static const Token end = NO_TOKEN;
    token_list_free(argument->field);
    bool well_formed = cJSON_IsArray(argument->item) || cJSON_IsNull(argument->item);
    const cJSON *word;
    cJSON_ArrayForEach (word, argument->item) {
        well_formed = well_formed && cJSON_IsArray(word) && word->child;
        if (well_formed && !(append_ids(argument, word, err) && check_length(argument, err) &&
                             token_list_append(argument->field, &end, 1, err)))
            return false;
    }
    return well_formed ||
           error_set(err, ERR_INVALID, "'%s' must be a list of lists of ids, such as [[5], [6, 7]]",
                     argument->name);
}

static bool read_bias(const Argument *argument, const cJSON *item, TokenBias *out, Error *err)
{
    const char *key = item->string;
    if (!*key || key[strspn(key, "0123456789")])
        return error_set(err, ERR_INVALID, "'%s' has the key \"%.100s\", which is not a token id",
                         argument->name, key);
    const cJSON id = {.type = cJSON_Number, .valuedouble = strtod(key, NULL)};
    const double most = argument->parameter->most;
    if (!cJSON_IsNumber(item) || fabs(item->valuedouble) > most)
        return error_set(err, ERR_INVALID, "'%s' must give the id %.100s a number from %g to %g",
                         argument->name, key, -most, most);
    out->bias = (float)item->valuedouble;
    return read_id(argument, &id, &out->token, err);
}

static bool read_biases(const Argument *argument, Error *err)
{
    const cJSON *object = unless_null(argument);
    if (object && !cJSON_IsObject(object))
        return error_set(err, ERR_INVALID,
                         "'%s' must be an object of ids and numbers, such as {\"5\": -100}",
                         argument->name);
    TokenBiases *biases = argument->field;
    free(biases->items);
    *biases = (TokenBiases){0};
    const size_t count = (size_t)cJSON_GetArraySize(object);
    if (count > argument->vocabulary)
        return error_set(err, ERR_INVALID, "'%s' has %zu ids, and the vocabulary only %zu",
                         argument->name, count, argument->vocabulary);
    if (count > 0 && !(biases->items = mem_alloc(count, sizeof *biases->items, err)))
        return false;
    const cJSON *item;
    cJSON_ArrayForEach (item, object) {
        if (!read_bias(argument, item, &biases->items[biases->count++], err))
            return false;
    }
    return true;
}

static bool check_listed_text(const Argument *argument, const cJSON *item, size_t *total,
                              Error *err)
{
    const char *name = argument->name;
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

static bool read_texts(const Argument *argument, Error *err)
{
    const cJSON *item = unless_null(argument);
    if (!item)
        return true;
    const bool is_list = cJSON_IsArray(item);
    TextList *list = argument->field;
    *list = (TextList){.first = is_list ? item->child : item};
    size_t total = 0;
    for (item = list->first; item; item = is_list ? item->next : NULL) {
        if (!check_listed_text(argument, item, &total, err))
            return false;
        list->count++;
    }
    if (total == 0 && argument->parameter->traits & BLANK_IS_OFF)
        list->count = 0;
    return (double)list->count <= argument->parameter->most ||
           error_set(err, ERR_INVALID, "'%s' has %zu strings, and the limit is %.0f",
                     argument->name, list->count, argument->parameter->most);
}

/* It is checked as it is compiled. */
static bool read_schema(const Argument *argument, Error *err)
{
    (void)err;
    if (unless_null(argument))
        *(const cJSON **)argument->field = argument->item;
    return true;
}

static bool ignore(const Argument *argument, Error *err)
{
    (void)argument, (void)err;
    return true;
}

/* Accepts only the values that switch the feature off: null, false, an empty list, or `least`. */
static bool refuse(const Argument *argument, Error *err)
{
    const cJSON *item = argument->item;
    if (cJSON_IsNull(item) || cJSON_IsFalse(item) || (cJSON_IsArray(item) && !item->child) ||
        (cJSON_IsNumber(item) && item->valuedouble == argument->parameter->least))
        return true;
    return error_set(err, ERR_UNSUPPORTED, "the generation setting '%s' is not supported",
                     argument->name);
}

#define FIELD(field, ...)                                                                          \
    {                                                                                              \
        .name = #field, .offset = offsetof(GenerationOptions, field), .read = __VA_ARGS__          \
    }

static const Parameter parameters[] = {
    FIELD(num_beams, read_count, .least = 1, .most = MAX_BEAMS),
    FIELD(num_return_sequences, read_count, .least = 1, .most = MAX_BEAMS),
    FIELD(length_penalty, read_real, .least = -8, .most = 8),
    FIELD(early_stopping, read_early_stopping),
    FIELD(max_new_tokens, read_count, .least = 1, .most = INT32_MAX),
    FIELD(max_length, read_count, .least = 1, .most = INT32_MAX),
    FIELD(min_new_tokens, read_count, .most = INT32_MAX),
    FIELD(min_length, read_count, .most = INT32_MAX),
    FIELD(decoder_start_token_id, read_token),
    FIELD(bos_token_id, read_token, .traits = MAY_BE_STALE),
    FIELD(forced_bos_token_id, read_token),
    FIELD(eos_token_id, read_tokens, .most = 64, .traits = MAY_BE_STALE),
    FIELD(forced_eos_token_id, read_tokens, .most = 64),
    FIELD(suppress_tokens, read_tokens, .most = 1e6),
    FIELD(begin_suppress_tokens, read_tokens, .most = 1e6),
    FIELD(bad_words_ids, read_words, .most = 65536),
    FIELD(repetition_penalty, read_real, .least = 1e-3, .most = 1e3),
    FIELD(no_repeat_ngram_size, read_count, .most = INT32_MAX),
    FIELD(encoder_no_repeat_ngram_size, read_count, .most = INT32_MAX),
    FIELD(renormalize_logits, read_flag),
    FIELD(do_sample, read_flag),
    FIELD(temperature, read_real, .most = 1e6),
    FIELD(top_k, read_count, .most = INT32_MAX),
    FIELD(top_p, read_real, .most = 1),
    FIELD(min_p, read_real, .most = 1),
    FIELD(logit_bias, read_biases, .most = 100, .traits = OURS),
    FIELD(presence_penalty, read_real, .least = -2, .most = 2, .traits = OURS),
    FIELD(frequency_penalty, read_real, .least = -2, .most = 2, .traits = OURS),
    FIELD(seed, read_seed, .traits = OURS),
    FIELD(ignore_eos, read_flag, .traits = OURS),
    FIELD(top_logprobs, read_count, .most = MAX_TOP_LOGPROBS, .traits = OURS),
    FIELD(truncate, read_flag, .traits = OURS),
    FIELD(draft, read_flag, .traits = OURS),
    FIELD(details, read_flag, .traits = OURS),
    FIELD(prefix, read_text, .traits = OURS),
    FIELD(split, read_split, .traits = OURS),
    FIELD(source_lang, read_text, .traits = OURS),
    FIELD(target_lang, read_text, .traits = OURS),
    FIELD(target_prefix, read_text, .traits = OURS),
    FIELD(stop, read_texts, .most = 1000, .traits = OURS | BLANK_IS_OFF),
    FIELD(bad_words, read_texts, .most = 100000, .traits = OURS | BLANK_IS_OFF),
    FIELD(force_words, read_texts, .most = MAX_NUMBERED_PHRASES, .traits = OURS | BLANK_IS_OFF),
    FIELD(choices, read_texts, .most = 100000, .traits = OURS),
    FIELD(regex, read_text, .traits = OURS),
    FIELD(json_schema, read_schema, .traits = OURS),
    {"pad_token_id", .read = ignore},
    {"pad_id", .read = ignore},
    {"use_cache", .read = ignore},
    {"stream", .read = ignore}, /* Triton's clients send it, but the route decides */
    {"constraints", .read = refuse},
    {"diversity_penalty", .read = refuse},
    {"dola_layers", .read = refuse},
    {"encoder_repetition_penalty", .read = refuse, .least = 1},
    {"epsilon_cutoff", .read = refuse},
    {"eta_cutoff", .read = refuse},
    {"exponential_decay_length_penalty", .read = refuse},
    {"force_words_ids", .read = refuse},
    {"forced_decoder_ids", .read = refuse},
    {"guidance_scale", .read = refuse, .least = 1},
    {"max_time", .read = refuse},
    {"num_beam_groups", .read = refuse, .least = 1},
    {"penalty_alpha", .read = refuse},
    {"remove_invalid_values", .read = refuse},
    {"sequence_bias", .read = refuse},
    {"stop_strings", .read = refuse},
    {"token_healing", .read = refuse},
    {"top_h", .read = refuse},
    {"typical_p", .read = refuse, .least = 1},
    {"watermarking_config", .read = refuse},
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
    const bool is_text = parameter->read == read_text || parameter->read == read_split ||
                         parameter->read == read_schema;
    return is_text ? PARAMETER_TEXT : PARAMETER_OTHER;
}

static bool read_value(GenerationOptions *options, const Parameter *parameter, const cJSON *item,
                       size_t vocabulary, bool is_checkpoint, Error *err)
{
    void *field = (char *)options + parameter->offset;
    const bool may_be_stale = is_checkpoint && parameter->traits & MAY_BE_STALE;
    const Argument argument = {parameter, item->string, options,     item,
                               field,     vocabulary,   may_be_stale};
    return parameter->read(&argument, err);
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
        const bool applies =
            parameter && strcmp(parameter->name, item->string) == 0 && !(parameter->traits & OURS);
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
