/* beamd run on the rows of a CSV file. */
#include "server/cli/table/run_table.h"

#include <math.h>
#include <unistd.h>

#include "engine/base/memory.h"
#include "engine/jobs/inference.h"
#include "engine/ops/general/numbers.h"
#include "engine/tensor/rows.h"
#include "server/cli/input_file.h"
#include "server/cli/table/cell_numbers.h"
#include "server/cli/table/table_output.h"

enum {
    MOST_BATCH_ROWS = 1024,
    MOST_BATCH_CELLS = 1 << 18,
    MOST_REPORTS = 20,
};

typedef struct {
    size_t line;
    Span kept;    /* cells for the output, each with its comma */
    bool has_gap; /* a number is missing */
} PendingRow;

typedef struct {
    const RunCommand *command;
    const Model *model;
    TableFields fields;

    Tensor *inputs; /* with room for a batch */
    PendingRow *pending;
    size_t count;
    size_t capacity;
    Arena texts; /* of the batch */

    Buffer out;
    Buffer kept;
    size_t output_cells; /* 0 until a row has succeeded, which gives the headings */
    Buffer early_blanks; /* the kept cells of rows that failed before then, each with a NUL after */
    size_t empty_line;   /* the first since the last row that had only delimiters, or 0 */
    size_t rows;
    size_t failures;
} Scorer;

static void end_line(Buffer *out)
{
    buffer_resize(out, out->size - (out->size > 0));
    buffer_append_text(out, "\n");
}

static void put_blank_row(Scorer *scorer, Span kept)
{
    Buffer *out = scorer->output_cells > 0 ? &scorer->out : &scorer->early_blanks;
    buffer_append(out, kept.data, kept.size);
    if (scorer->output_cells == 0) {
        buffer_append(out, "", 1);
        return;
    }
    /* Readers skip a line with nothing on it. */
    buffer_append_text(out, kept.size == 0 && scorer->output_cells == 1 ? "\"\"" : "");
    for (size_t i = 0; i < scorer->output_cells; i++)
        buffer_append_text(out, ",");
    end_line(out);
}

static void fail_row(Scorer *scorer, const PendingRow *row, const char *message)
{
    if (scorer->failures++ < MOST_REPORTS)
        fprintf(stderr, "beamd: line %zu: %s\n", row->line, message);
    put_blank_row(scorer, row->kept);
}

static void put_headings(Scorer *scorer, const Tensor *outputs, size_t rows)
{
    const TableLayout *layout = &scorer->fields.layout;
    for (size_t i = scorer->fields.input_count; i < layout->field_count; i++) {
        csv_put_text(&scorer->out, layout->fields[i].name);
        buffer_append_text(&scorer->out, ",");
    }
    scorer->output_cells = outputs_put_headings(scorer->model, outputs, rows, &scorer->out);
    end_line(&scorer->out);
    const Buffer *blanks = &scorer->early_blanks;
    scorer->out.failed |= blanks->failed;
    for (size_t at = 0; scorer->output_cells > 0 && at < blanks->size;
         at += strlen(blanks->data + at) + 1)
        put_blank_row(scorer, span_of(blanks->data + at));
}

static void put_rows(Scorer *scorer, const Tensor *outputs, const PendingRow *rows, size_t count)
{
    Buffer *out = &scorer->out;
    if (scorer->output_cells == 0)
        put_headings(scorer, outputs, count);
    for (size_t i = 0; i < count; i++) {
        const size_t start = out->size;
        bool has_nan = false;
        buffer_append(out, rows[i].kept.data, rows[i].kept.size);
        const size_t cells = outputs_put_row(scorer->model, outputs, count, i, &has_nan, out);
        end_line(out);
        if (cells == scorer->output_cells && !(has_nan && rows[i].has_gap))
            continue;
        /* The label that goes with scores of NaN means nothing. */
        buffer_resize(out, start);
        fail_row(scorer, &rows[i],
                 cells == scorer->output_cells
                     ? "a value is missing, and the model cannot do without it"
                     : "its outputs have other sizes than the first row's");
    }
}

