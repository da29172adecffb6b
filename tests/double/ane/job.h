/* One evaluation of a request: checked and bound, then run at once or on the engine's thread. */
#ifndef DOUBLE_JOB_H
#define DOUBLE_JOB_H

#include "ane/classes.h"

typedef struct dbl_job {
    _ANERequest *request;
    dbl_program *program;
    const dbl_procedure *procedure;
    char *memory[2 * DBL_MAX_SYMBOLS]; /* by the procedure's ports */
} dbl_job;

/* Bracket the time for which the host must keep off the surfaces. */
void dbl_job_use_surfaces(const dbl_job *job, bool begins);

/* For a request with a completion handler. Copies the job. */
bool dbl_submit(const dbl_job *job, dbl_failure *failure);

#endif
