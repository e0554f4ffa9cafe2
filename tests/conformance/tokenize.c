/* Usage: tokenize FOLDER MODEL_TYPE [SOURCE_LANG]
 * Answers each line of input with one of output, for check_tokenizers.py:
 *   encode HEX    the ids of the text
 *   target HEX    the ids of output text, without special tokens
 *   locate HEX    the ids of plain text, then the start and end of each
 *   decode IDS    the text in hex, then each piece of the same ids streamed one by one
 *   time          the seconds spent in the tokenizer since the last such line */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/text/tokenizer/tokenizer.h"

typedef struct {
    Tokenizer *tokenizer;
    Token source_lang;
    double seconds;
    Error err;
} Session;

static void print_hex(const Buffer *text)
{
    for (size_t i = 0; i < text->size; i++)
        printf("%02x", (unsigned char)text->data[i]);
}

/* In place. Gives the text's size. */
static size_t read_hex(char *hex)
{
    size_t size = 0;
    for (const char *at = hex; at[0] != '\n'; at += 2)
        hex[size++] = (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
    return size;
}

static bool locate(Session *session, char *hex)
{
    TokenList ids = {0};
    RangeList ranges = {0};
    const Span text = {hex, read_hex(hex)};
    const bool ok = tokenizer_locate(session->tokenizer, text, &ids, &ranges, &session->err);
    for (size_t i = 0; i < ids.count; i++)
        printf("%d ", ids.ids[i]);
    for (size_t i = 0; i < ranges.count; i++)
        printf("%u %u ", ranges.items[i].start, ranges.items[i].end);
    token_list_free(&ids);
    free(ranges.items);
    return ok;
}

static bool encode(Session *session, char *hex, bool target)
{
    const size_t size = read_hex(hex);
    const EncodeOptions options = {
        .bare = target, .target = target, .source_lang = session->source_lang};
    TokenList ids = {0};
    const double start = clock_seconds();
    const bool ok =
        tokenizer_encode(session->tokenizer, hex, size, &options, &ids, NULL, &session->err);
    session->seconds += clock_seconds() - start;
    for (size_t i = 0; i < ids.count; i++)
        printf("%d ", ids.ids[i]);
    token_list_free(&ids);
    return ok;
}

static bool decode(Session *session, char *numbers)
{
    Error *err = &session->err;
    TokenList ids = {0};
    bool ok = true;
    while (ok && *numbers != '\n')
        ok = token_list_append(&ids, &(Token){(Token)strtol(numbers, &numbers, 10)}, 1, err);

    Buffer text = {0};
    ok = ok && tokenizer_decode(session->tokenizer, ids.ids, ids.count, &text, err);
    print_hex(&text);
    TextStream *stream = text_stream_open(session->tokenizer, err);
    for (size_t i = 0; ok && stream && i < ids.count; i++) {
        buffer_resize(&text, 0);
        ok = text_stream_push(stream, &ids.ids[i], 1, i + 1 == ids.count, &text, err);
        putchar(',');
        print_hex(&text);
    }
    ok &= stream != NULL;
    text_stream_close(stream);
    buffer_free(&text);
    token_list_free(&ids);
    return ok;
}

static bool answer(Session *session, char *line)
{
    char *argument = line + strcspn(line, " \n");
    argument += *argument == ' ';
    if (strncmp(line, "decode", 6) == 0)
        return decode(session, argument);
    if (strncmp(line, "locate", 6) == 0)
        return locate(session, argument);
    if (strncmp(line, "time", 4) != 0)
        return encode(session, argument, strncmp(line, "target", 6) == 0);
    printf("%.6f", session->seconds);
    session->seconds = 0;
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return EXIT_FAILURE;
    Session session = {.err.message = "the folder has no tokenizer"};
    const double start = clock_seconds();
    bool ok =
        tokenizer_open(argv[1], argv[2], &session.tokenizer, &session.err) && session.tokenizer;
    session.seconds = clock_seconds() - start;
    if (ok && tokenizer_has_languages(session.tokenizer))
        ok = tokenizer_language(session.tokenizer, "source_lang", argv[3], &session.source_lang,
                                &session.err);

    char *line = NULL;
    size_t capacity = 0;
    while (ok && getline(&line, &capacity, stdin) > 0) {
        ok = answer(&session, line);
        putchar('\n');
    }
    free(line);
    tokenizer_close(session.tokenizer);
    if (!ok)
        fprintf(stderr, "%s\n", session.err.message);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
