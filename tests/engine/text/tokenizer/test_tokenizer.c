#include "engine/text/tokenizer/tokenizer.h"

#include <dirent.h>
#include <unistd.h>

#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "tests/support/scratch.h"
#include "tests/support/testing.h"

#define FIXTURES "tests/fixtures/tokenizers"

static Error err;

/* A tokenizer, and what AutoTokenizer gave for it. */
typedef struct {
    const char *name;
    Tokenizer *tokenizer;
    cJSON *expected;
    EncodeOptions options;
} Fixture;

static const char *text_of(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(json_get(object, key));
}

static Fixture open_fixture(const char *folder)
{
    Fixture fixture = {.name = path_basename(folder)};
    fixture.expected = json_read_file(path_join(folder, "expected.json").text, &err);
    assert_ok(fixture.expected, err);
    assert_ok(
        tokenizer_open(folder, text_of(fixture.expected, "model_type"), &fixture.tokenizer, &err),
        err);
    const char *language = text_of(fixture.expected, "language");
    assert_int_equal(tokenizer_has_languages(fixture.tokenizer), language != NULL);
    assert_ok(!language || tokenizer_language(fixture.tokenizer, "source_lang", language,
                                              &fixture.options.source_lang, &err),
              err);
    return fixture;
}

static void close_fixture(Fixture *fixture)
{
    tokenizer_close(fixture->tokenizer);
    cJSON_Delete(fixture->expected);
}

static TokenList ids_of(const cJSON *list)
{
    TokenList ids = {0};
    const cJSON *id;
    cJSON_ArrayForEach (id, list)
        assert_ok(token_list_append(&ids, &(Token){id->valueint}, 1, &err), err);
    return ids;
}

/* Gives the count before any cut. */
static size_t check_encoding(const Fixture *fixture, const char *text, EncodeOptions options,
                             const cJSON *list)
{
    TokenList ids = {0}, expected = ids_of(list);
    size_t uncut = 0;
    options.source_lang = fixture->options.source_lang;
    assert_ok(
        tokenizer_encode(fixture->tokenizer, text, strlen(text), &options, &ids, &uncut, &err),
        err);
    require(ids.count == expected.count, "%s: '%s' has %zu ids", fixture->name, text, ids.count);
    for (size_t i = 0; i < ids.count; i++)
        require(ids.ids[i] == expected.ids[i], "%s: '%s' differs at %zu", fixture->name, text, i);
    token_list_free(&ids);
    token_list_free(&expected);
    return uncut;
}

static void check_decoding(const Fixture *fixture, const cJSON *list, const char *expected)
{
    TokenList ids = ids_of(list);
    Buffer text = {0};
    assert_ok(tokenizer_decode(fixture->tokenizer, ids.ids, ids.count, &text, &err), err);
    assert_string_equal(buffer_text(&text), expected);

    buffer_resize(&text, 0);
    TextStream *stream = text_stream_open(fixture->tokenizer, &err);
    for (size_t i = 0; i < ids.count; i++) {
        assert_ok(text_stream_push(stream, &ids.ids[i], 1, false, &text, &err), err);
        assert_int_equal(utf8_valid_prefix(text.data, text.size), text.size);
    }
    assert_ok(text_stream_push(stream, NULL, 0, true, &text, &err), err);
    assert_string_equal(buffer_text(&text), expected);
    text_stream_close(stream);
    buffer_free(&text);
    token_list_free(&ids);
}

static void check_fixture(const Fixture *fixture)
{
    const cJSON *expected = fixture->expected, *cases = json_get(expected, "cases"), *item;
    assert_true(cJSON_GetArraySize(cases) > 30);
    cJSON_ArrayForEach (item, cases) {
        if (text_of(item, "text"))
            check_encoding(fixture, text_of(item, "text"), fixture->options, json_get(item, "ids"));
        if (text_of(item, "decoded"))
            check_decoding(fixture, json_get(item, "ids"), text_of(item, "decoded"));
    }
    const char *sentence = text_of(expected, "sentence");
    const size_t bare = check_encoding(fixture, sentence, (EncodeOptions){.bare = true},
                                       json_get(expected, "bare"));
    check_encoding(fixture, sentence, (EncodeOptions){.bare = true, .target = true},
                   json_get(expected, "target"));
    const size_t uncut = check_encoding(fixture, sentence, (EncodeOptions){.max_tokens = 5},
                                        json_get(expected, "cut_to_5"));
    assert_in_range(uncut, bare, bare + 2);
}

