/* The parts of a pipeline, as tokenizer.json writes them. */
#include <utf8proc.h>

#include "engine/text/tokenizer/tokenizer_parts.h"

/* Runs of word characters, as Unicode defines them, and runs of what is neither that nor space. */
#define WORD_CHARACTERS "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\x{200C}\\x{200D}"
#define WORDS "[" WORD_CHARACTERS "]+|[^" WORD_CHARACTERS "\\s]+"

typedef struct {
    const char *type;
    bool (*read)(Loader *loader, const cJSON *json, Step step);
    Step step; /* what the reader starts from */
} PartReader;

static bool has_text(const cJSON *json, const char *key, const char *expected)
{
    return json_is_text(json_get(json, key), expected);
}

static bool is_true(const cJSON *json, const char *key)
{
    return cJSON_IsTrue(json_get(json, key));
}

static bool is_false(const cJSON *json, const char *key)
{
    return cJSON_IsFalse(json_get(json, key));
}

static bool refuse(Loader *loader, const cJSON *json, const char *key)
{
    return error_set(loader->err, ERR_UNSUPPORTED, "%s with this '%s' is not supported",
                     json_get(json, "type")->valuestring, key);
}

/* Reads a part by its type. A Sequence lists its own under `list_key`. */
static bool read_part(Loader *loader, const cJSON *json, const char *kind, const char *list_key,
                      const PartReader *readers)
{
    if (!json)
        return true;
    if (has_text(json, "type", "Sequence")) {
        const cJSON *list = json_get(json, list_key), *item;
        cJSON_ArrayForEach (item, list) {
            if (!read_part(loader, item, kind, list_key, readers))
                return false;
        }
        return true;
    }
    for (; readers->type; readers++) {
        if (has_text(json, "type", readers->type))
            return readers->read(loader, json, readers->step);
    }
    const char *type = cJSON_GetStringValue(json_get(json, "type"));
    return error_set(loader->err, ERR_UNSUPPORTED, "the %s '%s' is not supported", kind,
                     type ? type : "");
}

static bool add_step(Loader *loader, const cJSON *json, Step step)
{
    (void)json;
    return chain_add(&loader->tokenizer->chain, step, loader->err);
}

static bool read_content(Loader *loader, const cJSON *json, const char *key, Step *step)
{
    const char *text = cJSON_GetStringValue(json_get(json, key));
    if (!text || strstr(text, JSON_NUL))
        return refuse(loader, json, key);
    step->content = arena_copy(&loader->tokenizer->arena, text, strlen(text), loader->err);
    return step->content != NULL;
}

static bool read_pattern(Loader *loader, const cJSON *json, Step *step)
{
    const cJSON *pattern = json_get(json, "pattern");
    step->literal = json_get(pattern, "String") != NULL;
    step->pattern = cJSON_GetStringValue(json_get(pattern, step->literal ? "String" : "Regex"));
    return (step->pattern && !strstr(step->pattern, JSON_NUL)) || refuse(loader, json, "pattern");
}

const Charsmap *read_charsmap(Loader *loader, const cJSON *normalizer)
{
    const char *key = "precompiled_charsmap";
    const cJSON *rules = json_get(normalizer, key), *list = json_get(normalizer, "normalizers");
    for (const cJSON *item = list ? list->child : NULL; item && !rules; item = item->next)
        rules = json_get(item, key);

    Arena *arena = &loader->tokenizer->arena;
    Charsmap *map = arena_alloc(arena, 1, sizeof *map, loader->err);
    const char *text = "";
    const bool ok = map && json_read_string(rules, &text, loader->err) &&
                    charsmap_read_base64(map, text, arena, loader->err);
    return ok ? map : NULL;
}

static bool read_precompiled(Loader *loader, const cJSON *json, Step step)
{
    step.data = read_charsmap(loader, json);
    return step.data && add_step(loader, json, step);
}

static bool read_replace(Loader *loader, const cJSON *json, Step step)
{
    return read_pattern(loader, json, &step) && read_content(loader, json, "content", &step) &&
           add_step(loader, json, step);
}

static bool read_prepend(Loader *loader, const cJSON *json, Step step)
{
    return read_content(loader, json, "prepend", &step) && add_step(loader, json, step);
}

static bool read_strip(Loader *loader, const cJSON *json, Step step)
{
    step.options = (is_true(json, "strip_left") ? STRIP_LEFT : 0) |
                   (is_true(json, "strip_right") ? STRIP_RIGHT : 0);
    return add_step(loader, json, step);
}

