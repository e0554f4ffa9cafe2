/* The translate job's plan. Each try at a sentence is a task, and one that fails adds the next at
 * once. The second leg's tasks start when the first has none left. */
#include "engine/jobs/translate/translate.h"

#include "engine/base/memory.h"
#include "engine/base/utf8.h"
#include "engine/jobs/generate.h"
#include "engine/jobs/translate/passages.h"
#include "engine/runtime/stats.h"
#include "engine/runtime/task.h"

typedef struct {
    Job job;
    SourceText *texts;
    size_t text_count;

    /* Taken before the scheduler's lock, and guards all that follows. */
    pthread_mutex_t turn;
    Translator translator;
    size_t leg; /* whose tasks run now */
    size_t tasks_left;
    size_t bytes_counted; /* of the translator's arena */

    Unit **units; /* by task; it moves only under the job's lock as well, for `describe` */
    size_t unit_count;
    size_t unit_capacity;
} TranslateJob;

static void describe(const Job *base, size_t index, Work *work)
{
    TranslateJob *job = (TranslateJob *)base;
    pthread_mutex_lock(&job->job.lock);
    const Unit *unit = job->units[index];
    pthread_mutex_unlock(&job->job.lock);
    attempt_describe(&unit->attempt, work);
}

static int by_falling_length(const void *a, const void *b)
{
    const size_t first = (*(Unit *const *)a)->attempt.source.count;
    const size_t second = (*(Unit *const *)b)->attempt.source.count;
    return (first < second) - (first > second);
}

/* Numbers the units that wait for this leg. The longest go first, so that the batch stays full
 * until near the end. */
static bool take_waiting(TranslateJob *job, size_t *count, Error *err)
{
    Unit **waiting = &job->translator.waiting[job->leg];
    *count = 0;
    for (const Unit *unit = *waiting; unit; unit = unit->next)
        ++*count;
    if (*count == 0)
        return true;
    pthread_mutex_lock(&job->job.lock);
    const bool ok = ARRAY_RESERVE(job->units, job->unit_capacity, job->unit_count + *count, err);
    pthread_mutex_unlock(&job->job.lock);
    if (!ok)
        return false;
    Unit **added = job->units + job->unit_count;
    for (; *waiting; *waiting = (*waiting)->next)
        job->units[job->unit_count++] = *waiting;
    qsort(added, *count, sizeof *added, by_falling_length);
    job->tasks_left += *count;
    return true;
}

static bool progress(Task *task, Error *err)
{
    TranslateJob *job = (TranslateJob *)task->job;
    const Search *search = task->work.search;
    if (search_rows(search) > 0)
        return true;
    pthread_mutex_lock(&job->turn);
    Unit *unit = job->units[task->index];
    const bool ok = attempt_review(&unit->attempt, &task->work, &unit->result, &unit->fault, err);
    pthread_mutex_unlock(&job->turn);
    stats_count_tokens(task->work.model->stats, task->work.spec.source_length,
                       search_result_count(search) > 0 ? search_result(search, 0).length : 0);
    return ok;
}

static bool add_tasks(TranslateJob *job, Task *task, Error *err)
{
    const Translator *translator = &job->translator;
    if (job->tasks_left == 0 && !translator->waiting[job->leg] &&
        job->leg + 1 < translator->leg_count)
        task_change_model(task, translator->legs[++job->leg].model);
    const size_t bytes = translator->arena.bytes - job->bytes_counted;
    job->bytes_counted += bytes;
    size_t count;
    return job_keep(&job->job, bytes, err) && take_waiting(job, &count, err) &&
           (count == 0 || task_add_tasks(task, count, err));
}

static bool done(Task *task, Error *err)
{
    TranslateJob *job = (TranslateJob *)task->job;
    pthread_mutex_lock(&job->turn);
    job->tasks_left--;
    const bool ok = task_is_stopped(task) ||
                    (translator_advance(&job->translator, job->units[task->index], err) &&
                     add_tasks(job, task, err));
    if (!ok) /* before another task can go on from a state that is half changed */
        job_stop(task->job, err);
    pthread_mutex_unlock(&job->turn);
    return ok;
}

static void destroy(Job *base)
{
    TranslateJob *job = (TranslateJob *)base;
    for (size_t i = 0; i < job->text_count; i++)
        source_text_free(&job->texts[i]);
    translator_free(&job->translator);
    free(job->units);
    pthread_mutex_destroy(&job->turn);
}

static const Plan plan = {
    .describe = describe, .progress = progress, .done = done, .destroy = destroy};

static bool read_text(TranslateJob *job, Document document, SeenSentences *seen, Error *err)
{
    const Span given = document.source;
    const size_t valid = utf8_valid_prefix(given.data, given.size);
    if (valid < given.size)
        return error_set(err, ERR_INVALID, "the text is not UTF-8, from byte %zu", valid);
    if (!(document.source.data = arena_copy(&job->translator.arena, given.data, given.size, err)))
        return false;
    SourceText *text = &job->texts[job->text_count++];
    text->document = document;
    return source_text_read(text, &job->translator, seen, err);
}

static bool read_texts(TranslateJob *job, const TranslationRequest *request, Error *err)
{
    Arena *arena = &job->translator.arena;
    const char *language = request->language;
    if (!generation_check_search_count(request->text_count, err) ||
        (language && !(language = arena_copy(arena, language, strlen(language), err))) ||
        !(job->texts = arena_alloc(arena, request->text_count, sizeof *job->texts, err)))
        return false;
    SeenSentences seen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < request->text_count; i++) {
        const Document document = {
            .format = request->format, .source = request->texts[i], .language = language};
        ok = read_text(job, document, &seen, err) ||
             (request->text_count > 1 && error_prefix(err, "text %zu", i));
    }
    seen_sentences_free(&seen);
    return ok;
}

Job *translation_create(const TranslationRequest *request, Error *err)
{
    TranslateJob *job = job_create(sizeof *job, &plan, request->legs[0].model, err);
    if (!job)
        return NULL;
    pthread_mutex_init(&job->turn, NULL);
    Translator *translator = &job->translator;
    Arena *arena = &translator->arena;
    bool ok = true;
    for (size_t i = 0; ok && i < request->leg_count; i++) {
        translator->leg_count++;
        ok = leg_open(&translator->legs[i], &request->legs[i], request->parameters, arena, err);
    }
    if (!ok || !terms_read(&translator->protector.terms, request->glossary, arena, err) ||
        !read_texts(job, request, err) || !take_waiting(job, &job->job.task_count, err)) {
        job_unreference(&job->job);
        return NULL;
    }
    job->bytes_counted = arena->bytes;
    return &job->job;
}

TranslationProgress translation_progress(const Job *job)
{
    const Translator *translator = &((const TranslateJob *)job)->translator;
    return (TranslationProgress){translator->sentences_done,
                                 translator->sentences * translator->leg_count};
}

bool translation_write(Job *base, size_t text, TranslationResult *out, Error *err)
{
    TranslateJob *job = (TranslateJob *)base;
    return source_text_write(&job->texts[text], &job->translator.protector.terms, out, err);
}
