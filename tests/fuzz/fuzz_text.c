/* Gives any text to the sentence splitter, and any text or ids to each kind of tokenizer. */
#include <glob.h>

#include "engine/text/segment/sentences.h"
#include "engine/text/span.h"
#include "tests/fuzz/fuzz.h"

static Tokenizer *tokenizers[32];
static size_t tokenizer_count;

static void open_fixtures(void)
{
    glob_t folders;
    promise(glob("tests/fixtures/tokenizers/*", 0, NULL, &folders) == 0, "fixtures can be listed");
    for (; tokenizer_count < folders.gl_pathc; tokenizer_count++) {
        Error err;
        promise(tokenizer_open(folders.gl_pathv[tokenizer_count], "", &tokenizers[tokenizer_count],
                               &err),
                "a fixture opens");
    }
    globfree(&folders);
}

static void check_sentences(Span text)
{
    size_t done = 0;
    for (size_t start, end; sentence_next(text.data, text.size, done, &start, &end); done = end)
        promise(start == spaces_end(text, done) && start < end && end <= text.size &&
                    spaces_start(text, start, end) == end,
                "sentences are trimmed and in order");
    promise(spaces_end(text, done) == text.size, "no text is dropped");
}

static void check_ranges(const Tokenizer *tokenizer, Span text)
{
    TokenList ids = {0};
    RangeList ranges = {0};
    Error err;
    promise(tokenizer_locate(tokenizer, text, &ids, &ranges, &err) && ranges.count == ids.count,
            "each token has a range");
    for (size_t i = 0; i < ranges.count; i++) {
        const TextRange range = ranges.items[i];
        const size_t size = range.end - range.start;
        promise(range.start <= range.end && range.end <= text.size &&
                    utf8_valid_prefix(text.data + range.start, size) == size,
                "a range is whole characters of the text");
    }
    token_list_free(&ids);
    free(ranges.items);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (tokenizer_count == 0)
        open_fixtures();
    promise(tokenizer_count > 0, "there are fixtures");
    const Tokenizer *tokenizer = tokenizers[size % tokenizer_count];
    const Span text = {(const char *)data, utf8_valid_prefix((const char *)data, size)};
    check_sentences(text);
    promise(check_round_trip(tokenizer, text.data, text.size), "any UTF-8 encodes");
    check_ranges(tokenizer, text);
    promise(tokenizer_tag_size(tokenizer, (const char *)data, size) <= size,
            "a tag is in its text");

    TokenList ids = {0};
    Error err;
    for (size_t i = 0; i + 1 < size; i += 2)
        token_list_append(&ids, &(Token){(data[i] & 1) << 8 | data[i + 1]}, 1, &err);
    check_decoding(tokenizer, &ids);
    token_list_free(&ids);
    return 0;
}