static Job *submit_rows(const Scorer *scorer, size_t first, size_t count, Error *err)
{
    Model *model = scorer->command->served.model;
    Arena arena = {0};
    InferenceRequest request = {0};
    Job *job = NULL;
    if (inference_reserve_inputs(model, &request, &arena, err)) {
        bool ok = true;
        for (size_t i = 0; ok && i < signature_count(model, SIDE_INPUT); i++) {
            const Tensor *all = &scorer->inputs[i];
            const Tensor part =
                scorer->fields.takes_batches ? rows_view((Rows){all, 0, first}, count) : *all;
            ok = tensor_clone(&part, &request.inputs[i], err);
        }
        job = ok ? inference_create(model, &request, err) : NULL;
        inference_free_inputs(model, &request);
    }
    arena_free(&arena);
    if (job && scheduler_submit(scorer->command->scheduler, job, NULL, NULL, err))
        return job;
    job_release(job);
    return NULL;
}

/* Rows that fail together go again in halves, to find those that are to blame. */
static void score_rows(Scorer *scorer, size_t first, size_t count)
{
    Error err;
    Job *job = submit_rows(scorer, first, count, &err);
    const Tensor *outputs = job && job_wait(job, &err) ? inference_outputs(job, &err) : NULL;
    const bool succeeded = outputs && outputs_have_rows(scorer->model, outputs, count);
    if (succeeded)
        put_rows(scorer, outputs, scorer->pending + first, count);
    job_release(job);
    if (!succeeded && count == 1) {
        fail_row(scorer, &scorer->pending[first], err.message);
    } else if (!succeeded) {
        score_rows(scorer, first, count / 2);
        score_rows(scorer, first + count / 2, count - count / 2);
    }
}

static void score_pending(Scorer *scorer)
{
    if (scorer->count > 0)
        score_rows(scorer, 0, scorer->count);
    scorer->count = 0;
}

static bool read_inputs(Scorer *scorer, const CsvRow *row, PendingRow *pending, Error *err)
{
    const TableLayout *layout = &scorer->fields.layout;
    const Field *field = layout->fields;
    if (csv_filled_count(row) > layout->width)
        return error_set(err, ERR_INVALID, "it has %zu cells, and the table %zu columns",
                         row->count, layout->width);
    for (size_t i = 0; i < signature_count(scorer->model, SIDE_INPUT); i++) {
        const size_t width = shape_count(&scorer->fields.shapes[i]);
        for (size_t place = 0; place < width; place++, field++) {
            void *element = tensor_at(&scorer->inputs[i], scorer->count * width + place);
            if (field->column >= row->count)
                return error_set(err, ERR_INVALID, "it has only %zu of the table's %zu columns",
                                 row->count, layout->width);
            if (!table_read_field(layout, field, row, element, err))
                return false;
            Bytes *text = field->dtype == DTYPE_BYTES ? element : NULL;
            if (text && !(text->data = arena_copy(&scorer->texts, text->data, text->size, err)))
                return false;
            pending->has_gap |= field->dtype == DTYPE_F32
                                    ? isnan(*(float *)element)
                                    : !text && cell_is_missing(csv_cell(row, field->column));
        }
    }
    return true;
}

static bool copy_kept(Scorer *scorer, const CsvRow *row, Span *out, Error *err)
{
    const TableLayout *layout = &scorer->fields.layout;
    Buffer *kept = &scorer->kept;
    buffer_resize(kept, 0);
    for (size_t i = scorer->fields.input_count; i < layout->field_count; i++) {
        csv_put_text(kept, csv_cell(row, layout->fields[i].column));
        buffer_append_text(kept, ",");
    }
    *out = (Span){arena_copy(&scorer->texts, buffer_text(kept), kept->size, err), kept->size};
    return buffer_check(kept, err) && out->data;
}

static bool add_row(void *context, const CsvRow *row, Error *err)
{
    Scorer *scorer = context;
    if (row->line < scorer->fields.layout.first_line)
        return true;
    if (csv_filled_count(row) == 0) {
        scorer->empty_line = scorer->empty_line || row->count == 0 ? scorer->empty_line : row->line;
        return true;
    }
    if (scorer->empty_line)
        fprintf(stderr, "beamd: line %zu is empty, and has no row in the output\n",
                scorer->empty_line);
    scorer->empty_line = 0;
    scorer->rows++;

    Error fault;
    PendingRow pending = {.line = row->line};
    if (!copy_kept(scorer, row, &pending.kept, err))
        return false;
    if (read_inputs(scorer, row, &pending, &fault)) {
        scorer->pending[scorer->count++] = pending;
        if (scorer->count < scorer->capacity)
            return true;
        score_pending(scorer);
    } else {
        score_pending(scorer);
        fail_row(scorer, &pending, fault.message);
    }
    arena_free(&scorer->texts);
    return flush_text(&scorer->out, err);
}

