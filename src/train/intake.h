/* Reading a user's data files into a dataset, in a stream. */
#ifndef AK_TRAIN_INTAKE_H
#define AK_TRAIN_INTAKE_H

#include "train/dataset.h"
#include "train/vocabulary.h"

typedef struct ak_intake {
    ak_dataset *data;
    ak_vocabulary *vocabulary;
    size_t seq;                 /* examples are cut to this */
    const char *skipped_folder; /* the run's own output, or NULL */
    bool (*progress)(void *context, const char *step, uint64_t done, uint64_t total);
    void *progress_context;
    uint64_t done_bytes, total_bytes;
} ak_intake;

/* A file of any kind, told by its ending, or a folder. The dataset borrows `path`. */
anekit_status ak_intake_path(ak_intake *intake, const char *path, anekit_diags *diags);

/* These read any stream, such as fmemopen's; `path` is for messages. A document stands between the
 * tokenizer's opening tokens and the end token. */
anekit_status ak_intake_text(ak_intake *intake, FILE *stream, const char *path, bool is_document,
                             anekit_diags *diags);
anekit_status ak_intake_records(ak_intake *intake, FILE *stream, const char *path,
                                anekit_diags *diags);

/* For those two. */
#define AK_INTAKE_CHUNK_BYTES 65536
/* Reads the next chunk, without a BOM if it is the first. *length is 0 at the end. */
anekit_status ak_intake_chunk(ak_intake *intake, FILE *stream, const char *path, bool is_first,
                              char *chunk, size_t *length, anekit_diags *diags);
anekit_status ak_intake_add(ak_intake *intake, const anekit_tokens *tokens, const ak_loc *loc,
                            anekit_diags *diags);
anekit_status ak_intake_end_document(ak_intake *intake, anekit_diags *diags);

#endif
