/* Compiles a file into the program. */
#pragma once

/* Defines `name` as a C string that holds the text file at `path`, which starts from the top
 * folder. The compiler does not report the file to make, so the Makefile names it as a
 * prerequisite of the object. */
#define INCBIN_TEXT(name, path)                                                                    \
    __asm__(".pushsection .rodata\n" #name ":\n"                                                   \
            ".incbin \"" path "\"\n"                                                               \
            ".byte 0\n"                                                                            \
            ".popsection");                                                                        \
    extern const char name[] __attribute__((visibility("hidden")))
