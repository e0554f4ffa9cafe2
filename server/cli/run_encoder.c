/* beamd run on a model that embeds or labels texts: a line of JSON for each. */
#include "api/encode_reply.h"
#include "server/cli/cuts.h"
#include "server/cli/run.h"

Job *create_encoder_job(const RunCommand *command, Span text, Error *err)
{
    const EncodeInput input = command->query
                                  ? (EncodeInput){.text = span_of(command->query), .pair = text}
                                  : (EncodeInput){.text = text};
    const EncodeRequest request = {.inputs = &input,
                                   .input_count = 1,
                                   .defaults = command->served.parameters,
                                   .parameters = command->parameters};
    return encode_create(command->served.model, &request, err);
}

bool run_encoder_text(const RunCommand *command, const char *text, Error *err)
{
    Buffer out = {0};
    Job *job = submit_text(command, text, strlen(text), NULL, NULL, err);
    bool ok = job && job_wait(job, err) && encode_put_result(&out, job, 0, err);
    buffer_append_text(&out, "\n");
    ok = ok && flush_text(&out, err);
    if (ok && encode_any_truncated(job))
        fputs("beamd: " INPUT_CUT "\n", stderr);
    job_release(job);
    buffer_free(&out);
    return ok;
}
