/* What Apple's daemon does: it compiles a folder into a cache of its own, and loads from there. */
#ifndef DOUBLE_DAEMON_H
#define DOUBLE_DAEMON_H

#include "ane/program.h"

typedef struct dbl_path {
    char text[4096];
} dbl_path;

dbl_path dbl_join(const char *folder, const char *name);
/* A folder of the pretended machine, which is made if need be. */
dbl_path dbl_folder(const char *name);
/* Where the program of that name is compiled to, by this route on this OS build. */
dbl_path dbl_compiled_path(dbl_route route, const char *name);

bool dbl_is_compiled(const char *compiled);
/* Checks the text at `mil_path` and its weights, and keeps a copy of both. */
bool dbl_compile(const char *mil_path, dbl_route route, const char *compiled, dbl_failure *failure);
void dbl_purge(const char *compiled);

/* Takes one of the machine's slots. NULL on failure. */
dbl_program *dbl_load(const char *compiled, dbl_route route, dbl_failure *failure);
void dbl_unload(dbl_program *program);

#endif
