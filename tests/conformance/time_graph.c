/* Usage: time_graph MODEL.onnx THREADS INPUT.npy...
 * Times the engine with no HTTP, for bench/time_onnx_operators.py. Each line of input is a number
 * of seconds to keep running the model for. Its answer is a JSON list: the median seconds of a run,
 * then each node's operator and mean seconds. With a number of rows after the seconds, each run
 * takes the next so many of the first input. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/formats/onnx/import.h"
#include "engine/graph/compile.h"
#include "engine/graph/executor.h"
#include "engine/tensor/npy.h"
#include "engine/tensor/rows.h"

enum {
    MOST_INPUTS = 8,
    MOST_RUNS = 1000,
};

typedef struct {
    Workspace workspace;
    Graph *graph;
    Execution *execution;
    Tensor inputs[MOST_INPUTS];
    size_t rows; /* of each run, or 0 for all */
    size_t next_row;
    double *node_seconds;
    Error err;
} Timer;

/* The nodes of a body count as the last node of the graph. */
static bool run(Timer *timer, double *seconds)
{
    Tensor inputs[MOST_INPUTS];
    memcpy(inputs, timer->inputs, sizeof inputs);
    if (timer->rows > 0) {
        if (timer->next_row + timer->rows > tensor_row_count(inputs, 0))
            timer->next_row = 0;
        inputs[0] = rows_view((Rows){timer->inputs, 0, timer->next_row}, timer->rows);
        timer->next_row += timer->rows;
    }
    const double start = clock_seconds();
    double before = start;
    execution_start(timer->execution, inputs, NULL);
    for (size_t step = 0; !execution_is_done(timer->execution); step++) {
        if (!execution_step(timer->execution, &timer->err))
            return false;
        const double now = clock_seconds();
        timer->node_seconds[size_min(step, timer->graph->node_count - 1)] += now - before;
        before = now;
    }
    *seconds = clock_seconds() - start;
    return true;
}

static int shortest_first(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool take_turn(Timer *timer, double length)
{
    const Graph *graph = timer->graph;
    double seconds[MOST_RUNS];
    size_t runs = 0;
    if (!run(timer, seconds)) /* to wake the threads and fill the caches */
        return false;
    for (size_t i = 0; i < graph->node_count; i++)
        timer->node_seconds[i] = 0;
    const double end = clock_seconds() + length;
    do {
        if (!run(timer, &seconds[runs++]))
            return false;
    } while (runs < MOST_RUNS && clock_seconds() < end);

    qsort(seconds, runs, sizeof *seconds, shortest_first);
    printf("[%g", seconds[runs / 2]);
    for (size_t i = 0; i < graph->node_count; i++)
        printf(", [\"%s\", %g]", graph->nodes[i].op->name, timer->node_seconds[i] / (double)runs);
    return puts("]") >= 0 && fflush(stdout) == 0;
}

static bool load(Timer *timer, int count, char **words)
{
    Error *err = &timer->err;
    Workspace *workspace = &timer->workspace;
    if (count < 3 || count > 3 + MOST_INPUTS)
        return error_set(err, ERR_INVALID, "usage: time_graph MODEL.onnx THREADS INPUT.npy...");
    for (int i = 3; i < count; i++) {
        if (!npy_read(words[i], &timer->inputs[i - 3], err))
            return false;
    }
    workspace->kernels = kernels_available(0);
    workspace->team = team_start(strtoul(words[2], NULL, 10), err);
    timer->graph = workspace->team ? onnx_import(words[1], err) : NULL;
    if (!timer->graph || !graph_compile(timer->graph, workspace->kernels, workspace->team, err))
        return false;
    timer->execution = execution_create(timer->graph, workspace, err);
    timer->node_seconds = mem_alloc(timer->graph->node_count, sizeof(double), err);
    return timer->execution && timer->node_seconds;
}

int main(int count, char **words)
{
    static Timer timer;
    bool ok = load(&timer, count, words);
    for (char line[64]; ok && fgets(line, sizeof line, stdin);) {
        char *rest;
        const double length = strtod(line, &rest);
        timer.rows = strtoul(rest, NULL, 10);
        ok = take_turn(&timer, length);
    }
    if (!ok)
        fprintf(stderr, "time_graph: %s\n", timer.err.message);
    return !ok;
}
