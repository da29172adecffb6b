/* Tokenized data on disk, and the order in which it is read.
 *
 * The sequences of a dataset are the windows of its running text, then its examples. Nothing in
 * memory grows with their number. */
#ifndef AK_TRAIN_DATASET_H
#define AK_TRAIN_DATASET_H

#include "base/diag.h"

#include <stdio.h>

/* Integers in a file: a nameless temporary one, or the user's own token ids. */
typedef struct ak_id_file {
    FILE *stream;
    uint64_t offset_bytes;
    size_t width_bytes;
    bool is_signed, is_big_endian;
} ak_id_file;

/* An id that does not fit is INT32_MAX or INT32_MIN. False if the file cannot be read. */
bool ak_id_file_read(const ak_id_file *file, uint64_t first, size_t count, int32_t *ids);
/* One of them, in full, for a message. */
void ak_id_file_spell(const ak_id_file *file, uint64_t index, char text[24]);

typedef struct ak_example {
    uint64_t first;
    uint32_t length, targets;
} ak_example;

/* A zeroed one is empty. */
typedef struct ak_dataset {
    const char *path; /* for messages */
    ak_id_file text;
    ak_id_file examples; /* an id that is no target is stored as its complement */
    FILE *index;         /* an ak_example for each */
    uint64_t first_token, token_count;
    uint64_t first_example, example_count;
    uint64_t example_tokens, longest_example, cut_count, dropped_count;
    uint64_t checksum;
    int32_t vocabulary;
    bool is_borrowed; /* the files are another dataset's */
} ak_dataset;

void ak_dataset_close(ak_dataset *data);

anekit_status ak_dataset_add_text(ak_dataset *data, const int32_t *ids, size_t count,
                                  anekit_diags *diags);
/* `marked` is as stored. The example is cut to `seq` + 1 tokens. */
anekit_status ak_dataset_add_example(ak_dataset *data, const int32_t *marked, size_t count,
                                     size_t seq, anekit_diags *diags);
/* Between the last addition and the first read. */
anekit_status ak_dataset_flush(ak_dataset *data, anekit_diags *diags);

/* Windows of `seq` + 1 tokens start every `seq`. */
uint64_t ak_dataset_count(const ak_dataset *data, size_t seq);
/* Moves that share of the text and of the examples, from their ends, to `held`. */
void ak_dataset_split(ak_dataset *data, double share, size_t seq, ak_dataset *held);

typedef struct ak_order {
    size_t seq;
    bool shuffles;
    uint64_t seed;
} ak_order;

/* Where `index` goes in a permutation of `count`, chosen by the key. */
uint64_t ak_permute(uint64_t index, uint64_t count, uint64_t key);

/* `position` counts sequences from the start of the run, through any number of epochs. `tokens` has
 * room for seq + 1 ids and `targets` for seq; with NULL for both it only counts. *counted grows by
 * the targets that count. */
anekit_status ak_dataset_read(const ak_dataset *data, const ak_order *order, uint64_t position,
                              int32_t *tokens, int32_t *targets, uint64_t *counted,
                              anekit_diags *diags);

#endif
