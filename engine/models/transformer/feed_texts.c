#include "engine/models/transformer/feed_texts.h"

#include <string.h>

#include "engine/models/model.h"
#include "engine/models/transformer/transformer.h"

enum {
    RUN_TOKENS = 512, /* texts share a run up to it */
};

static const Transformer *transformer_of(const Work *work)
{
    return work->model->self;
}

static size_t result_floats(const Work *work)
{
    const Transformer *model = transformer_of(work);
    const EncoderInput *input = work->inputs;
    return (model->labels_tokens ? input->count : 1) * model->encoder.readout.width;
}

size_t text_work_bytes(const Work *work)
{
    const Transformer *model = transformer_of(work);
    const EncoderInput *input = work->inputs;
    return input->count * transformer_row_bytes(model, &model->encoder) +
           result_floats(work) * sizeof(float);
}

static bool open_work(Work *work, Workspace *workspace, Error *err)
{
    (void)workspace, (void)err;
    const EncoderInput *input = work->inputs;
    work->next = (NextRun){.graph = transformer_of(work)->reader,
                           .unread = input->count,
                           .fill = (double)input->count / RUN_TOKENS};
    return true;
}

static void close_work(Work *work, Workspace *workspace)
{
    (void)work, (void)workspace;
}

static bool begin_run(Run *run, Error *err)
{
    size_t rows = 0;
    for (size_t i = 0; i < run->count; i++)
        rows += run->members[i]->next.unread;
    const size_t bytes =
        sizeof(RaggedBatch) + run->count * sizeof(Segment) + 3 * rows * sizeof(Token);
    RaggedBatch *batch = run->scratch = pool_take(&run->workspace->pool, bytes, err);
    if (!batch)
        return false;
    Segment *segments = (Segment *)(batch + 1);
    Token *tokens = (Token *)(segments + run->count);
    Token *positions = tokens + rows;
    Token *types = memset(positions + rows, 0, rows * sizeof *types);
    *batch = (RaggedBatch){segments, run->count};

    for (size_t i = 0, row = 0; i < run->count; row += segments[i++].rows) {
        const EncoderInput *input = run->members[i]->inputs;
        const size_t skipped = size_min(input->prompt_tokens, input->count - 1);
        segments[i] = (Segment){.first_row = row,
                                .rows = input->count,
                                .first_wanted = skipped,
                                .wanted = input->count - skipped};
        memcpy(tokens + row, input->ids, input->count * sizeof *tokens);
        if (input->types)
            memcpy(types + row, input->types, input->count * sizeof *types);
        transformer_number_tokens(transformer_of(run->members[i]), input->ids, input->count,
                                  positions + row);
    }
    const Tensor inputs[] = {{DTYPE_I32, shape_vector(rows), tokens},
                             {DTYPE_I32, shape_vector(rows), positions},
                             {DTYPE_I32, shape_vector(rows), types}};
    execution_start(run->execution, inputs, batch);
    return true;
}

static bool end_run(Run *run, Error *err)
{
    (void)err;
    const float *results = execution_output(run->execution, 0)->data;
    for (size_t i = 0; i < run->count; i++) {
        const EncoderInput *input = run->members[i]->inputs;
        const size_t count = result_floats(run->members[i]);
        memcpy(input->out, results, count * sizeof *results);
        results += count;
    }
    return true;
}

static bool take_outputs(const Run *run, Work *work, Error *err)
{
    (void)run, (void)err;
    work->next = (NextRun){0};
    return true;
}

const Decoder text_decoder = {.open_work = open_work,
                              .close_work = close_work,
                              .begin_run = begin_run,
                              .end_run = end_run,
                              .take_outputs = take_outputs};
