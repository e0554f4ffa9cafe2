/* Pipelines of the tiny networks in tests/fixtures/pipelines. */
#pragma once

#include "engine/base/file.h"
#include "engine/jobs/inference.h"
#include "engine/runtime/scheduler.h"

/* expected.json: "pipelines" by name, "cases" with what they should answer, and "texts". */
const cJSON *pipeline_fixtures(void);

/* A folder with the networks and this pipeline.json. */
Path pipeline_folder_of_text(const char *document);

/* The same for one of the fixtures' pipelines. */
Path pipeline_folder(const char *name);

Model *open_pipeline(const char *name, const Kernels *kernels);

/* From {"datatype", "shape", "data"}. Release its data with free(). */
Tensor tensor_of_json(const cJSON *json);

/* A job from a case, or any object with "inputs" and "parameters"; or NULL. */
Job *job_of_case(Model *model, const cJSON *item, bool stream, Error *err);

/* These fail the test on any error. */
Job *submit_case(Scheduler *scheduler, Model *model, const cJSON *item, bool stream);
const Tensor *awaited_outputs(Job *job);
