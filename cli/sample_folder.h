/* Finding the samples, and each one's files, in the folder that --samples names. */
#ifndef ANEKIT_CLI_SAMPLE_FOLDER_H
#define ANEKIT_CLI_SAMPLE_FOLDER_H

#include "model.h"

bool cli_path_exists(const char *path, bool as_folder);
/* The input, if there is just one beside the states. */
const anekit_port *cli_sole_input(const anekit_function_info *function);
/* The file of that input in a sample's folder, or NULL. */
const char *cli_find_sample_file(cli_context *cli, const char *folder, const char *name);

/* The samples within `folder`, by name: its folders, or without those the files of a sole input.
 * Where it holds an input's own file, or nothing of those, it is the one sample, named NULL. */
int cli_list_samples(cli_context *cli, const anekit_function_info *function, const char *folder,
                     const char ***out, size_t *count);

#endif
