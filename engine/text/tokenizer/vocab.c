#include "engine/text/tokenizer/vocab.h"

#include <stdio.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/base/utf8.h"

static bool vocab_put(Vocab *vocab, Span text, Token id, double score, Error *err)
{
    if (id < 0 || id > LARGEST_TOKEN)
        return error_set(err, ERR_BAD_MODEL, "token ids go from 0 to %d, not %d", LARGEST_TOKEN,
                         id);
    const char *copy = arena_copy(&vocab->texts, text.data, text.size, err);
    if (!copy || !ARRAY_RESERVE(vocab->pieces, vocab->capacity, (size_t)id + 1, err))
        return false;
    while (vocab->count <= (size_t)id)
        vocab->pieces[vocab->count++] = (Piece){0};
    vocab->pieces[id] = (Piece){{copy, text.size}, score};
    return string_map_put(&vocab->ids, copy, text.size, id, err);
}

bool vocab_append(Vocab *vocab, Span text, double score, Error *err)
{
    return vocab_put(vocab, text, (Token)vocab->count, score, err);
}

static bool read_scored_piece(Vocab *vocab, const cJSON *pair, Error *err)
{
    const cJSON *text = cJSON_GetArrayItem(pair, 0), *score = cJSON_GetArrayItem(pair, 1);
    if (!cJSON_IsString(text) || !cJSON_IsNumber(score))
        return error_set(err, ERR_BAD_MODEL, "vocabulary entry %zu is not a piece and a score",
                         vocab->count);
    return vocab_append(vocab, take_json_piece(text->valuestring), score->valuedouble, err);
}

static bool read_numbered_piece(Vocab *vocab, const cJSON *member, Error *err)
{
    int64_t id = 0;
    return json_read_integer(member, 0, LARGEST_TOKEN, &id, err) &&
           vocab_put(vocab, take_json_piece(member->string), (Token)id, 0, err);
}

bool vocab_read_json(Vocab *vocab, const cJSON *json, Error *err)
{
    if (!json || !json->child)
        return error_set(err, ERR_BAD_MODEL, "the vocabulary is missing or empty");
    const cJSON *item;
    cJSON_ArrayForEach (item, json) {
        if (!(item->string ? read_numbered_piece : read_scored_piece)(vocab, item, err))
            return false;
    }
    return true;
}

bool vocab_read_file(Vocab *vocab, const char *path, Error *err)
{
    cJSON *json = json_read_python_file(path, err);
    if (!json)
        return false;
    const bool ok = vocab_read_json(vocab, json, err);
    cJSON_Delete(json);
    return ok || error_prefix(err, "%s", path_basename(path));
}

static bool append_lines(Vocab *vocab, Span text, Error *err)
{
    if (utf8_valid_prefix(text.data, text.size) < text.size)
        return error_set(err, ERR_BAD_MODEL, "it is not UTF-8");
    text = span_from(text, utf8_bom_size(text.data, text.size));
    text.size = spaces_start(text, 0, text.size);
    for (size_t at = 0, end; at < text.size; at = end + 1) {
        end = span_find(text, at, span_of("\n"));
        if (!vocab_append(vocab, span_slice(text, at, spaces_start(text, at, end)), 0, err))
            return false;
    }
    return vocab->count > 1 || error_set(err, ERR_BAD_MODEL, "it needs a piece on each line");
}

bool vocab_read_lines(Vocab *vocab, const char *path, Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return false;
    const bool ok = file_refuse_lfs_pointer(&file, err) &&
                    append_lines(vocab, (Span){file.data, file.size}, err);
    file_bytes_free(&file);
    return ok || error_prefix(err, "%s", path_basename(path));
}

typedef struct {
    char text[8];
} BytePiece;

static BytePiece byte_piece(int byte)
{
    BytePiece piece;
    snprintf(piece.text, sizeof piece.text, "<0x%02X>", (unsigned char)byte);
    return piece;
}

bool vocab_append_bytes(Vocab *vocab, Error *err)
{
    for (int byte = 0; byte < 256; byte++) {
        if (!vocab_append(vocab, span_of(byte_piece(byte).text), 0, err))
            return false;
    }
    return true;
}

bool vocab_find_bytes(const Vocab *vocab, Token ids[256], Error *err)
{
    for (int byte = 0; byte < 256; byte++) {
        const BytePiece piece = byte_piece(byte);
        ids[byte] = vocab_find(vocab, span_of(piece.text));
        if (ids[byte] == NO_TOKEN)
            return error_set(err, ERR_UNSUPPORTED, "byte fallback needs the piece %s", piece.text);
    }
    return true;
}

void vocab_free(Vocab *vocab)
{
    free(vocab->pieces);
    string_map_free(&vocab->ids);
    arena_free(&vocab->texts);
}
