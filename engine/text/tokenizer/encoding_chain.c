#include "engine/text/tokenizer/encoding_chain.h"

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

bool chain_encode(const Chain *chain, Span text, TokenList *out, Error *err)
{
    Encoding encoding = {.first = chain->steps, .out = out, .err = err};
    const bool ok = text.size == 0 || chain->steps->run(chain->steps, text, &encoding);
    for (size_t i = 0; i < chain->count; i++)
        buffer_free(&encoding.scratch[i]);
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

bool step_forward_buffer(const Step *step, const Buffer *text, Encoding *encoding)
{
    return buffer_check(text, encoding->err) &&
           step_forward(step, (Span){text->data, text->size}, encoding);
}

bool step_emit(Token id, Encoding *encoding)
{
    encoding->past_start = true;
    return token_list_append(encoding->out, &id, 1, encoding->err);
}