bool add_bert_normalizer(Loader *loader, const cJSON *json, const char *lowercase_key,
                         const char *ideographs_key)
{
    const bool lowercases = !is_false(json, lowercase_key);
    const bool strips =
        json_get(json, "strip_accents") ? is_true(json, "strip_accents") : lowercases;
    const bool cleans = json == loader->config || !is_false(json, "clean_text");
    const int options =
        (cleans ? BERT_CLEAN : 0) | (is_false(json, ideographs_key) ? 0 : BERT_IDEOGRAPHS);
    return add_step(loader, json, (Step){normalize_bert, .options = options}) &&
           (!strips || (add_step(loader, json, (Step){.run = normalize_unicode}) &&
                        add_step(loader, json, (Step){.run = normalize_unmarked}))) &&
           (!lowercases || add_step(loader, json, (Step){.run = normalize_lowercase}));
}

static bool read_bert_normalizer(Loader *loader, const cJSON *json, Step unused)
{
    (void)unused;
    return add_bert_normalizer(loader, json, "lowercase", "handle_chinese_chars");
}

bool read_normalizer(Loader *loader, const cJSON *json)
{
    static const PartReader readers[] = {
        {"Precompiled", read_precompiled, {.run = normalize_charsmap}},
        {"BertNormalizer", .read = read_bert_normalizer},
        {"Replace", read_replace, {.run = normalize_replace}},
        {"Prepend", read_prepend, {.run = normalize_prepend}},
        {"Strip", read_strip, {.run = normalize_strip}},
        {"Lowercase", add_step, {.run = normalize_lowercase}},
        {"StripAccents", add_step, {normalize_replace, .pattern = "\\p{M}+", .content = ""}},
        {"NFD", add_step, {.run = normalize_unicode}},
        {"NFC", add_step, {normalize_unicode, .options = UTF8PROC_COMPOSE}},
        {"NFKD", add_step, {normalize_unicode, .options = UTF8PROC_COMPAT}},
        {"NFKC", add_step, {normalize_unicode, .options = UTF8PROC_COMPAT | UTF8PROC_COMPOSE}},
        {0},
    };
    return read_part(loader, json, "normalizer", "normalizers", readers);
}

static bool read_prepend_scheme(Loader *loader, const cJSON *json, Prepend *out)
{
    if (!has_text(json, "replacement", SPACE_MARK))
        return refuse(loader, json, "replacement");
    if (is_false(json, "add_prefix_space") || has_text(json, "prepend_scheme", "never"))
        *out = PREPEND_NEVER;
    else
        *out = has_text(json, "prepend_scheme", "first") ? PREPEND_FIRST : PREPEND_ALWAYS;
    return true;
}

static bool read_metaspace(Loader *loader, const cJSON *json, Step step)
{
    step.options = is_false(json, "split") ? 0 : METASPACE_SPLIT;
    return read_prepend_scheme(loader, json, &step.prepend) && add_step(loader, json, step);
}

static bool read_byte_level(Loader *loader, const cJSON *json, Step step)
{
    const Step prefix = {prefix_space, .content = " "};
    const Step split = {split_pattern, .pattern = BYTE_LEVEL_PATTERN};
    return (is_false(json, "add_prefix_space") || add_step(loader, json, prefix)) &&
           (is_false(json, "use_regex") || add_step(loader, json, split)) &&
           add_step(loader, json, step);
}

static bool read_split(Loader *loader, const cJSON *json, Step step)
{
    if (has_text(json, "behavior", "Removed"))
        step.options = is_true(json, "invert") ? SPLIT_DROP_GAPS : SPLIT_DROP_MATCHES;
    else if (!has_text(json, "behavior", "Isolated"))
        return refuse(loader, json, "behavior");
    return read_pattern(loader, json, &step) && add_step(loader, json, step);
}

static bool read_digits(Loader *loader, const cJSON *json, Step step)
{
    step.pattern = is_true(json, "individual_digits") ? "\\p{N}" : "\\p{N}+";
    return add_step(loader, json, step);
}

