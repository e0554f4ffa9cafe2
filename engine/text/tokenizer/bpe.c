#include "engine/text/tokenizer/bpe.h"

#include <utf8proc.h>

#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/base/utf8.h"

struct Merge {
    Token left, right, result;
    uint32_t rank; /* 0 in an empty entry */
};

/* The entry for the pair, or the empty one where it belongs. */
static Merge *locate(const Bpe *model, Token left, Token right)
{
    const uint64_t pair = (uint64_t)(uint32_t)left << 32 | (uint32_t)right;
    for (size_t at = pair * UINT64_C(0x9E3779B97F4A7C15) >> 36;; at++) {
        Merge *merge = &model->merges[at & (model->merge_capacity - 1)];
        if (merge->rank == 0 || (merge->left == left && merge->right == right))
            return merge;
    }
}

static bool grow_merges(Bpe *model, Error *err)
{
    Merge *old = model->merges;
    const size_t old_capacity = model->merge_capacity;
    const size_t capacity = size_max(2 * old_capacity, 1024);
    Merge *merges = mem_alloc(capacity, sizeof *merges, err);
    if (!merges)
        return false;
    model->merges = merges;
    model->merge_capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++) {
        if (old[i].rank != 0)
            *locate(model, old[i].left, old[i].right) = old[i];
    }
    free(old);
    return true;
}

static bool add_merge(Bpe *model, Merge merge, Error *err)
{
    if (2 * ++model->merge_count > model->merge_capacity && !grow_merges(model, err))
        return false;
    *locate(model, merge.left, merge.right) = merge;
    return true;
}

bool bpe_prepare(Bpe *model, Error *err)
{
    for (size_t code = 0; code < COUNT_OF(model->char_ids); code++) {
        utf8proc_uint8_t bytes[4];
        const size_t size = (size_t)utf8proc_encode_char((int32_t)code, bytes);
        model->char_ids[code] = vocab_find(model->vocab, (Span){(const char *)bytes, size});
    }
    return grow_merges(model, err) &&
           (!model->byte_fallback || vocab_find_bytes(model->vocab, model->byte_ids, err));
}

static bool add_listed_merge(Bpe *model, Span left, Span right, Buffer *joined, Error *err)
{
    buffer_resize(joined, 0);
    buffer_append(joined, left.data, left.size);
    buffer_append(joined, right.data, right.size);
    if (!buffer_check(joined, err))
        return false;
    const Merge merge = {
        .left = vocab_find(model->vocab, left),
        .right = vocab_find(model->vocab, right),
        .result = vocab_find(model->vocab, (Span){joined->data, joined->size}),
        .rank = (uint32_t)model->merge_count + 1,
    };
    if (merge.left == NO_TOKEN || merge.right == NO_TOKEN || merge.result == NO_TOKEN)
        return error_set(err, ERR_BAD_MODEL,
                         "merge %u ('%s') has a piece that the vocabulary lacks", merge.rank,
                         joined->data);
    return add_merge(model, merge, err);
}

static bool not_a_pair(const Bpe *model, Error *err)
{
    return error_set(err, ERR_BAD_MODEL, "merge %zu is not two pieces", model->merge_count + 1);
}

static bool add_merge_line(Bpe *model, Span line, Buffer *joined, Error *err)
{
    const size_t space = span_find(line, 0, span_of(" "));
    if (space == line.size)
        return not_a_pair(model, err);
    return add_listed_merge(model, span_slice(line, 0, space), span_from(line, space + 1), joined,
                            err);
}

bool bpe_read_merges(Bpe *model, const cJSON *list, Error *err)
{
    if (!cJSON_IsArray(list))
        return error_set(err, ERR_BAD_MODEL, "the BPE model has no list of merges");
    Buffer joined = {0};
    bool ok = true;
    for (const cJSON *item = list->child; ok && item; item = item->next) {
        char *left = cJSON_GetStringValue(cJSON_GetArrayItem(item, 0));
        char *right = cJSON_GetStringValue(cJSON_GetArrayItem(item, 1));
        if (cJSON_IsString(item))
            ok = add_merge_line(model, take_json_piece(item->valuestring), &joined, err);
        else if (left && right)
            ok = add_listed_merge(model, take_json_piece(left), take_json_piece(right), &joined,
                                  err);
        else
            ok = not_a_pair(model, err);
    }
    buffer_free(&joined);
    return ok;
}

bool bpe_read_merges_file(Bpe *model, const char *path, Error *err)
{
    FileBytes file;
    if (!file_read(path, &file, err))
        return false;
    const Span text = {file.data, file.size};
    Buffer joined = {0};
    bool ok = true;
    for (size_t at = utf8_bom_size(text.data, text.size), end; ok && at < text.size; at = end + 1) {
        for (end = at; end < text.size && text.data[end] != '\n' && text.data[end] != '\r';)
            end++;
        Span line = span_slice(text, at, end);
        while (line.size > 0 &&
               (line.data[line.size - 1] == ' ' || line.data[line.size - 1] == '\t'))
            line.size--;
        if (line.size > 0 && !span_starts_with(line, span_of("#version")))
            ok = add_merge_line(model, line, &joined, err);
    }
    buffer_free(&joined);
    file_bytes_free(&file);
    return ok || error_prefix(err, "%s", path_basename(path));
}

/* Higher scores get lower ranks, and equal scores the same. */
static uint32_t rank_of_score(float score)
{
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return score > 0 ? 0x80000000 - bits : 0x80000000 | bits;
}