static void for_each_fixture(void (*check)(const Fixture *fixture))
{
    DIR *listing = opendir(FIXTURES);
    require(listing, "cannot list " FIXTURES);
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (entry->d_name[0] == '.')
            continue;
        const Path folder = path_join(FIXTURES, entry->d_name);
        Fixture fixture = open_fixture(folder.text);
        check(&fixture);
        close_fixture(&fixture);
    }
    closedir(listing);
}

static void agrees_with_transformers(void **state)
{
    (void)state;
    for_each_fixture(check_fixture);
}

static void assert_same_ids(const Fixture *fixture, const TokenList *ids, const cJSON *list)
{
    TokenList expected = ids_of(list);
    require(ids->count == expected.count, "%s: %zu ids", fixture->name, ids->count);
    for (size_t i = 0; i < ids->count; i++)
        require(ids->ids[i] == expected.ids[i], "%s: differs at %zu", fixture->name, i);
    token_list_free(&expected);
}

static void check_ranges(const Fixture *fixture)
{
    const cJSON *cases = json_get(fixture->expected, "located"), *item;
    cJSON_ArrayForEach (item, cases) {
        const char *text = text_of(item, "text");
        TokenList ids = {0}, bounds = ids_of(json_get(item, "ranges"));
        RangeList ranges = {0};
        assert_ok(tokenizer_locate(fixture->tokenizer, span_of(text), &ids, &ranges, &err), err);
        assert_same_ids(fixture, &ids, json_get(item, "ids"));
        assert_int_equal(2 * ranges.count, bounds.count);
        for (size_t i = 0; i < ranges.count; i++)
            require((Token)ranges.items[i].start == bounds.ids[2 * i] &&
                        (Token)ranges.items[i].end == bounds.ids[2 * i + 1],
                    "%s: token %zu of '%s' is at %u to %u", fixture->name, i, text,
                    ranges.items[i].start, ranges.items[i].end);
        token_list_free(&ids);
        token_list_free(&bounds);
        free(ranges.items);
    }
}

static void traces_tokens_to_their_characters(void **state)
{
    (void)state;
    for_each_fixture(check_ranges);
}

static TokenList plain_ids(const Fixture *fixture, const char *text)
{
    TokenList ids = {0};
    const EncodeOptions options = {.bare = true, .plain = true};
    assert_ok(tokenizer_encode(fixture->tokenizer, text, strlen(text), &options, &ids, NULL, &err),
              err);
    return ids;
}

static void check_pairs(const Fixture *fixture)
{
    const cJSON *cases = json_get(fixture->expected, "pairs"), *item;
    cJSON_ArrayForEach (item, cases) {
        const cJSON *texts = json_get(item, "texts");
        TokenList first = plain_ids(fixture, texts->child->valuestring);
        TokenList second = plain_ids(fixture, texts->child->next->valuestring);
        const size_t limit = (size_t)json_get(item, "limit")->valueint;
        cut_pair(&first, &second, limit - tokenizer_frame_size(fixture->tokenizer, true));
        FramedText framed = {0};
        assert_ok(tokenizer_frame(fixture->tokenizer, &first, &second, &framed, &err), err);
        assert_same_ids(fixture, &framed.ids, json_get(item, "ids"));
        assert_same_ids(fixture, &framed.types, json_get(item, "types"));
        token_list_free(&first);
        token_list_free(&second);
        token_list_free(&framed.ids);
        token_list_free(&framed.types);
    }
}

static void frames_and_cuts_pairs(void **state)
{
    (void)state;
    for_each_fixture(check_pairs);
}

/* Unigram's vocabularies have these as pieces too. */
static void check_plain_text(const Fixture *fixture)
{
    TokenList ids = plain_ids(fixture, "<s>a</s> <pad> <mask> [CLS][SEP] <|endoftext|> "
                                       "<|im_start|> <extra_id_0> de_DE <\x1f/s>");
    assert_true(ids.count > 10);
    for (size_t i = 0; i < ids.count; i++)
        require(tokenizer_is_unknown(fixture->tokenizer, ids.ids[i]) ||
                    !tokenizer_is_special(fixture->tokenizer, ids.ids[i]),
                "%s: token %zu is special", fixture->name, i);
    token_list_free(&ids);
}

