/* Gathers added, special and language tokens from the several files that may list them. */
#include <fnmatch.h>
#include <stdio.h>

#include "engine/base/memory.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

static const char *const role_keys[ROLE_COUNT] = {
    [ROLE_BOS] = "bos_token",   [ROLE_EOS] = "eos_token", [ROLE_UNK] = "unk_token",
    [ROLE_SEP] = "sep_token",   [ROLE_PAD] = "pad_token", [ROLE_CLS] = "cls_token",
    [ROLE_MASK] = "mask_token",
};

/* What the files say about a role, which may be null; NULL when they say nothing. */
static const cJSON *role_setting(const Loader *loader, Role role)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(loader->special_map, role_keys[role]);
    return item ? item : cJSON_GetObjectItemCaseSensitive(loader->config, role_keys[role]);
}

const char *role_content(const Loader *loader, Role role)
{
    const cJSON *item = role_setting(loader, role);
    if (!item)
        return loader->class->tokens[role];
    return cJSON_GetStringValue(cJSON_IsObject(item) ? json_get(item, "content") : item);
}

bool role_id(const Loader *loader, Role role, Token *out)
{
    const char *content = role_content(loader, role);
    const AddedToken *token =
        content ? added_tokens_find(&loader->tokenizer->added, content) : NULL;
    if (!token)
        return error_set(loader->err, ERR_BAD_MODEL, "the tokenizer has no %s", role_keys[role]);
    *out = token->id;
    return true;
}

void load_role_contents(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    for (Role role = ROLE_BOS; role < ROLE_COUNT; role++) {
        const char *content = role_content(loader, role);
        const AddedToken *token = content ? added_tokens_find(&tokenizer->added, content) : NULL;
        tokenizer->role_contents[role] = token ? token->content : NULL;
    }
}

bool tokenizer_named_token(const Tokenizer *tokenizer, size_t index, NamedToken *out)
{
    const size_t role = ROLE_BOS + index;
    if (role < ROLE_COUNT)
        *out = (NamedToken){role_keys[role], tokenizer->role_contents[role]};
    return role < ROLE_COUNT;
}

static bool put(Loader *loader, AddedToken token)
{
    Tokenizer *tokenizer = loader->tokenizer;
    token.normalized &= !class_is_python(loader->class);
    return added_tokens_put(&tokenizer->added, token, &tokenizer->vocab, loader->err);
}

/* Tokens that a file lists with their ids. */
typedef struct {
    AddedToken *tokens;
    size_t count;
} Listed;

static bool list_token(Listed *listed, AddedToken token, double id, Error *err)
{
    if (!(id >= 0 && id <= LARGEST_TOKEN))
        return error_set(err, ERR_BAD_MODEL, "the added token '%s' needs an id from 0 to %d",
                         token.content, LARGEST_TOKEN);
    token.id = (Token)id;
    listed->tokens[listed->count++] = token;
    return true;
}

static bool is_extra_list(const cJSON *setting)
{
    return strcmp(setting->string, "additional_special_tokens") == 0 ||
           strcmp(setting->string, "extra_special_tokens") == 0;
}

/* Whether the files give a token a role, or the configuration lists it as special. */
static bool is_named_special(const Loader *loader, const char *content)
{
    for (Role role = ROLE_BOS; role < ROLE_COUNT; role++) {
        const char *named = role_setting(loader, role) ? role_content(loader, role) : NULL;
        if (named && strcmp(named, content) == 0)
            return true;
    }
    const cJSON *setting, *item;
    cJSON_ArrayForEach (setting, loader->config) {
        for (item = is_extra_list(setting) ? setting->child : NULL; item; item = item->next) {
            if (json_is_text(item, content))
                return true;
        }
    }
    return false;
}

/* Takes tokenizer.json's [{"id", "content"}], or the configuration's {id: {"content"}}. */
static bool list_tokens(Listed *listed, const cJSON *json, Error *err)
{
    const cJSON *item;
    cJSON_ArrayForEach (item, json) {
        AddedToken token = {0};
        const double id =
            item->string ? strtod(item->string, NULL) : cJSON_GetNumberValue(json_get(item, "id"));
        if (!added_token_read(item, &token, err) || !list_token(listed, token, id, err))
            return false;
    }
    return true;
}

static int compare_ids(const void *left, const void *right)
{
    return ((const AddedToken *)left)->id - ((const AddedToken *)right)->id;
}

/* Takes added_tokens.json's {content: id}, but for the ids that are listed already. */
static bool list_older_tokens(const Loader *loader, Listed *listed, const cJSON *json)
{
    const size_t newer = listed->count;
    qsort(listed->tokens, newer, sizeof *listed->tokens, compare_ids);
    const cJSON *item;
    cJSON_ArrayForEach (item, json) {
        const bool special = is_named_special(loader, item->string);
        const AddedToken token = {item->string, .special = special, .normalized = !special};
        if (!list_token(listed, token, cJSON_GetNumberValue(item), loader->err))
            return false;
        if (bsearch(&listed->tokens[listed->count - 1], listed->tokens, newer, sizeof token,
                    compare_ids))
            listed->count--;
    }
    return true;
}

