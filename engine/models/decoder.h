/* What a model does for the batch that runs it: it says which graph a unit of work needs next, and
 * moves tensors into and out of a run of that graph. The batch chooses which units share a run,
 * pauses it, and tries again when it fails. */
#pragma once

#include "engine/graph/executor.h"
#include "engine/models/cross_attention.h"
#include "engine/search/search.h"

typedef struct Model Model;

typedef struct {
    size_t rows;
    size_t bytes;         /* reserved for it: the most that it can come to hold of those foreseen */
    size_t guessed_bytes; /* that it may take besides, as it goes */
    size_t cost;          /* beside the model's other work; 0 when unknown */
} WorkNeeds;

/* The run that a unit of work needs next. */
typedef struct {
    const Graph *graph; /* NULL when the work is read, and has no search */
    const char *label;  /* for messages, or NULL */
    bool is_step;       /* of the search; until then, the inputs are being read */
    size_t unread;      /* the size of the inputs that are left, in any one unit for the model */
    double fill;        /* the part of a run that it takes; at 1 or more it runs alone */
} NextRun;

/* What a unit of work may ask for besides its results. A model that lacks it gives none. */
enum {
    WANT_CROSS_ATTENTION = 1 << 0,
};

/* Inputs for a model to read, and perhaps a search to run on them. */
typedef struct {
    /* Set by its job's plan. */
    const Model *model;
    SearchSpec spec;      /* with no options for work that is over once it is read */
    size_t likely_tokens; /* that its search will read and write */
    const void *inputs;   /* what the model needs beyond the spec, if anything */
    unsigned wants;

    Search *search;
    void *state; /* the decoder's, which keeps `next` up to date */
    NextRun next;
    CrossAttention attention; /* of the best result, from the search's end until the work closes */
} Work;

/* One run of a graph, for the units that share it. */
typedef struct {
    Workspace *workspace;
    const Graph *graph;
    Execution *execution;
    Work **members;
    size_t count;
    void *scratch; /* the decoder's, from the pool; given back after the run */
    float *scores; /* of a step: [all the members' rows, vocabulary], which may be overwritten */
} Run;

typedef struct {
    /* Work is closed even if it fails to open, and may be closed between any two runs. */
    bool (*open_work)(Work *work, Workspace *workspace, Error *err);
    void (*close_work)(Work *work, Workspace *workspace);

    /* Whether two units that need the same graph can share a run; NULL if all can. A decoder that
     * has it leaves its states as they were when a run fails, and each unit then goes again alone.
     */
    bool (*can_join)(const Work *a, const Work *b);

    /* Starts the execution on the members' inputs or, in a step, their searches' last tokens. */
    bool (*begin_run)(Run *run, Error *err);

    /* Checks the outputs of a run that is done, and sets a step's scores. */
    bool (*end_run)(Run *run, Error *err);

    /* Then gives each member its part of them. After a step the search has advanced: row i now
     * continues row search_parents()[i]. */
    bool (*take_outputs)(const Run *run, Work *work, Error *err);
} Decoder;
