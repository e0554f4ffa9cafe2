/* Steps that run once. Requests share a run where the step and their shapes allow, and a run pauses
 * between nodes when its time is up. */
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/models/pipeline/running.h"

#define TURN_SECONDS 2e-3
#define HURRIED_TURN_SECONDS 0.5e-3

enum {
    MOST_JOINED_BYTES = 64 * 1024 /* of inputs; a larger run gains nothing from company */
};

static const Tensor *input_of(const PipelineState *state, size_t feed)
{
    return pipeline_value(state->pipeline, state->work.values,
                          current_step(state)->feeds[feed].value);
}

/* The number of rows on which its inputs agree, or 0 if it must run alone. */
static size_t joinable_rows(const PipelineState *state)
{
    const PipelineStep *step = current_step(state);
    size_t rows = UNSET;
    for (size_t i = 0; step->joins && !state->is_lone && i < step->feed_count; i++) {
        const Tensor *input = input_of(state, i);
        if (!is_whole(&step->feeds[i], input))
            rows = rows == UNSET || rows == tensor_row_count(input, 0) ? tensor_row_count(input, 0)
                                                                       : 0;
    }
    return rows == UNSET ? 0 : rows;
}

static bool can_join(const Decoding *first, const Decoding *other)
{
    const PipelineState *a = first->state, *b = other->state;
    const PipelineStep *step = current_step(a);
    if (current_step(b) != step)
        return false;
    for (size_t i = 0; i < step->feed_count; i++) {
        if (!feed_can_join(&step->feeds[i], input_of(a, i), input_of(b, i)))
            return false;
    }
    return joinable_rows(a) > 0 && joinable_rows(b) > 0;
}

static size_t input_bytes(const PipelineState *state)
{
    size_t bytes = 0;
    for (size_t i = 0; i < current_step(state)->feed_count; i++)
        bytes +=
            current_step(state)->feeds[i].kind == FEED_FIXED ? 0 : tensor_bytes(input_of(state, i));
    return bytes;
}

/* Takes the oldest that waits, and those that can join it. The pass has room for them all. */
static void choose_members(Pass *pass, Decoding *const *unread, size_t count)
{
    size_t waiting = 0;
    for (size_t i = 0; i < count; i++) {
        if (!unread[i]->is_read && !unread[i]->failed && !((PipelineState *)unread[i]->state)->pass)
            pass->members[waiting++] = unread[i];
    }
    const size_t joinable = waiting > 0 ? decoding_group(pass->members, waiting, can_join) : 0;
    for (size_t bytes = 0, rows = 0; pass->member_count < joinable; pass->member_count++) {
        PipelineState *state = pass->members[pass->member_count]->state;
        bytes += input_bytes(state);
        if (pass->member_count > 0 && bytes > MOST_JOINED_BYTES)
            break;
        state->pass = pass;
        state->first_row = rows;
        state->rows = joinable_rows(state);
        rows += state->rows;
    }
}

static size_t joined_rows(const Pass *pass)
{
    const PipelineState *last = pass->members[pass->member_count - 1]->state;
    return last->first_row + last->rows;
}

static bool give_input(PipelineDecoder *decoder, const Pass *pass, size_t index, Error *err)
{
    const Feed *feed = &pass->step->feeds[index];
    const Tensor *first = input_of(pass->members[0]->state, index);
    if (!feed_accepts(feed, decoder->pipeline->graph->values[feed->value].name, first, false, err))
        return false;
    if (pass->member_count == 1 || is_whole(feed, first)) {
        pass_lend_input(pass, index, first);
        return true;
    }
    Tensor joined = tensor_with_rows(first, 0, joined_rows(pass));
    if (!pass_add_input(decoder, pass, index, &joined, err))
        return false;
    for (size_t i = 0; i < pass->member_count; i++) {
        const PipelineState *state = pass->members[i]->state;
        rows_copy((Rows){&joined, 0, state->first_row}, (Rows){input_of(state, index), 0, 0},
                  state->rows);
    }
    return true;
}

static bool start(PipelineDecoder *decoder, Pass *pass, Error *err)
{
    bool ok = pass_begin(decoder, pass, current_step(pass->members[0]->state), err);
    for (size_t i = 0; ok && i < pass->step->feed_count; i++)
        ok = give_input(decoder, pass, i, err);
    return ok;
}

static bool take_output(const Pass *pass, PipelineState *state, const Yield *yield, Error *err)
{
    const Tensor *output = execution_output(pass->execution, yield->output);
    Tensor *value = &state->work.values[yield->value];
    if (pass->member_count == 1)
        return tensor_clone(output, value, err);
    *value = tensor_with_rows(output, yield->axis, state->rows);
    if (!tensor_allocate(value, err))
        return false;
    rows_copy((Rows){value, yield->axis, 0}, (Rows){output, yield->axis, state->first_row},
              state->rows);
    return true;
}

static bool hand_over(PipelineDecoder *decoder, const Pass *pass, Decoding *decoding)
{
    PipelineState *state = decoding->state;
    for (size_t i = 0; i < pass->step->yield_count; i++) {
        if (!take_output(pass, state, &pass->step->yields[i], &decoding->error))
            return false;
    }
    state->work.next_step++;
    return state_arrive(decoder, decoding, &decoding->error);
}

void pass_abandon(Pass *pass)
{
    for (size_t i = 0; i < pass->member_count; i++)
        ((PipelineState *)pass->members[i]->state)->pass = NULL;
    pass->member_count = 0;
    if (pass->execution)
        execution_end(pass->execution);
}

/* One request's bad data must not fail another, so those of a failed join go again, each alone. */
static void finish(PipelineDecoder *decoder, Pass *pass, bool ok, Error *err)
{
    const PipelineStep *step = pass->step;
    const bool is_joined = pass->member_count > 1;
    for (size_t i = 0; ok && is_joined && i < step->yield_count; i++)
        ok = pass_check_rows(pass, step->yields[i].output, step->yields[i].axis, joined_rows(pass),
                             err);
    for (size_t i = 0; i < pass->member_count; i++) {
        Decoding *decoding = pass->members[i];
        if (ok) {
            decoding->failed = !hand_over(decoder, pass, decoding);
        } else if (is_joined) {
            ((PipelineState *)decoding->state)->is_lone = true;
        } else {
            error_format_prefix(err, "%s", step->label);
            decoding_fail(decoding, err);
        }
    }
    pass_abandon(pass);
}

/* Runs a node, of a new run if need be. Returns false when there was nothing to do. */
static bool drive(PipelineDecoder *decoder, Pass *pass, Decoding *const *unread, size_t count)
{
    Error err;
    bool ok = true;
    if (pass->member_count == 0) {
        if (!ARRAY_RESERVE(pass->members, pass->member_capacity, count, &err)) {
            decoding_fail(unread[0], &err);
            return false;
        }
        choose_members(pass, unread, count);
        if (pass->member_count == 0)
            return false;
        ok = start(decoder, pass, &err);
    }
    ok = ok && (execution_is_done(pass->execution) || execution_step(pass->execution, &err));
    if (!ok || execution_is_done(pass->execution))
        finish(decoder, pass, ok, &err);
    return true;
}

void run_steps(Decoder *base, Decoding **unread, size_t count, bool stream_waits)
{
    PipelineDecoder *decoder = (PipelineDecoder *)base;
    for (Pass *pass = decoder->passes; pass < decoder->passes + PASS_COUNT; pass++) {
        const double end = clock_seconds() + (stream_waits ? HURRIED_TURN_SECONDS : TURN_SECONDS);
        while (drive(decoder, pass, unread, count) && clock_seconds() < end) {
        }
    }
}