static void plain_text_gives_no_special_token(void **state)
{
    (void)state;
    for_each_fixture(check_plain_text);
}

/* In quadratic time, this would not finish. */
static void check_long_word(const Fixture *fixture)
{
    Buffer word = {0};
    while (word.size < MEBIBYTE / 4)
        buffer_append_text(&word, "the");
    while (word.size < MEBIBYTE / 2)
        buffer_append_text(&word, "\xCC\x87\xCC\xA3"); /* marks that normal forms reorder */
    TokenList ids = {0};
    assert_ok(tokenizer_encode(fixture->tokenizer, word.data, word.size, &fixture->options, &ids,
                               NULL, &err),
              err);
    /* To WordPiece it is one unknown word. */
    assert_true(tokenizer_marks_continuations(fixture->tokenizer) ? ids.count == 3
                                                                  : ids.count > MEBIBYTE / 16);
    token_list_free(&ids);
    buffer_free(&word);
}

static void takes_a_long_word(void **state)
{
    (void)state;
    for_each_fixture(check_long_word);
}

static void check_prompt_stream(const Fixture *fixture)
{
    TokenList ids = ids_of(json_get(fixture->expected, "target"));
    assert_ok(token_list_append(&ids, (Token[]){-1, INT32_MAX}, 2, &err), err);
    Buffer text = {0};
    TextStream *stream = text_stream_open(fixture->tokenizer, &err);
    assert_ok(text_stream_push(stream, ids.ids, ids.count, false, &text, &err), err);
    const char *sentence = text_of(fixture->expected, "sentence");
    const bool is_uncased = text.data[0] == 't';
    assert_string_equal(buffer_text(&text) + is_uncased, sentence + is_uncased);
    text_stream_close(stream);
    buffer_free(&text);
    token_list_free(&ids);
}

static void streams_hold_back_no_plain_text(void **state)
{
    (void)state;
    for_each_fixture(check_prompt_stream);
}

static void lists_language_choices(void **state)
{
    (void)state;
    Fixture m2m100 = open_fixture(FIXTURES "/m2m100"), mbart = open_fixture(FIXTURES "/mbart50");
    Token id;
    assert_refused(tokenizer_language(m2m100.tokenizer, "target_lang", "de_DE", &id, &err), err,
                   ERR_INVALID, "'target_lang' cannot be 'de_DE'; the choices are af, am");
    assert_refused(tokenizer_language(m2m100.tokenizer, "source_lang", NULL, &id, &err), err,
                   ERR_INVALID, "needs 'source_lang'; the choices are af");
    assert_refused(tokenizer_language(mbart.tokenizer, "target_lang", NULL, &id, &err), err,
                   ERR_INVALID, "sl_SI");
    assert_ok(tokenizer_language(mbart.tokenizer, "target_lang", "EN_xx", &id, &err), err);
    assert_int_equal(tokenizer_saved_language(mbart.tokenizer), id);
    close_fixture(&m2m100);
    close_fixture(&mbart);
}

static void measures_tags_and_limits(void **state)
{
    (void)state;
    Fixture marian = open_fixture(FIXTURES "/marian"), bart = open_fixture(FIXTURES "/bart");
    assert_int_equal(tokenizer_tag_size(marian.tokenizer, ">>de<<  Hi", 10), 8);
    assert_int_equal(tokenizer_tag_size(marian.tokenizer, ">> a <<", 7), 0);
    assert_int_equal(tokenizer_tag_size(bart.tokenizer, ">>de<< Hi", 9), 0);
    assert_int_equal(tokenizer_max_length(marian.tokenizer), 512);
    assert_int_equal(tokenizer_max_length(bart.tokenizer), 0);

    TokenList ids = {0};
    const EncodeOptions tight = {.max_tokens = 1};
    assert_refused(tokenizer_encode(bart.tokenizer, "a\xFF", 2, &tight, &ids, NULL, &err), err,
                   ERR_INVALID, "not UTF-8");
    assert_refused(tokenizer_encode(bart.tokenizer, "a", 1, &tight, &ids, NULL, &err), err,
                   ERR_INVALID, "at least 2 tokens");
    token_list_free(&ids);
    close_fixture(&marian);
    close_fixture(&bart);
}

