#include "engine/text/tokenizer/encoding_chain.h"

#include "engine/base/memory.h"

bool chain_add(Chain *chain, Step step, Error *err)
{
    if (chain->count == MAX_STEPS)
        return error_set(err, ERR_UNSUPPORTED, "the tokenizer has over %d steps", MAX_STEPS);
    if (step.pattern) {
        step.compiled = pattern_compile(step.pattern, step.literal, err);
        if (!step.compiled)
            return false;
        step.pattern = NULL;
    }
    chain->steps[chain->count++] = step;
    return true;
}

bool chain_encode(const Chain *chain, Span text, ChainOutput out, Error *err)
{
    if (out.ranges && text.size > UINT32_MAX)
        return error_set(err, ERR_TOO_LARGE, "the text is over 4 GB");
    Encoding encoding = {
        .first = chain->steps, .input = text, .out = out, .err = err, .source.start = text.data};
    const bool ok = text.size == 0 || chain->steps->run(chain->steps, text, &encoding);
    for (size_t i = 0; i < chain->count; i++) {
        buffer_free(&encoding.scratch[i]);
        buffer_free(&encoding.origins[i]);
    }
    pcre2_match_data_free(encoding.match);
    return ok;
}

void chain_free(Chain *chain)
{
    for (size_t i = 0; i < chain->count; i++)
        pcre2_code_free(chain->steps[i].compiled);
}

Buffer *step_scratch(const Step *step, Encoding *encoding)
{
    Buffer *scratch = &encoding->scratch[step - encoding->first];
    buffer_resize(scratch, 0);
    return scratch;
}

bool step_forward(const Step *step, Span text, Encoding *encoding)
{
    if (text.size == 0)
        return true;
    const bool ok = step[1].run(&step[1], text, encoding);
    encoding->past_start = true;
    return ok;
}

static uint32_t origin_of(const Encoding *encoding, const char *byte)
{
    const uint32_t at = (uint32_t)(byte - encoding->source.start);
    return encoding->source.origins ? encoding->source.origins[at] : at;
}

static bool trace_token(Span text, Encoding *encoding)
{
    RangeList *ranges = encoding->out.ranges;
    if (!ARRAY_RESERVE(ranges->items, ranges->capacity, ranges->count + 1, encoding->err))
        return false;
    const Span input = encoding->input;
    const size_t first = char_start(input, (size_t)origin_of(encoding, text.data) + 1);
    const size_t last =
        char_start(input, (size_t)origin_of(encoding, text.data + text.size - 1) + 1);
    ranges->items[ranges->count++] = (TextRange){(uint32_t)first, (uint32_t)char_end(input, last)};
    return true;
}

bool step_emit(Token id, Span text, Encoding *encoding)
{
    encoding->past_start = true;
    return token_list_append(encoding->out.ids, &id, 1, encoding->err) &&
           (!encoding->out.ranges || trace_token(text, encoding));
}

bool step_emit_bytes(const Token ids[256], Span text, Encoding *encoding)
{
    for (size_t i = 0; i < text.size; i++) {
        if (!step_emit(ids[(unsigned char)text.data[i]], text, encoding))
            return false;
    }
    return true;
}

Rewrite rewrite_begin(const Step *step, Encoding *encoding)
{
    Buffer *origins = encoding->out.ranges ? &encoding->origins[step - encoding->first] : NULL;
    if (origins)
        buffer_resize(origins, 0);
    return (Rewrite){step, encoding, step_scratch(step, encoding), origins};
}

void rewrite_trace(const Rewrite *rewrite, size_t size, const char *old)
{
    for (size_t i = 0; rewrite->origins && i < size; i++)
        buffer_append(rewrite->origins, &(uint32_t){origin_of(rewrite->encoding, old)},
                      sizeof(uint32_t));
}

void rewrite_keep(const Rewrite *rewrite, Span part)
{
    buffer_append(rewrite->text, part.data, part.size);
    for (size_t i = 0; rewrite->origins && i < part.size; i++)
        rewrite_trace(rewrite, 1, part.data + i);
}

void rewrite_put(const Rewrite *rewrite, Span text, const char *old)
{
    buffer_append(rewrite->text, text.data, text.size);
    rewrite_trace(rewrite, text.size, old);
}

bool rewrite_forward(const Rewrite *rewrite)
{
    Encoding *encoding = rewrite->encoding;
    const Span text = {rewrite->text->data, rewrite->text->size};
    const Source outer = encoding->source;
    if (rewrite->origins) {
        if (!buffer_check(rewrite->origins, encoding->err))
            return false;
        encoding->source = (Source){text.data, (const void *)rewrite->origins->data};
    }
    const bool ok =
        buffer_check(rewrite->text, encoding->err) && step_forward(rewrite->step, text, encoding);
    encoding->source = outer;
    rewrite_begin(rewrite->step, encoding);
    return ok;
}
