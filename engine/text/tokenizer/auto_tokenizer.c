/* Opens a checkpoint's tokenizer the way AutoTokenizer does. */
#include <fnmatch.h>
#include <malloc.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/text/tokenizer/tokenizer.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

/* transformers writes 1e30 or Infinity for no limit. */
static const double LARGEST_REAL_LIMIT = 1e9;

static bool has_file(const Loader *loader, const char *name)
{
    return path_is_file(path_join(loader->folder, name).text);
}

static bool has_vocabulary(const Loader *loader)
{
    static const char *const names[] = {
        "tokenizer.json",  "spiece.model", "sentencepiece.bpe.model",
        "tokenizer.model", "source.spm",   "vocab.json",
        "vocab.txt"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (has_file(loader, names[i]))
            return true;
    }
    return false;
}

/* Leaves *out NULL when there is no such file. */
static bool read_optional(const Loader *loader, const char *name, cJSON **out)
{
    if (!has_file(loader, name))
        return true;
    *out = json_read_python_file(path_join(loader->folder, name).text, loader->err);
    return *out != NULL;
}

/* Leaves the class NULL when the folder has no tokenizer. */
static bool choose_class(Loader *loader, const char *model_type)
{
    cJSON *model_config = NULL;
    const cJSON *named = json_get(loader->config, "tokenizer_class");
    if (!named && !read_optional(loader, "config.json", &model_config))
        return false;
    const char *name = NULL;
    bool ok = json_read_string(named ? named : json_get(model_config, "tokenizer_class"), &name,
                               loader->err);
    if (ok && (has_vocabulary(loader) || (name && strcmp(name, "ByT5Tokenizer") == 0))) {
        loader->class = tokenizer_class_find(name, model_type, loader->err);
        ok = loader->class != NULL;
    }
    cJSON_Delete(model_config);
    return ok;
}

static bool read_files(Loader *loader, const char *model_type)
{
    if (!json_get(loader->config, "added_tokens_decoder") &&
        (!read_optional(loader, "special_tokens_map.json", &loader->special_map) ||
         !read_optional(loader, "added_tokens.json", &loader->older_added)))
        return false;
    if (!class_is_python(loader->class) && !read_optional(loader, "tokenizer.json", &loader->file))
        return false;
    if (loader->class->model == MODEL_OF_FILE && !loader->file)
        loader->class = tokenizer_class_find(NULL, model_type, loader->err);
    if (loader->class->model == MODEL_OF_FILE && !loader->file)
        return error_set(loader->err, ERR_UNSUPPORTED,
                         "without tokenizer.json, tokenizer_config.json must name a "
                         "tokenizer_class that reads the other files");

    /* Some byte-level checkpoints call themselves LlamaTokenizer, whose steps would garble them. */
    const cJSON *decoder = json_get(json_get(loader->file, "decoder"), "type");
    if (loader->class->byte_fallback && json_is_text(decoder, "ByteLevel"))
        loader->class = generic_tokenizer_class;
    return true;
}

static bool is_set(const Loader *loader, const char *key)
{
    return cJSON_IsTrue(json_get(loader->config, key));
}

static Prepend configured_prepend(const Loader *loader)
{
    const cJSON *setting = json_get(loader->config, "add_prefix_space");
    if (!(setting ? cJSON_IsTrue(setting) : loader->class->prefix_space))
        return PREPEND_NEVER;
    return loader->class->prefixes_all || is_set(loader, "legacy") ? PREPEND_ALWAYS : PREPEND_FIRST;
}

static bool add_class_steps(Loader *loader, const Step *steps)
{
    Tokenizer *tokenizer = loader->tokenizer;
    for (; steps->run; steps++) {
        Step step = *steps;
        if (step.prepend == PREPEND_CONFIGURED)
            step.prepend = configured_prepend(loader);
        if (step.run == normalize_charsmap) {
            step.data = loader->file ? read_charsmap(loader, json_get(loader->file, "normalizer"))
                                     : &tokenizer->source_model.charsmap;
            if (!step.data)
                return false;
        }
        if (!chain_add(&tokenizer->chain, step, loader->err))
            return false;
    }
    return true;
}