/* A copy of a fixture, with `new` for each `old` in one of its files. */
static Path edited(const char *fixture, const char *name, const char *old, const char *new)
{
    const Path copy = scratch_copy(path_join(FIXTURES, fixture).text);
    FileBytes file;
    assert_ok(file_read(path_join(copy.text, name).text, &file, &err), err);
    Buffer text = {0};
    const char *at = file.data, *end = file.data + file.size;
    for (const char *found; (found = memmem(at, (size_t)(end - at), old, strlen(old)));
         at = found + strlen(old)) {
        buffer_append(&text, at, (size_t)(found - at));
        buffer_append_text(&text, new);
    }
    require(at > file.data, "%s has no '%s'", name, old);
    buffer_append(&text, at, (size_t)(end - at));
    file_bytes_free(&file);
    scratch_write(copy.text, name, text.data, text.size);
    buffer_free(&text);
    return copy;
}

static void reads_files_as_people_save_them(void **state)
{
    (void)state;
    const Path copies[] = {
        edited("gpt2", "merges.txt", "\n", "\r\n\r\n"),
        edited("gpt2", "merges.txt", "\n", "\r"),
        edited("gpt2", "merges.txt", "\n", " \t\n  \n"),
        edited("gpt2", "merges.txt", "#version", "\xEF\xBB\xBF#version"),
        edited("bert", "vocab.txt", "\n", " \r\n"),
        edited("bert", "vocab.txt", "[PAD]", "\xEF\xBB\xBF[PAD]"),
        edited("modernbert", "tokenizer_config.json", "PreTrained", "Bert"),
        edited("gpt2", "tokenizer_config.json", "\"GPT2Tokenizer\"", "null"),
        edited("t5", "tokenizer_config.json", "T5Tokenizer", "T5TokenizerFast"),
        edited("mt5", "tokenizer_config.json", "T5Tokenizer", "MT5Tokenizer"),
        edited("t5", "tokenizer_config.json", "\"eos_token\"", "\"eos_token\":\"a\",\"eos_token\""),
        edited("marian", "vocab.json", "\"!\":4", "\"!\":5,\"!\":4"),
        edited("qwen2", "tokenizer_config.json", "Qwen2Tokenizer", "LlamaTokenizer"),
    };
    for (size_t i = 0; i < COUNT_OF(copies); i++) {
        Fixture fixture = open_fixture(copies[i].text);
        check_fixture(&fixture);
        close_fixture(&fixture);
    }
}

static void assert_ids(const Path *folder, const char *text, const char *ids)
{
    Fixture fixture = open_fixture(folder->text);
    cJSON *list = json_parse(ids, strlen(ids), &err);
    check_encoding(&fixture, text, fixture.options, list);
    cJSON_Delete(list);
    close_fixture(&fixture);
}

/* Here and in the next two, the ids are AutoTokenizer's for the same files. */
static void adds_the_tokens_of_added_tokens_json(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"t5", "{\"<b>\": 143, \"<a>\": 142, \"<c>\": 1}", "[142, 143, 4, 2, 117, 2, 1]"},
        {"llama3", "{\"<b>\": 385, \"<a>\": 384, \"<c>\": 1}", "[0, 384, 385, 29, 68, 31]"},
        {"bart", "{\"<b>\": 385, \"<a>\": 384, \"<c>\": 2}", "[0, 384, 385, 32, 71, 34, 2]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Path copy = scratch_copy(path_join(FIXTURES, cases[i][0]).text);
        scratch_write(copy.text, "added_tokens.json", cases[i][1], strlen(cases[i][1]));
        assert_ids(&copy, "<a><b><c>", cases[i][2]);
    }
}

static void reads_byt5_as_it_was_published(void **state)
{
    (void)state;
    const Path plain = path_join(FIXTURES, "byt5");
    assert_ids(&plain, "a </s>", "[100, 1]");
    const Path older =
        edited("byt5", "tokenizer_config.json", "125",
               "2, \"eos_token\": {\"content\": \"</s>\", \"lstrip\": false, \"normalized\": true},"
               "\"additional_special_tokens\": [\"<extra_id_0>\", \"<extra_id_1>\"]");
    assert_ids(&older, "a </s> é<extra_id_1>", "[100, 35, 1, 35, 198, 172, 260, 1]");
}

