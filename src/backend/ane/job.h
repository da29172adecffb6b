/* One attempt to bring a model onto the engine. bring_up.c has its steps; residency.c runs it and
 * shares out the compiler and the engine's slots among the threads of the process. */
#ifndef AK_BACKEND_ANE_JOB_H
#define AK_BACKEND_ANE_JOB_H

#include "backend/ane/model.h"

typedef struct ak_ane_job ak_ane_job;

/* After a failure the model is closed. The caller provides the pool. */
anekit_status ak_ane_bring_up(ak_ane_job *job, ak_ane_model *model, bool compiles_afresh,
                              anekit_diags *diags);

/* Those that return a status fail with ANEKIT_ERROR_CANCELLED once the caller has stopped waiting,
 * and report nothing. */

/* Names the step that begins, for progress and for errors. */
anekit_status ak_job_step(ak_ane_job *job, const char *step, bool previous_failed);
anekit_status ak_job_sleep(ak_ane_job *job, double duration_ms);
/* The route's `prepare`. A caller does not stop waiting meanwhile, since it may own the weights. */
anekit_status ak_job_prepare(ak_ane_job *job, anekit_diags *diags);
/* The route's `compile`, in turn, and after the pause that a failed one calls for. */
anekit_status ak_job_compile(ak_ane_job *job, bool previous_failed, anekit_diags *diags);
/* The route's `load`, in a slot of the engine. */
anekit_status ak_job_load(ak_ane_job *job, bool previous_failed, bool *is_transient,
                          anekit_diags *diags);
/* Unloads up to `count` idle models, those used least recently. Returns how many. */
size_t ak_ane_evict(size_t count);

#endif
