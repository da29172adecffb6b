/* A model with a surface for each port: what is evaluated or submitted. */
#ifndef AK_BACKEND_ANE_BINDING_H
#define AK_BACKEND_ANE_BINDING_H

#include "backend/ane/model.h"

/* submit.c's record of the one submission that a binding can have in flight. */
typedef struct ak_ane_flight {
    uintptr_t ticket;
    struct ak_ane_binding *next;
    ak_done_fn *done;
    void *context;
    bool is_sending, has_reported;
    anekit_status status;
    anekit_diags *diags, *send_diags;
    _ANERequest *request; /* kept until the next, so that none dies inside its own handler */
} ak_ane_flight;

typedef struct ak_ane_binding {
    ak_ane_model *model;
    uint64_t load_count;              /* of the load that the objects below were made for */
    NSArray *objects[2], *indices[2]; /* of the inputs and of the outputs */
    NSNumber *procedure;
    _ANERequest *request; /* without a handler, so it blocks; it can be sent again and again */
    ak_ane_flight flight;
    ak_surface *surfaces[];
} ak_ane_binding;

/* These are ak_backend's entries. The executable is an ak_ane_model. */
anekit_status ak_ane_prepare(void *executable, ak_memory *const *ports, void **binding,
                             anekit_diags *diags);
void ak_ane_release(void *binding);
anekit_status ak_ane_evaluate(void *binding, anekit_diags *diags);
void ak_ane_submit(void *binding, ak_done_fn *done, void *context);
bool ak_ane_can_submit(void *binding);

/* A new request, not retained. It needs a pool and an entered model. `events` may be NULL. */
anekit_status ak_ane_make_request(ak_ane_binding *binding, _ANESharedEvents *events,
                                  _ANERequest **out, anekit_diags *diags);
/* The fences of the surfaces, on the CPU: all waits, and the signals of the outputs. */
anekit_status ak_ane_await_fences(ak_ane_binding *binding, anekit_diags *diags);
void ak_ane_signal_fences(ak_ane_binding *binding);
/* Adds what may explain a failed evaluation. */
void ak_ane_explain(const ak_ane_binding *binding, anekit_diags *diags);

#endif
