/* Runs the beamd that $BEAMD_TEST_BINARY names. Argument lists end with NULL. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "engine/base/buffer.h"
#include "engine/base/file.h"

#define ARGS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define TINY_T5 "tests/fixtures/checkpoints/t5"
#define ONNX_MODELS "tests/fixtures/onnx"

typedef struct {
    pid_t pid;
    Path out_path;
    Path err_path;
} Program;

typedef struct {
    int status;
    Buffer out;
    Buffer err;
} Finished;

/* It is killed if the test program ends first. */
Program program_start(const char *const *arguments, const char *input);

enum {
    OWN_FILE = -1,
    CLOSED = -2,
};

/* The same, with descriptors in place of some of its files for stdin, stdout and stderr. */
Program program_start_on(const char *const *arguments, const char *input, const int streams[3]);

/* Fails the test when the program dies of a signal, or a sanitizer reports. */
Finished program_wait(const Program *program);

Finished program_run(const char *const *arguments, const char *input);
void finished_free(Finished *finished);

/* Runs the program, and checks all of its output. */
void assert_prints(const char *const *arguments, const char *input, const char *expected);

/* Runs the program, and checks that it fails with one line that holds `message`. */
void assert_exits_with(const char *const *arguments, const char *message);

Buffer read_whole_file(const char *path);

/* Pauses between the tries of a loop that waits for something, and fails after a minute of them. */
void wait_a_little(int *tries, const char *what);
