#include "engine/search/watch.h"

#include "engine/base/memory.h"

/* A hypothesis's text, as far as no later token can change it. */
typedef struct {
    TextStream *stream;
    Buffer fresh; /* what its last token added */
    FinderScan stop;
    bool failed;
} Reader;

struct Watch {
    const Constraints *constraints;
    size_t width;
    Reader *live;
    Reader *spare; /* for tries, and then for the next rows */
    Reader readers[];
};

bool watch_is_needed(const Constraints *constraints)
{
    return constraints->stops != NULL;
}

Watch *watch_create(const SearchSpec *spec, Error *err)
{
    const size_t width = options_width(spec->options);
    Watch *watch = mem_alloc(1, sizeof *watch + 2 * width * sizeof(Reader), err);
    if (!watch)
        return NULL;
    *watch = (Watch){spec->constraints, width, watch->readers, watch->readers + width};
    for (Reader *reader = watch->readers; reader < watch->readers + 2 * width; reader++) {
        reader->stream = text_stream_open(spec->constraints->tokenizer, err);
        if (!reader->stream) {
            watch_free(watch);
            return NULL;
        }
    }
    return watch;
}

void watch_free(Watch *watch)
{
    for (size_t i = 0; watch && i < 2 * watch->width; i++) {
        text_stream_close(watch->readers[i].stream);
        buffer_free(&watch->readers[i].fresh);
    }
    free(watch);
}

/* With `last`, `to` reads the text as if it ended after the token. */
static void read_on(const Watch *watch, Reader *to, const Reader *from, Token token, bool last)
{
    Error unreported;
    text_stream_copy(to->stream, from->stream);
    buffer_resize(&to->fresh, 0);
    to->failed |= !text_stream_push(to->stream, &token, 1, last, &to->fresh, &unreported);
    to->stop = from->stop;
    finder_scan(watch->constraints->stops, &to->stop, (Span){to->fresh.data, to->fresh.size});
}

Verdict watch_try(Watch *watch, size_t row, Token token)
{
    Reader *trial = &watch->spare[row];
    read_on(watch, trial, &watch->live[row], token, true);
    return (Verdict){.stops = trial->stop.found};
}

bool watch_advance(Watch *watch, const Candidates *continuing, Error *err)
{
    Reader *next = watch->spare;
    for (size_t row = 0; row < continuing->count; row++) {
        const Candidate *candidate = &continuing->items[row];
        read_on(watch, &next[row], &watch->live[candidate->row], candidate->token, false);
    }
    watch->spare = watch->live;
    watch->live = next;
    for (size_t row = 0; row < watch->width; row++) {
        if (next[row].failed)
            return error_set(err, ERR_NO_MEMORY, "out of memory");
    }
    return true;
}
