/* A loaded program: its ports as the hardware lays them out, and `sim` to compute with. */
#ifndef DOUBLE_PROGRAM_H
#define DOUBLE_PROGRAM_H

#include "ane/source.h"

#include <anekit/device.h>
#include <pthread.h>

#define DBL_MAX_SYMBOLS 255

typedef enum dbl_route {
    DBL_CLIENT,
    DBL_MEMORY,
    DBL_E5RT,
} dbl_route;

const char *dbl_route_name(dbl_route route);

typedef struct dbl_port {
    const char *name;
    bool is_output;
    anekit_type type;
    int64_t strides_bytes[ANEKIT_MAX_RANK];
    size_t row_bytes, used_row_bytes, size_bytes;
    size_t symbol; /* among the inputs, or the outputs, of the whole program */
} dbl_port;

typedef struct dbl_procedure {
    const char *name;
    dbl_port *ports; /* the inputs, then the outputs */
    size_t port_count;
    anekit_request *request;
} dbl_procedure;

/* Procedures and symbols are numbered in neither declared nor alphabetical order. */
typedef struct dbl_program {
    dbl_route route;
    anekit_module *module;
    dbl_procedure *procedures;
    size_t procedure_count;
    size_t symbol_counts[2]; /* by is_output */
    int in_flight;           /* the engine's to keep */
    pthread_mutex_t lock;
} dbl_program;

/* These two set only the failure's underlying error. */
bool dbl_program_check(const dbl_source *source, dbl_route route, dbl_failure *failure);
dbl_program *dbl_program_create(const dbl_source *source, dbl_route route, dbl_failure *failure);
void dbl_program_destroy(dbl_program *program);

/* `memory` has size_bytes for each of the procedure's ports. */
bool dbl_program_run(dbl_program *program, const dbl_procedure *procedure, char *const *memory,
                     dbl_failure *failure);
bool dbl_fail_inference(dbl_failure *failure);

#endif