static void a_piece_may_hold_a_nul(void **state)
{
    (void)state;
    const Path copy = edited("marian", "vocab.json", "\"!\":4", "\"a\\u0000b\":4");
    Fixture fixture = open_fixture(copy.text);
    Buffer text = {0};
    assert_ok(tokenizer_decode(fixture.tokenizer, &(Token){4}, 1, &text, &err), err);
    assert_int_equal(text.size, 3);
    assert_memory_equal(text.data, "a\0b", 3);
    buffer_free(&text);
    close_fixture(&fixture);
}

static void refuses_by_name(void **state)
{
    (void)state;
    static const struct {
        const char *fixture, *file, *old, *new;
        ErrorCode code;
        const char *message;
    } cases[] = {
        {"t5", "tokenizer_config.json", "T5Tok", "XLNetTok", ERR_UNSUPPORTED, "'XLNetTokenizer'"},
        {"t5", "tokenizer.json", "\"vocab\":", "\"vocab\"", ERR_BAD_MODEL, "tokenizer.json"},
        {"t5", "tokenizer.json", "charsmap\":\"", "charsmap\":\"////", ERR_BAD_MODEL, "rules"},
        {"llama3", "tokenizer.json", "\"BPE\"", "\"Letters\"", ERR_UNSUPPORTED, "'Letters'"},
        {"bert", "vocab.txt", "[UNK]", "[unk]", ERR_BAD_MODEL, "lacks its unknown token"},
        {"bert", "vocab.txt", "[UNK]", "\xFF", ERR_BAD_MODEL, "vocab.txt: it is not UTF-8"},
        {"bert", "vocab.txt", "\n", "\r", ERR_BAD_MODEL, "a piece on each line"},
        {"llama3", "tokenizer.json", "Isolated", "Contiguous", ERR_UNSUPPORTED, "'behavior'"},
        {"llama3", "tokenizer.json", "(?i:", "(((", ERR_UNSUPPORTED, "pattern"},
        {"llama3", "tokenizer.json", "\"dropout\":null", "\"dropout\":0.1", ERR_UNSUPPORTED,
         "'dropout'"},
        {"generic-bpe", "tokenizer.json", "NFKD", "Nmt", ERR_UNSUPPORTED, "normalizer 'Nmt'"},
        {"generic-bpe", "tokenizer.json", "\"Fuse\"", "\"CTC\"", ERR_UNSUPPORTED, "decoder 'CTC'"},
        {"gpt2", "merges.txt", "#version:", "zz", ERR_BAD_MODEL, "merges.txt: merge 1"},
        {"marian", "source.spm", "\n", "\x0F", ERR_BAD_MODEL, "source.spm"},
        {"marian", "vocab.json", "\"<unk>\":1", "\"<unk>\":-1", ERR_BAD_MODEL, "vocab.json"},
    };
    Tokenizer *tokenizer;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const Path copy = edited(cases[i].fixture, cases[i].file, cases[i].old, cases[i].new);
        assert_refused(tokenizer_open(copy.text, "", &tokenizer, &err), err, cases[i].code,
                       cases[i].message);
    }
    const Path partial = scratch_copy(FIXTURES "/gpt2");
    unlink(path_join(partial.text, "merges.txt").text);
    assert_refused(tokenizer_open(partial.text, "gpt2", &tokenizer, &err), err, ERR_BAD_MODEL,
                   "merges.txt");
    assert_ok(tokenizer_open(scratch_folder().text, "t5", &tokenizer, &err), err);
    assert_null(tokenizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_transformers),
        cmocka_unit_test(traces_tokens_to_their_characters),
        cmocka_unit_test(frames_and_cuts_pairs),
        cmocka_unit_test(plain_text_gives_no_special_token),
        cmocka_unit_test(takes_a_long_word),
        cmocka_unit_test(streams_hold_back_no_plain_text),
        cmocka_unit_test(lists_language_choices),
        cmocka_unit_test(measures_tags_and_limits),
        cmocka_unit_test(reads_files_as_people_save_them),
        cmocka_unit_test(adds_the_tokens_of_added_tokens_json),
        cmocka_unit_test(reads_byt5_as_it_was_published),
        cmocka_unit_test(a_piece_may_hold_a_nul),
        cmocka_unit_test(refuses_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
