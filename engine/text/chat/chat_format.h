/* How a checkpoint turns a conversation into a prompt. It is read-only once open. */
#pragma once

#include "engine/text/jinja/jinja.h"
#include "engine/text/tokenizer/tokenizer.h"

typedef struct ChatFormat ChatFormat;

typedef struct {
    const cJSON *messages;  /* as OpenAI's clients send them */
    const cJSON *variables; /* NULL, or an object of more for the template */
} Conversation;

/* *out is NULL when the folder has no template, or `tokenizer` is NULL. A template that cannot be
 * read fails only its uses, so the model still serves other jobs. Borrows the tokenizer. */
bool chat_format_open(const char *folder, const Tokenizer *tokenizer, ChatFormat **out, Error *err);
void chat_format_close(ChatFormat *format);

/* Says why a format, which may be NULL, cannot be used. */
bool chat_format_check(const ChatFormat *format, Error *err);

/* The prompt for the next reply, as text in the arena. It leaves out the first `dropped` turns,
 * each of which starts with a user's message. */
bool chat_format_render(const ChatFormat *format, const Conversation *conversation, size_t dropped,
                        Arena *arena, JinjaOutput *out, Error *err);

/* Its ids, in place of those in `out`. With `most` above 0, a prompt that has more loses as few
 * turns as it must, but never the last; *was_cut says whether it lost any. */
bool chat_format_encode(const ChatFormat *format, const Conversation *conversation, size_t most,
                        TokenList *out, bool *was_cut, Error *err);