/* The tokenizers library uses the listed ids only for their order. */
static bool add_listed(Loader *loader, const cJSON *json, const cJSON *older)
{
    const size_t room = (size_t)cJSON_GetArraySize(json) + (size_t)cJSON_GetArraySize(older);
    Listed listed = {mem_alloc(room, sizeof(AddedToken), loader->err), 0};
    if (!listed.tokens)
        return false;
    bool ok = list_tokens(&listed, json, loader->err) && list_older_tokens(loader, &listed, older);
    qsort(listed.tokens, listed.count, sizeof *listed.tokens, compare_ids);
    for (size_t i = 0; ok && i < listed.count; i++) {
        if (!class_is_python(loader->class))
            listed.tokens[i].id = NO_TOKEN;
        ok = put(loader, listed.tokens[i]);
    }
    free(listed.tokens);
    return ok;
}

static bool add_all_listed(Loader *loader)
{
    const cJSON *in_config = json_get(loader->config, "added_tokens_decoder");
    const cJSON *in_file = json_get(loader->file, "added_tokens");
    return (loader->class->model != MODEL_OF_FILE || add_listed(loader, in_file, NULL)) &&
           add_listed(loader, in_config ? in_config : in_file, loader->older_added);
}

/* A token that is listed already keeps its other properties. */
static bool add_special(Loader *loader, AddedToken token)
{
    AddedToken *existing = added_tokens_find(&loader->tokenizer->added, token.content);
    if (existing) {
        existing->special = true;
        return true;
    }
    token.id = NO_TOKEN;
    token.special = true;
    return put(loader, token);
}

static bool add_special_json(Loader *loader, const cJSON *json)
{
    AddedToken token = {.special = true};
    return added_token_read(json, &token, loader->err) && add_special(loader, token);
}

static bool add_roles(Loader *loader)
{
    for (Role role = ROLE_BOS; role < ROLE_COUNT; role++) {
        const cJSON *item = role_setting(loader, role);
        const bool is_mask = role == ROLE_MASK;
        const bool takes_spaces = loader->class->model == MODEL_BYTES;
        const AddedToken plain = {.content = role_content(loader, role),
                                  .lstrip =
                                      takes_spaces || (is_mask && loader->class->mask_takes_space),
                                  .rstrip = takes_spaces,
                                  .normalized = is_mask && loader->class->mask_is_normalized};
        if (plain.content &&
            !(cJSON_IsObject(item) ? add_special_json(loader, item) : add_special(loader, plain)))
            return false;
    }
    return true;
}

/* The special tokens that have no role of ours: lists, and names such as "image_token". */
static bool add_extras(Loader *loader, const cJSON *settings)
{
    const cJSON *setting, *item;
    cJSON_ArrayForEach (setting, settings) {
        if (cJSON_IsString(setting) && fnmatch("*_token", setting->string, 0) == 0 &&
            !add_special_json(loader, setting))
            return false;
        if (!is_extra_list(setting))
            continue;
        cJSON_ArrayForEach (item, setting) {
            if (!add_special_json(loader, item))
                return false;
        }
    }
    return true;
}

/* The control and user-defined pieces of a SentencePiece model that stands for tokenizer.json. */
static bool add_model_symbols(Loader *loader)
{
    const SentencePiece *model = &loader->tokenizer->source_model;
    for (size_t id = 0; id < model->vocab.count; id++) {
        const AddedToken token = {.content = model->vocab.pieces[id].text.data,
                                  .id = NO_TOKEN,
                                  .special = model->kinds[id] == PIECE_CONTROL};
        if ((token.special || model->kinds[id] == PIECE_USER_DEFINED) &&
            !added_tokens_find(&loader->tokenizer->added, token.content) && !put(loader, token))
            return false;
    }
    return true;
}

/* What a class adds when the configuration lists no special tokens. */
static bool add_class_extras(Loader *loader)
{
    const cJSON *setting;
    cJSON_ArrayForEach (setting, loader->config) {
        if (is_extra_list(setting))
            return true;
    }
    const Layout layout = loader->class->layout;
    if (layout == LAYOUT_PEGASUS) {
        const char *mask = cJSON_GetStringValue(json_get(loader->config, "mask_token_sent"));
        if (!add_special(loader, (AddedToken){.content = mask ? mask : "<mask_1>"}))
            return false;
    } else if (loader->class->model != MODEL_SENTENCEPIECE && !add_model_symbols(loader)) {
        return false;
    }
    for (size_t i = 0; i < loader->reserved_count; i++) {
        if (!add_special(loader, (AddedToken){.content = reserved_name(loader, i).text}))
            return false;
    }
    return true;
}