static bool load_chain(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const cJSON *file = loader->class->model == MODEL_OF_FILE ? loader->file : NULL;
    return added_tokens_add_step(&tokenizer->added, false, &tokenizer->chain, loader->err) &&
           add_class_steps(loader, loader->class->normalizers) &&
           (loader->class->model != MODEL_WORDPIECE ||
            add_bert_normalizer(loader, loader->config, "do_lower_case",
                                "tokenize_chinese_chars")) &&
           read_normalizer(loader, json_get(file, "normalizer")) &&
           added_tokens_add_step(&tokenizer->added, true, &tokenizer->chain, loader->err) &&
           add_class_steps(loader, loader->class->pretokenizers) &&
           read_pretokenizer(loader, json_get(file, "pre_tokenizer")) && load_model(loader);
}

static bool append_role_id(Loader *loader, Role role, TokenList *list)
{
    Token id = LANGUAGE_SLOT;
    return role == ROLE_NONE || ((role == ROLE_LANGUAGE || role_id(loader, role, &id)) &&
                                 token_list_append(list, &id, 1, loader->err));
}

static bool load_frame(Loader *loader)
{
    const TokenizerClass *class = loader->class;
    const bool legacy = class->legacy_frame.after[0] && is_set(loader, "legacy_behaviour");
    FrameRoles roles = legacy ? class->legacy_frame : class->frame;
    if (roles.after[0] == ROLE_NONE) {
        if (loader->file)
            return read_post_processor(loader, json_get(loader->file, "post_processor"));
        if (is_set(loader, "add_bos_token") && role_content(loader, ROLE_BOS))
            roles.before = ROLE_BOS;
        if (is_set(loader, "add_eos_token") && role_content(loader, ROLE_EOS))
            roles.after[0] = ROLE_EOS;
    }
    return append_role_id(loader, roles.before, &loader->tokenizer->before) &&
           append_role_id(loader, roles.after[0], &loader->tokenizer->after) &&
           append_role_id(loader, roles.after[1], &loader->tokenizer->after) &&
           frame_pairs(loader, class->pairs);
}

/* What only encoders are given: type ids, and tokens' ranges. tokenizer.json may add to these. */
static void load_encoder_settings(const Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const cJSON *names = json_get(loader->config, "model_input_names"), *name;
    tokenizer->gives_types = !names && loader->class->gives_types;
    cJSON_ArrayForEach (name, names)
        tokenizer->gives_types |= json_is_text(name, "token_type_ids");
    tokenizer->trims_ranges =
        loader->class->trims_ranges && !cJSON_IsFalse(json_get(loader->config, "trim_offsets"));
    tokenizer->keeps_prefix_range = configured_prepend(loader) != PREPEND_NEVER;
}

static bool load_decode_rules(Loader *loader)
{
    DecodeRules *rules = &loader->tokenizer->detokenizer.rules;
    *rules = loader->class->decoding;
    rules->drop_first_space &= configured_prepend(loader) != PREPEND_NEVER;
    if (loader->class->prefixes_all)
        rules->drop_first_marks = configured_prepend(loader) != PREPEND_NEVER;
    if (loader->class->model == MODEL_OF_FILE &&
        !read_decoder(loader, json_get(loader->file, "decoder")))
        return false;
    const bool is_bpe = loader->tokenizer->bpe.vocab != NULL;
    rules->clean_up =
        is_set(loader, "clean_up_tokenization_spaces") &&
        (!is_bpe ||
         is_set(loader, "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output"));
    return true;
}

/* GPT-2 and its like name their EOS as the unknown token, though they can spell anything. */
static Token find_unknown(const Loader *loader)
{
    const Tokenizer *tokenizer = loader->tokenizer;
    const char *name = role_content(loader, ROLE_UNK);
    const AddedToken *token = name ? added_tokens_find(&tokenizer->added, name) : NULL;
    if (!token)
        return tokenizer->bpe.vocab ? tokenizer->bpe.unknown : tokenizer->unknown;
    static const Role others[] = {ROLE_BOS, ROLE_EOS, ROLE_PAD};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        const char *other = role_content(loader, others[i]);
        if (other && strcmp(name, other) == 0)
            return NO_TOKEN;
    }
    return token->id;
}