static bool make_room(Scorer *scorer, Arena *arena, Error *err)
{
    const TableFields *fields = &scorer->fields;
    const size_t inputs = signature_count(scorer->model, SIDE_INPUT);
    scorer->capacity =
        fields->takes_batches
            ? size_min(divide_up(MOST_BATCH_CELLS, fields->input_count), MOST_BATCH_ROWS)
            : 1;
    scorer->pending = arena_alloc(arena, scorer->capacity, sizeof *scorer->pending, err);
    scorer->inputs = arena_alloc(arena, inputs, sizeof *scorer->inputs, err);
    bool ok = scorer->pending && scorer->inputs;
    for (size_t i = 0; ok && i < inputs; i++) {
        Tensor *input = &scorer->inputs[i];
        tensor_describe(input, signature_spec(scorer->model, SIDE_INPUT, i).dtype,
                        &fields->shapes[i]);
        if (fields->takes_batches)
            input->shape.dims[0] = (int64_t)scorer->capacity;
        input->data = arena_alloc(arena, tensor_bytes(input), 1, err);
        ok = input->data != NULL;
    }
    return ok;
}

/* The two cases in which the file may mean something else than it is taken for. */
static void tell_guesses(const TableLayout *layout)
{
    const Field *first = layout->fields;
    if (layout->is_by_name)
        return;
    if (layout->has_headings && layout->field_count > 1)
        fputs("beamd: no heading names an input, so the columns are taken in order; --columns "
              "picks them by name\n",
              stderr);
    if (layout->field_count == 1 && first->dtype == DTYPE_BYTES && first->name.size > 0)
        fprintf(stderr,
                "beamd: no column is named '%.*s', so line %zu is scored too; if it is a heading, "
                "give it as --columns\n",
                (int)first->name.size, first->name.data, layout->first_line);
}

static bool score_file(Scorer *scorer, const CsvFile *file, Error *err)
{
    tell_guesses(&scorer->fields.layout);
    const bool was_read = csv_file_visit(file, add_row, scorer, err);
    score_pending(scorer);
    if (!flush_text(&scorer->out, was_read ? err : &(Error){0}) || !was_read)
        return false;
    if (scorer->rows == 0)
        return error_set(err, ERR_INVALID, "the table has no rows of data");
    return scorer->failures == 0 ||
           error_set(err, ERR_INVALID, "%zu of the %zu rows failed, and came out blank",
                     scorer->failures, scorer->rows);
}

TableOptions take_table_options(Arguments *arguments)
{
    const char *values[3];
    const char *const keys[] = {"columns", "keep", "decimal"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const Option *option = arguments_take(arguments, keys[i]);
        values[i] = !option ? NULL : option->value ? option->value : "";
    }
    return (TableOptions){values[0], values[1], values[2]};
}

bool stdin_has_table(void)
{
    return !isatty(STDIN_FILENO) && ungetc(getchar(), stdin) != EOF;
}

bool score_table(const RunCommand *command, const TableOptions *options, Span bytes, Error *err)
{
    Scorer scorer = {.command = command, .model = command->served.model};
    CsvFile file = {0};
    Arena arena = {0};
    const bool ok = csv_file_open(bytes, &file, err) &&
                    table_fields_find(scorer.model, options, &file, &arena, &scorer.fields, err) &&
                    make_room(&scorer, &arena, err) && score_file(&scorer, &file, err);
    arena_free(&arena);
    arena_free(&scorer.texts);
    buffer_free(&scorer.out);
    buffer_free(&scorer.kept);
    buffer_free(&scorer.early_blanks);
    csv_file_close(&file);
    return ok;
}

bool run_table(const RunCommand *command, const TableOptions *options, Error *err)
{
    Buffer bytes = {0};
    const bool ok = input_read(NULL, SIZE_MAX, &bytes, err) &&
                    score_table(command, options, (Span){buffer_text(&bytes), bytes.size}, err);
    buffer_free(&bytes);
    return ok;
}
