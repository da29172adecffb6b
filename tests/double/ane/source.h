/* A program's files, read without anekit's parser and held to the form that Apple's tools write. */
#ifndef DOUBLE_SOURCE_H
#define DOUBLE_SOURCE_H

#include "core/failure.h"

#include <stddef.h>

typedef struct dbl_file {
    char *name;  /* within the folder */
    char *bytes; /* with a zero after them */
    size_t size_bytes;
} dbl_file;

typedef struct dbl_source {
    char *folder;
    dbl_file *files; /* the text as model.mil, then each weight file that it names */
    size_t file_count;
} dbl_source;

/* Sets only the failure's underlying error. Free the source whatever the outcome. */
bool dbl_source_read(const char *mil_path, dbl_source *source, dbl_failure *failure);
void dbl_source_free(dbl_source *source);
bool dbl_source_equal(const dbl_source *a, const dbl_source *b);

#endif