static bool load_pieces(Loader *loader)
{
    Tokenizer *tokenizer = loader->tokenizer;
    const bool has_own = tokenizer->target_vocab.count > 0;
    const Vocab *vocab = has_own ? &tokenizer->target_vocab : &tokenizer->vocab;
    const size_t count = size_max(vocab->count, (size_t)tokenizer->added.next_id);
    Span *pieces = arena_alloc(&tokenizer->arena, count, sizeof *pieces, loader->err);
    tokenizer->is_control = arena_alloc(&tokenizer->arena, size_max(count, tokenizer->vocab.count),
                                        sizeof(bool), loader->err);
    if (!pieces || !tokenizer->is_control)
        return false;
    tokenizer->detokenizer.pieces = pieces;
    tokenizer->detokenizer.id_count = count;
    tokenizer->detokenizer.unknown = find_unknown(loader);
    for (size_t id = 0; id < vocab->count; id++)
        pieces[id] = vocab->pieces[id].text;

    /* SentencePiece decodes its control pieces to nothing. */
    const SentencePiece *model = has_own ? &tokenizer->target_model : &tokenizer->source_model;
    for (size_t i = 0; loader->class->model == MODEL_SENTENCEPIECE && i < model->vocab.count; i++) {
        const Span text = model->vocab.pieces[i].text;
        const Token id = model->kinds[i] == PIECE_CONTROL ? vocab_find(vocab, text) : NO_TOKEN;
        if (id != NO_TOKEN)
            pieces[id] = (Span){0};
    }
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        const AddedToken *token = &tokenizer->added.tokens[i];
        const char *shape = loader->class->silent_shape;
        const bool is_silent =
            token->special || (shape && fnmatch(shape, token->text.data, 0) == 0);
        pieces[token->id] = is_silent ? (Span){0} : token->text;
        tokenizer->is_control[token->id] = token->special;
    }
    return true;
}

static bool load_max_length(Loader *loader)
{
    double limit = (double)loader->class->max_length;
    const cJSON *setting = json_get(loader->config, "model_max_length");
    if (!setting)
        setting = json_get(loader->config, "max_len");
    if (cJSON_IsNumber(setting))
        limit = setting->valuedouble;
    else if (!json_read_number(setting, &limit, loader->err))
        return false;
    loader->tokenizer->max_length = limit > 0 && limit <= LARGEST_REAL_LIMIT ? (size_t)limit : 0;
    return true;
}

/* Makes the tokenizer of the files, if they were read, and frees them. */
static Tokenizer *build(Loader *loader, bool files_are_read)
{
    Error *err = loader->err;
    loader->tokenizer = files_are_read ? mem_alloc(1, sizeof *loader->tokenizer, err) : NULL;
    if (loader->tokenizer) {
        loader->tokenizer->class = loader->class;
        load_encoder_settings(loader);
    }
    const bool ok = loader->tokenizer && load_vocab(loader) && load_added_tokens(loader) &&
                    load_languages(loader) && load_chain(loader) && load_frame(loader) &&
                    load_decode_rules(loader) && load_pieces(loader) && load_max_length(loader);
    if (ok)
        load_role_contents(loader);
    cJSON_Delete(loader->config);
    cJSON_Delete(loader->special_map);
    cJSON_Delete(loader->older_added);
    cJSON_Delete(loader->file);
    malloc_trim(0); /* the parsed files were many times the size of what is kept */
    if (ok)
        return loader->tokenizer;
    tokenizer_close(loader->tokenizer);
    if (err->code == ERR_INVALID || err->code == ERR_NOT_FOUND)
        err->code = ERR_BAD_MODEL;
    return NULL;
}

bool tokenizer_open(const char *folder, const char *model_type, Tokenizer **out, Error *err)
{
    *out = NULL;
    Loader loader = {.folder = folder, .err = err};
    const bool chosen = read_optional(&loader, "tokenizer_config.json", &loader.config) &&
                        choose_class(&loader, model_type);
    if (chosen && !loader.class) {
        cJSON_Delete(loader.config);
        return true;
    }
    *out = build(&loader, chosen && read_files(&loader, model_type));
    return *out || error_prefix(err, "tokenizer");
}

Tokenizer *tokenizer_open_file(const char *path, Error *err)
{
    Loader loader = {
        .class = generic_tokenizer_class, .file = json_read_python_file(path, err), .err = err};
    return build(&loader, loader.file != NULL);
}

void tokenizer_close(Tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    spellings_free(tokenizer->spellings);
    chain_free(&tokenizer->chain);
    chain_free(&tokenizer->target_chain);
    sentencepiece_free(&tokenizer->source_model);
    sentencepiece_free(&tokenizer->target_model);
    vocab_free(&tokenizer->vocab);
    vocab_free(&tokenizer->target_vocab);
    bpe_free(&tokenizer->bpe);
    added_tokens_free(&tokenizer->added);
    token_list_free(&tokenizer->before);
    token_list_free(&tokenizer->after);
    token_list_free(&tokenizer->pair);
    token_list_free(&tokenizer->pair_types);
    arena_free(&tokenizer->arena);
    free(tokenizer);
}