bool read_pretokenizer(Loader *loader, const cJSON *json)
{
    static const PartReader readers[] = {
        {"WhitespaceSplit", add_step, {.run = split_whitespace}},
        {"Whitespace", add_step, {split_pattern, .pattern = WORDS, .options = SPLIT_DROP_GAPS}},
        {"BertPreTokenizer",
         add_step,
         {split_pattern, .pattern = BERT_PATTERN, .options = SPLIT_DROP_GAPS}},
        {"Metaspace", read_metaspace, {.run = split_metaspace}},
        {"ByteLevel", read_byte_level, {.run = spell_bytes}},
        {"Split", read_split, {.run = split_pattern}},
        {"Digits", read_digits, {.run = split_pattern}},
        {0},
    };
    return read_part(loader, json, "pre-tokenizer", "pretokenizers", readers);
}

static bool append_id(Loader *loader, const cJSON *json, TokenList *list)
{
    int64_t id = 0;
    if (!json)
        return error_set(loader->err, ERR_BAD_MODEL, "the post-processor lacks a token's id");
    return json_read_integer(json, 0, INT32_MAX, &id, loader->err) &&
           token_list_append(list, &(Token){(Token)id}, 1, loader->err);
}

static bool check_unframed(Loader *loader)
{
    const Tokenizer *tokenizer = loader->tokenizer;
    return tokenizer->before.count + tokenizer->after.count == 0 ||
           error_set(loader->err, ERR_UNSUPPORTED,
                     "two post-processors that add tokens are not supported");
}

/* The list of ids that an item of a template stands for, or NULL. */
static const cJSON *special_ids(const cJSON *json, const cJSON *item)
{
    const char *name = cJSON_GetStringValue(json_get(json_get(item, "SpecialToken"), "id"));
    return name ? json_get(json_get(json_get(json, "special_tokens"), name), "ids") : NULL;
}

static bool append_ids(Loader *loader, const cJSON *ids, TokenList *list)
{
    const cJSON *id;
    cJSON_ArrayForEach (id, ids) {
        if (!append_id(loader, id, list))
            return false;
    }
    return true;
}

/* Gives a type to the latest tokens of the frame for pairs. */
static bool set_types(Loader *loader, Token type)
{
    Tokenizer *tokenizer = loader->tokenizer;
    while (tokenizer->pair_types.count < tokenizer->pair.count) {
        if (!token_list_append(&tokenizer->pair_types, &type, 1, loader->err))
            return false;
    }
    return true;
}

/* A template that does not have each text once leaves the tokenizer without pairs. */
static bool read_pair_template(Loader *loader, const cJSON *json)
{
    TokenList *pair = &loader->tokenizer->pair;
    const cJSON *items = json_get(json, "pair"), *item;
    size_t slots = 0;
    pair->count = loader->tokenizer->pair_types.count = 0;
    cJSON_ArrayForEach (item, items) {
        const cJSON *sequence = json_get(item, "Sequence");
        const Token slot = has_text(sequence, "id", "A") ? FIRST_SLOT : SECOND_SLOT;
        int64_t type = 0;
        slots += sequence != NULL;
        if (!(sequence ? token_list_append(pair, &slot, 1, loader->err)
                       : append_ids(loader, special_ids(json, item), pair)) ||
            !json_read_integer(json_get(item->child, "type_id"), 0, INT32_MAX, &type,
                               loader->err) ||
            !set_types(loader, (Token)type))
            return false;
    }
    if (slots != 2 || !token_list_has(pair, FIRST_SLOT) || !token_list_has(pair, SECOND_SLOT))
        pair->count = 0;
    return true;
}

static bool read_template(Loader *loader, const cJSON *json, Step unused)
{
    (void)unused;
    if (!check_unframed(loader))
        return false;
    Tokenizer *tokenizer = loader->tokenizer;
    TokenList *side = &tokenizer->before;
    const cJSON *single = json_get(json, "single"), *item;
    cJSON_ArrayForEach (item, single) {
        if (json_get(item, "Sequence") && side == &tokenizer->before)
            side = &tokenizer->after;
        else if (!special_ids(json, item))
            return refuse(loader, json, "single");
        else if (!append_ids(loader, special_ids(json, item), side))
            return false;
    }
    return side == &tokenizer->after ? read_pair_template(loader, json)
                                     : refuse(loader, json, "single");
}

