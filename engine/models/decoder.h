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
    WANT_ALIGNMENT = 1 << 1, /* in a pass with no search */
    WANT_HISTORY = 1 << 2, /* to start from what its owner's earlier work read, and leave its own */
};

typedef struct Work Work;

/* Asks a checkpoint for the logits that follow `count` tokens of the prompt, from `first` on. The
 * last token is not among them if there is a search, which steps on it. */
typedef struct {
    size_t first;
    size_t count;

    /* Is called in a lane, for each position in turn. It may overwrite the logits. */
    void (*take)(Work *work, const Kernels *kernels, size_t position, float *logits);
} PromptScores;

/* Inputs for a model to read, and perhaps a search to run on them. A checkpoint with an encoder
 * can make several passes of its decoder over inputs that it has read once. */
struct Work {
    /* Set by its job's plan, which may change the first three between passes. */
    SearchSpec spec; /* with no options for work that is over once it, and any prompt, is read */
    PromptScores scored;
    unsigned wants; /* a later pass wants no more than the first did */
    const Model *model;
    size_t likely_tokens;           /* that its search will read and write */
    const void *inputs;             /* what the model needs beyond the spec, if anything */
    const SearchSpec *largest_pass; /* none has more beams or tokens; NULL when there is one pass */
    uint64_t owner;                 /* its job's */

    Search *search;
    void *state; /* the decoder's, which keeps `next` up to date */
    NextRun next;
    size_t cached_tokens; /* of the prompt, which an earlier request had read */

    /* From the end of a pass until the next begins, or the work closes. */
    CrossAttention attention; /* of the best result */
    const float *alignment;   /* [alignment heads, prompt tokens, encoder positions], each row being
                                 the attention of the pass that reads that token */
};

/* What its rows and memory are reserved for. */
static inline const SearchSpec *work_largest_spec(const Work *work)
{
    return work->largest_pass ? work->largest_pass : &work->spec;
}

/* One run of a graph, for the units that share it. */
typedef struct {
    Workspace *workspace;
    const Graph *graph;
    Execution *execution;
    Work **members;
    size_t count;
    void *scratch; /* the decoder's, from the pool; given back after the run */
    float *scores; /* of a step: [all the members' rows, vocabulary], which may be overwritten */
    const Screen *screen;  /* NULL, unless those are its estimates */
    const float *screened; /* then the rows that it multiplied */
} Run;

typedef struct {
    /* Work is closed even if it fails to open, and may be closed between any two runs. */
    bool (*open_work)(Work *work, Workspace *workspace, Error *err);
    void (*close_work)(Work *work, Workspace *workspace);

    /* Forgets the last pass, and starts on the work's new spec. NULL if there is only ever one. */
    bool (*begin_pass)(Work *work, Workspace *workspace, Error *err);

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
