/* An encoder's input: one text or a pair, between special tokens. */
#include "engine/base/sizes.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

size_t tokenizer_frame_size(const Tokenizer *tokenizer, bool is_pair)
{
    if (is_pair && tokenizer->pair.count > 0)
        return tokenizer->pair.count - 2;
    return tokenizer->before.count + tokenizer->after.count;
}

size_t tokenizer_opening_size(const Tokenizer *tokenizer)
{
    return tokenizer->before.count;
}

void cut_pair(TokenList *first, TokenList *second, size_t room)
{
    TokenList *longer = first->count > second->count ? first : second;
    TokenList *shorter = longer == first ? second : first;
    if (first->count + second->count <= room)
        return;
    shorter->count = size_min(shorter->count, room / 2);
    longer->count = room - shorter->count;
}

static bool append(const Token *ids, size_t count, Token type, FramedText *out, Error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!token_list_append(&out->types, &type, 1, err))
            return false;
    }
    return token_list_append(&out->ids, ids, count, err);
}

static bool frame_pair(const Tokenizer *tokenizer, const TokenList *first, const TokenList *second,
                       FramedText *out, Error *err)
{
    for (size_t i = 0; i < tokenizer->pair.count; i++) {
        Token id = tokenizer->pair.ids[i];
        const TokenList alone = {&id, .count = 1};
        const TokenList *part = id == FIRST_SLOT ? first : id == SECOND_SLOT ? second : &alone;
        const Token type = tokenizer->gives_types ? tokenizer->pair_types.ids[i] : 0;
        if (!append(part->ids, part->count, type, out, err))
            return false;
    }
    return true;
}

bool tokenizer_frame(const Tokenizer *tokenizer, const TokenList *first, const TokenList *second,
                     FramedText *out, Error *err)
{
    if (second && tokenizer->pair.count > 0)
        return frame_pair(tokenizer, first, second, out, err);
    if (second)
        return error_set(err, ERR_INVALID, "this model's tokenizer does not take pairs of texts");
    return append(tokenizer->before.ids, tokenizer->before.count, 0, out, err) &&
           append(first->ids, first->count, 0, out, err) &&
           append(tokenizer->after.ids, tokenizer->after.count, 0, out, err);
}