bool bpe_derive_merges(Bpe *model, MergeOrder order, const bool *usable, Error *err)
{
    const Vocab *vocab = model->vocab;
    for (size_t id = 0; id < vocab->count; id++) {
        const Span text = vocab->pieces[id].text;
        if (text.size == 0 || (usable && !usable[id]))
            continue;
        for (size_t at = char_end(text, 0); at < text.size; at = char_end(text, at)) {
            Merge merge = {.left = vocab_find(vocab, span_slice(text, 0, at)), .result = (Token)id};
            if (merge.left == NO_TOKEN)
                continue;
            merge.right = vocab_find(vocab, span_from(text, at));
            merge.rank = order == RANK_BY_ID ? (uint32_t)model->merge_count + 1
                                             : rank_of_score((float)vocab->pieces[id].score);
            if (merge.right != NO_TOKEN && !add_merge(model, merge, err))
                return false;
        }
    }
    return true;
}

/* A word is a linked list of symbols. */
typedef struct {
    Token id; /* NO_TOKEN once merged into the one before */
    int32_t previous, next;
    uint32_t start; /* in the word */
    uint32_t rank;  /* of its merge with the next one; 0 for none */
    Token result;
} Symbol;

typedef struct {
    const Bpe *model;
    const Encoding *encoding;
    Symbol *symbols;
    int32_t count;
    uint64_t *heap; /* a rank above a position, least first; some are out of date */
    size_t heap_size;
} Word;

static void heap_push(Word *word, uint64_t key)
{
    size_t at = word->heap_size++;
    for (; at > 0 && word->heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        word->heap[at] = word->heap[(at - 1) / 2];
    word->heap[at] = key;
}

static uint64_t heap_pop(Word *word)
{
    uint64_t *heap = word->heap;
    const uint64_t least = heap[0], last = heap[--word->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < word->heap_size; child = 2 * at + 1) {
        child += child + 1 < word->heap_size && heap[child + 1] < heap[child];
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return least;
}

static void add_symbol(Word *word, Token id, size_t start)
{
    word->symbols[word->count] = (Symbol){id, .previous = word->count - 1, .next = word->count + 1,
                                          .start = (uint32_t)start};
    word->count++;
}

static void spell(Word *word, Span text)
{
    const Bpe *model = word->model;
    bool after_unknown = false;
    for (size_t at = 0, end; at < text.size; at = end) {
        end = char_end(text, at);
        const size_t code = (size_t)char_at(text, at);
        const Token id = code < COUNT_OF(model->char_ids)
                             ? model->char_ids[code]
                             : vocab_find(model->vocab, span_slice(text, at, end));
        if (id != NO_TOKEN) {
            add_symbol(word, id, at);
        } else if (model->byte_fallback) {
            for (size_t i = at; i < end; i++)
                add_symbol(word, model->byte_ids[(unsigned char)text.data[i]], i);
        } else if (model->unknown != NO_TOKEN && !(after_unknown && model->fuse_unknown)) {
            add_symbol(word, model->unknown, at);
        }
        after_unknown = id == NO_TOKEN;
    }
}

/* Queues the merge of a symbol with the next one, if there is such a merge. */
static void consider(Word *word, int32_t at)
{
    Symbol *symbol = &word->symbols[at];
    symbol->rank = 0;
    if (symbol->next == word->count)
        return;
    const Merge *merge = locate(word->model, symbol->id, word->symbols[symbol->next].id);
    if (merge->rank == 0 || !may_spell(word->encoding, merge->result))
        return;
    symbol->rank = merge->rank;
    symbol->result = merge->result;
    heap_push(word, (uint64_t)merge->rank << 32 | (uint32_t)at);
}

static void merge_all(Word *word)
{
    for (int32_t at = 0; at < word->count; at++)
        consider(word, at);
    while (word->heap_size > 0) {
        const uint64_t key = heap_pop(word);
        const int32_t at = (int32_t)(key & UINT32_MAX);
        Symbol *symbol = &word->symbols[at];
        if (symbol->id == NO_TOKEN || symbol->rank != key >> 32)
            continue;
        Symbol *absorbed = &word->symbols[symbol->next];
        absorbed->id = NO_TOKEN;
        symbol->id = symbol->result;
        symbol->next = absorbed->next;
        if (symbol->next < word->count)
            word->symbols[symbol->next].previous = at;
        consider(word, at);
        if (symbol->previous >= 0)
            consider(word, symbol->previous);
    }
}

bool bpe_encode(const Bpe *model, Span text, Buffer *scratch, PieceSink *sink, const void *context,
                Encoding *encoding)
{
    Error *err = encoding->err;
    const Token whole = model->ignore_merges ? vocab_find(model->vocab, text) : NO_TOKEN;
    if (whole != NO_TOKEN && may_spell(encoding, whole))
        return sink(context, whole, text, encoding);
    if (text.size > INT32_MAX)
        return error_set(err, ERR_TOO_LARGE, "the text has a word of over 2 GB");

    /* The heap starts with under a key a symbol, and each merge adds at most one to that. */
    const size_t heap_capacity = 2 * text.size;
    Word word = {.model = model, .encoding = encoding};
    word.heap = (void *)buffer_reserve(scratch, heap_capacity * sizeof *word.heap +
                                                    text.size * sizeof *word.symbols);
    if (!word.heap)
        return buffer_check(scratch, err);
    word.symbols = (void *)(word.heap + heap_capacity);
    spell(&word, text);
    merge_all(&word);
    for (int32_t at = 0; at < word.count; at = word.symbols[at].next) {
        const Symbol *symbol = &word.symbols[at];
        const size_t end = symbol->next < word.count ? word.symbols[symbol->next].start : text.size;
        if (!sink(context, symbol->id, span_slice(text, symbol->start, end), encoding))
            return false;
    }
    return true;
}

void bpe_free(Bpe *model)
{
    free(model->merges);
    *model = (Bpe){0};
}