bool frame_pairs(Loader *loader, PairStyle style)
{
    Tokenizer *tokenizer = loader->tokenizer;
    if (style == PAIRS_NONE)
        return true;
    const Token separator = tokenizer->after.ids[0];
    const Token first[] = {tokenizer->before.ids[0], FIRST_SLOT, separator, separator};
    tokenizer->pair.count = tokenizer->pair_types.count = 0;
    return token_list_append(&tokenizer->pair, first, style == PAIRS_BERT ? 3 : 4, loader->err) &&
           set_types(loader, 0) &&
           token_list_append(&tokenizer->pair, (Token[]){SECOND_SLOT, separator}, 2, loader->err) &&
           set_types(loader, style == PAIRS_BERT);
}

static bool read_trimming(Loader *loader, const cJSON *json, Step unused)
{
    (void)unused;
    loader->tokenizer->trims_ranges |= is_true(json, "trim_offsets");
    loader->tokenizer->keeps_prefix_range = is_true(json, "add_prefix_space");
    return true;
}

/* The step's `options` are a PairStyle. */
static bool read_cls_and_sep(Loader *loader, const cJSON *json, Step step)
{
    Tokenizer *tokenizer = loader->tokenizer;
    return check_unframed(loader) &&
           append_id(loader, cJSON_GetArrayItem(json_get(json, "cls"), 1), &tokenizer->before) &&
           append_id(loader, cJSON_GetArrayItem(json_get(json, "sep"), 1), &tokenizer->after) &&
           frame_pairs(loader, (PairStyle)step.options) && read_trimming(loader, json, step);
}

bool read_post_processor(Loader *loader, const cJSON *json)
{
    static const PartReader readers[] = {
        {"TemplateProcessing", .read = read_template},
        {"RobertaProcessing", read_cls_and_sep, {.options = PAIRS_ROBERTA}},
        {"BertProcessing", read_cls_and_sep, {.options = PAIRS_BERT}},
        {"ByteLevel", .read = read_trimming},
        {0},
    };
    return read_part(loader, json, "post-processor", "processors", readers);
}

/* If *at is a decoder of this type, steps past it and gives it. */
static const cJSON *take_decoder(const cJSON **at, const char *type, bool in_list)
{
    const cJSON *json = *at;
    if (!has_text(json, "type", type))
        return NULL;
    *at = in_list ? json->next : NULL;
    return json;
}

/* Decoders are accepted in the order in which DecodeRules applies them. */
bool read_decoder(Loader *loader, const cJSON *json)
{
    DecodeRules *rules = &loader->tokenizer->detokenizer.rules;
    *rules = (DecodeRules){.join_with_spaces = !json};
    const bool in_list = has_text(json, "type", "Sequence");
    const cJSON *at = in_list ? cJSON_GetArrayItem(json_get(json, "decoders"), 0) : json;

    const cJSON *part;
    if (take_decoder(&at, "ByteLevel", in_list)) {
        rules->bytes = BYTES_ALPHABET;
    } else if ((part = take_decoder(&at, "WordPiece", in_list))) {
        if (!has_text(part, "prefix", CONTINUATION_PREFIX))
            return refuse(loader, part, "prefix");
        rules->join_with_spaces = rules->joins_continuations = true;
        rules->joins_punctuation = !is_false(part, "cleanup");
    } else if ((part = take_decoder(&at, "Metaspace", in_list))) {
        Prepend prepend = PREPEND_NEVER;
        if (!read_prepend_scheme(loader, part, &prepend))
            return false;
        rules->marks_are_spaces = true;
        rules->drop_first_marks = prepend != PREPEND_NEVER;
    } else if ((part = take_decoder(&at, "Replace", in_list))) {
        if (!has_text(json_get(part, "pattern"), "String", SPACE_MARK) ||
            !has_text(part, "content", " "))
            return refuse(loader, part, "pattern");
        rules->marks_are_spaces = true;
    }
    if (rules->bytes == BYTES_NONE && take_decoder(&at, "ByteFallback", in_list))
        rules->bytes = BYTES_RUNS;
    if (take_decoder(&at, "Fuse", in_list) && (part = take_decoder(&at, "Strip", in_list))) {
        if (!has_text(part, "content", " ") || cJSON_GetNumberValue(json_get(part, "start")) != 1 ||
            cJSON_GetNumberValue(json_get(part, "stop")) != 0)
            return refuse(loader, part, "content");
        rules->drop_first_space = true;
    }
    const char *type = cJSON_GetStringValue(json_get(at, "type"));
    return !at || error_set(loader->err, ERR_UNSUPPORTED, "the decoder '%s' is not supported%s",
                            type ? type : "", in_list ? " at this place in a sequence" : "");
}
