/* Phrases and text alike get a mark before and after each word, and are then matched as bytes. */
#include "engine/text/match/phrases.h"

#include <utf8proc.h>

#include "engine/base/buffer.h"
#include "engine/base/sizes.h"

/* Neither occurs in UTF-8. */
#define WORD_START '\xFE'
#define WORD_END '\xFF'

typedef struct {
    char bytes[5];
    size_t size;
} MarkedChar;

static bool is_unspaced_script(int32_t code)
{
    static const int32_t ranges[][2] = {
        {0x0E00, 0x109F},   /* Thai, Lao, Tibetan, Myanmar */
        {0x1780, 0x17FF},   /* Khmer */
        {0x2E80, 0x9FFF},   /* Han, kana */
        {0xAC00, 0xD7AF},   /* Hangul, whose particles join their words */
        {0xF900, 0xFAFF},   /* more Han */
        {0xFF66, 0xFF9F},   /* half-width kana */
        {0x20000, 0x3FFFF}, /* rare Han */
    };
    for (size_t i = 0; i < COUNT_OF(ranges) && code >= ranges[i][0]; i++) {
        if (code <= ranges[i][1])
            return true;
    }
    return false;
}

bool char_joins_words(int32_t code)
{
    /* The categories from Lu to No are the letters, the marks and the numbers. */
    const utf8proc_category_t category = utf8proc_category(code);
    const bool is_variation_selector = code >= 0xFE00 && code <= 0xFE0F;
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO &&
           !is_variation_selector && !is_unspaced_script(code);
}

static MarkedChar mark_char(const Phrases *phrases, TextPlace *place, int32_t code)
{
    const TextPlace before = *place;
    *place = char_is_space(code) ? AFTER_SPACE : char_joins_words(code) ? AFTER_WORD : AFTER_SIGN;
    MarkedChar marked = {0};
    if ((before == AFTER_WORD) != (*place == AFTER_WORD))
        marked.bytes[marked.size++] = before == AFTER_WORD ? WORD_END : WORD_START;
    if (phrases->is_loose) {
        if (before == AFTER_SPACE && *place == AFTER_SPACE)
            return marked;
        code = *place == AFTER_SPACE ? ' ' : utf8proc_tolower(utf8proc_toupper(code));
    }
    marked.size +=
        (size_t)utf8proc_encode_char(code, (utf8proc_uint8_t *)marked.bytes + marked.size);
    return marked;
}

static void mark_phrase(const Phrases *phrases, Span phrase, Buffer *out)
{
    TextPlace place = AFTER_SPACE;
    for (size_t at = 0; at < phrase.size; at = char_end(phrase, at)) {
        const MarkedChar marked = mark_char(phrases, &place, char_at(phrase, at));
        buffer_append(out, marked.bytes, marked.size);
    }
    if (place == AFTER_WORD)
        buffer_append(out, &(char){WORD_END}, 1);
}

bool phrases_build(Phrases *phrases, TrieEntry *entries, size_t count, Arena *arena, Error *err)
{
    if (count == 0)
        return true;
    Buffer keys = {0};
    for (size_t i = 0; i < count; i++) {
        const size_t start = keys.size;
        mark_phrase(phrases, entries[i].key, &keys);
        entries[i].key.size = keys.size - start;
    }
    if (buffer_check(&keys, err)) {
        for (size_t i = 0, start = 0; i < count; start += entries[i++].key.size)
            entries[i].key.data = keys.data + start;
        phrases->automaton = automaton_build(entries, count, arena, err);
    }
    buffer_free(&keys);
    return phrases->automaton != NULL;
}

static void scan_byte(const Automaton *automaton, PhraseScan *scan, char byte)
{
    scan->node = automaton_step(automaton, scan->node, byte);
    for (uint32_t match = automaton->matches[scan->node]; match;
         match = automaton->matches[automaton->fallbacks[match]]) {
        const size_t number = (size_t)automaton->trie.values[match];
        if (phrases_has_found(scan, number))
            break; /* and so were those that it ends with */
        scan->found[number / 64] |= UINT64_C(1) << number % 64;
        scan->found_count++;
    }
}

void phrases_scan(const Phrases *phrases, PhraseScan *scan, Span piece)
{
    for (size_t at = 0; phrases->automaton && at < piece.size; at = char_end(piece, at)) {
        const MarkedChar marked = mark_char(phrases, &scan->place, char_at(piece, at));
        for (size_t i = 0; i < marked.size; i++)
            scan_byte(phrases->automaton, scan, marked.bytes[i]);
    }
}

void phrases_end(const Phrases *phrases, PhraseScan *scan)
{
    if (scan->place == AFTER_WORD)
        scan_byte(phrases->automaton, scan, WORD_END);
}

size_t phrases_count_in(const Phrases *phrases, Span text)
{
    PhraseScan scan = {0};
    phrases_scan(phrases, &scan, text);
    phrases_end(phrases, &scan);
    return scan.found_count;
}