TokenName reserved_name(const Loader *loader, size_t index)
{
    TokenName name;
    if (loader->class->layout == LAYOUT_PEGASUS)
        snprintf(name.text, sizeof name.text, "<unk_%zu>", index + 2);
    else
        snprintf(name.text, sizeof name.text, "<extra_id_%zu>", index);
    return name;
}

TokenName take_language(const Loader *loader, const char **rest)
{
    const int size = (int)strcspn(*rest, " ");
    const char *fence = loader->class->language_shape[0] == '_' ? "__" : "";
    TokenName name;
    snprintf(name.text, sizeof name.text, "%s%.*s%s", fence, size, *rest, fence);
    *rest += size + ((*rest)[size] == ' ');
    return name;
}

static bool add_class_languages(Loader *loader)
{
    const TokenizerClass *class = loader->class;
    const bool is_wmt21 = json_is_text(json_get(loader->config, "language_codes"), "wmt21");
    const char *rest = is_wmt21 ? class->wmt21_languages : class->languages;
    /* M2M100 numbers its languages from the end of vocab.json. */
    for (Token id = (Token)loader->tokenizer->vocab.count; rest && *rest; id++) {
        const TokenName name = take_language(loader, &rest);
        const AddedToken token = {name.text, id, .special = true};
        if (!(class->model == MODEL_SENTENCEPIECE ? put : add_special)(loader, token))
            return false;
    }
    return true;
}

bool load_added_tokens(Loader *loader)
{
    if (cJSON_IsTrue(json_get(loader->config, "split_special_tokens")))
        return error_set(loader->err, ERR_UNSUPPORTED, "split_special_tokens is not supported");
    if (cJSON_GetArraySize(json_get(loader->config, "fast_tokenizer_files")) > 0)
        return error_set(loader->err, ERR_UNSUPPORTED, "fast_tokenizer_files is not supported");
    return add_all_listed(loader) && add_roles(loader) && add_class_languages(loader) &&
           add_extras(loader, loader->config) && add_extras(loader, loader->special_map) &&
           add_class_extras(loader);
}

static bool keep_setting(Loader *loader, const char *key, const char **out)
{
    const char *text = cJSON_GetStringValue(json_get(loader->config, key));
    return !text || (*out = arena_copy(&loader->tokenizer->arena, text, strlen(text), loader->err));
}

static bool is_tag(Span piece)
{
    return span_starts_with(piece, span_of(">>")) &&
           span_find(piece, 0, span_of("<<")) + 2 == piece.size;
}

static bool load_tags(Loader *loader)
{
    const Vocab *vocab = &loader->tokenizer->vocab;
    Arena *arena = &loader->tokenizer->arena;
    TaggedLanguages *tagged = &loader->tokenizer->tagged;
    size_t count = 0;
    for (size_t id = 0; id < vocab->count; id++)
        count += is_tag(vocab->pieces[id].text);
    tagged->tags = arena_alloc(arena, count, sizeof *tagged->tags, loader->err);
    for (size_t id = 0; tagged->tags && id < vocab->count; id++) {
        const Span piece = vocab->pieces[id].text;
        if (is_tag(piece) && !(tagged->tags[tagged->tag_count++] =
                                   arena_copy(arena, piece.data + 2, piece.size - 4, loader->err)))
            return false;
    }
    return tagged->tags && keep_setting(loader, "source_lang", &tagged->source) &&
           keep_setting(loader, "target_lang", &tagged->target);
}

bool load_languages(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const AddedTokens *added = &tokenizer->added;
    Error *err = loader->err;
    if (!loader->class->language_shape)
        return !loader->class->has_tags || load_tags(loader);
    tokenizer->languages = arena_alloc(&tokenizer->arena, added->count, sizeof(Language), err);
    if (!tokenizer->languages)
        return false;
    for (size_t i = 0; i < added->count; i++) {
        const char *content = added->tokens[i].content;
        if (fnmatch(loader->class->language_shape, content, 0) != 0)
            continue;
        const size_t fence = content[0] == '_' ? 2 : 0;
        const char *code =
            arena_copy(&tokenizer->arena, content + fence, strlen(content) - 2 * fence, err);
        if (!code)
            return false;
        tokenizer->languages[tokenizer->language_count++] = (Language){code, added->tokens[i].id};
    }
    if (tokenizer->language_count == 0)
        return error_set(err, ERR_BAD_MODEL,
                         "the tokenizer's files list no language tokens; save it again with "
                         "transformers, which writes them");
    return keep_setting(loader, "src_lang", &tokenizer->default_language);
}
