/* Decides which weight files a module is saved with, and what each holds. */
#ifndef AK_FORMATS_WEIGHT_PLAN_H
#define AK_FORMATS_WEIGHT_PLAN_H

#include "formats/mil_print.h"

typedef struct ak_planned_file {
    const char *relative; /* to the model's folder */
    bool is_in_place;     /* the folder has a file of that name with these weights already */

    struct ak_planned_blob *blobs;
    size_t blob_count;
    const ak_storage *original; /* a file to copy whole; without one, `writer` has the layout */
    ak_blob_writer writer;
} ak_planned_file;

typedef struct ak_weight_plan {
    ak_planned_file **files;
    size_t file_count;
    ak_mil_print_options print_options; /* make the text refer to these files */

    ak_arena arena;
    ak_map by_path; /* relative; absent files are here too */
    ak_map moved_paths;
    bool must_repack;
    unsigned last_number;
} ak_weight_plan;

/* Paths and offsets stay as they are where that is possible. Otherwise all the weights go to one
 * new file. A file in `folder`, which may be NULL, is reused or avoided but never replaced. The
 * plan must not move, and is to be freed even after a failure. */
anekit_status ak_weight_plan_make(ak_weight_plan *plan, const ak_module *module, const char *folder,
                                  anekit_diags *diags);
void ak_weight_plan_free(ak_weight_plan *plan);

/* `relative` is as for ak_draft_open. */
anekit_status ak_planned_file_write(const ak_planned_file *file, ak_draft *draft,
                                    const char *relative, anekit_diags *diags);

#endif
