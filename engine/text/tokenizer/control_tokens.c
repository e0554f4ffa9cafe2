#include "engine/text/tokenizer/control_tokens.h"

#include "engine/base/memory.h"
#include "engine/base/sizes.h"
#include "engine/text/tokenizer/tokenizer_parts.h"

struct ControlTokens {
    AddedTokens tokens;
    bool *is_control; /* by id */
    Chain chain;      /* a step that finds them, then the tokenizer's, which may give none */
};

/* Some checkpoints do not call their markers of turns special. White space is never one. */
static bool is_control(const AddedToken *token, Span template_source)
{
    const Span content = span_of(token->content);
    return token->special || (!span_is_blank(content) &&
                              span_find(template_source, 0, content) < template_source.size);
}

static bool gather(ControlTokens *controls, const Tokenizer *tokenizer, Span source, Error *err)
{
    const size_t ids = size_max(tokenizer_id_count(tokenizer), tokenizer->vocab.count);
    controls->is_control = arena_alloc(&controls->tokens.arena, ids, sizeof(bool), err);
    if (!controls->is_control)
        return false;
    for (size_t i = 0; i < tokenizer->added.count; i++) {
        AddedToken token = tokenizer->added.tokens[i];
        if (!is_control(&token, source))
            continue;
        controls->is_control[token.id] = true;
        token.normalized = false; /* the marks are of the text as it is given */
        if (!added_tokens_put(&controls->tokens, token, &tokenizer->vocab, err))
            return false;
    }
    if (!added_tokens_add_step(&controls->tokens, false, &controls->chain, err))
        return false;
    for (size_t i = 0; i < tokenizer->chain.count; i++) {
        if (!chain_add(&controls->chain, tokenizer->chain.steps[i], err))
            return false;
    }
    return true;
}

ControlTokens *control_tokens_find(const Tokenizer *tokenizer, Span template_source, Error *err)
{
    ControlTokens *controls = mem_alloc(1, sizeof *controls, err);
    if (controls && gather(controls, tokenizer, template_source, err))
        return controls;
    control_tokens_free(controls);
    return NULL;
}

void control_tokens_free(ControlTokens *controls)
{
    if (controls)
        added_tokens_free(&controls->tokens);
    free(controls);
}

bool control_tokens_encode(const ControlTokens *controls, Span text, const char *quoted,
                           TokenList *out, Error *err)
{
    Chain chain = controls->chain;
    chain.steps[0].content = quoted;
    return chain_encode(&chain, text, (ChainOutput){out, .is_control = controls->is_control}, err);
}
