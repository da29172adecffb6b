/* Stands for the whole backend in a build without Apple's private interfaces. */
#include "backend/ane/ane.h"

#include <anekit/ane.h>
#include <anekit/coreml.h>

/* NOLINTBEGIN(misc-unused-parameters): each only refuses. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#ifdef AK_WITHOUT_ANE

static anekit_status refuse(anekit_diags *diags)
{
    return ak_fail(diags, ANEKIT_ERROR_NO_DEVICE, "no-such-device", NULL,
                   "there is no Neural Engine here: anekit was built with ANEKIT_ANE=OFF; the "
                   "device sim:m4 simulates one");
}

#define REFUSE(out) ((out) ? (void)(*(out) = NULL) : (void)0, refuse(diags))

static anekit_status absent_open(const char *variant, const anekit_device_options *options,
                                 void **out, ak_device_info *info, anekit_diags *diags)
{
    return refuse(diags);
}

const ak_backend ak_ane_backend = {.name = "ane", .open = absent_open};

bool ak_ane_works(const anekit_device_options *options, anekit_diags *diags)
{
    return false;
}

void ak_ane_purge_entry(void *context, const char *path, const char *key)
{
}

anekit_status anekit_ane_describe(const anekit_ane_machine **out, anekit_diags *diags)
{
    return REFUSE(out);
}

anekit_status anekit_ane_available(const char *feature, anekit_diags *diags)
{
    return refuse(diags);
}

anekit_status anekit_ane_try_route(const anekit_ane_trial *trial, anekit_diags *diags)
{
    return refuse(diags);
}

void anekit_ane_count(anekit_ane_counters *counters)
{
    if (counters)
        memcpy(counters, &(anekit_ane_counters){counters->size},
               AK_MIN(counters->size, sizeof *counters));
}

anekit_status anekit_ane_buffer_surface(anekit_buffer *buffer, void **surface, anekit_diags *diags)
{
    return REFUSE(surface);
}

anekit_status anekit_ane_buffer_import(anekit_program *program, const char *port, void *surface,
                                       anekit_buffer **out, anekit_diags *diags)
{
    return REFUSE(out);
}

anekit_status anekit_ane_buffer_metal(anekit_buffer *buffer, void *metal_device,
                                      void **metal_buffer, anekit_diags *diags)
{
    return REFUSE(metal_buffer);
}

anekit_status anekit_ane_event_create(void *metal_device, anekit_ane_event **out,
                                      anekit_diags *diags)
{
    return REFUSE(out);
}

void anekit_ane_event_destroy(anekit_ane_event *event)
{
}

void *anekit_ane_event_metal(const anekit_ane_event *event)
{
    return NULL;
}

void anekit_ane_event_signal(anekit_ane_event *event, uint64_t value)
{
}

anekit_status anekit_ane_event_wait(anekit_ane_event *event, uint64_t value, uint64_t timeout_ms,
                                    anekit_diags *diags)
{
    return refuse(diags);
}

anekit_status anekit_ane_buffer_wait_for(anekit_buffer *buffer, anekit_ane_event *event,
                                         uint64_t value, anekit_diags *diags)
{
    return refuse(diags);
}

anekit_status anekit_ane_buffer_then_signal(anekit_buffer *buffer, anekit_ane_event *event,
                                            uint64_t value, anekit_diags *diags)
{
    return refuse(diags);
}

anekit_status anekit_coreml_open(const anekit_module *module, anekit_coreml **out,
                                 anekit_diags *diags)
{
    return REFUSE(out);
}

void anekit_coreml_destroy(anekit_coreml *model)
{
}

anekit_status anekit_coreml_write(anekit_coreml *model, const char *input, const anekit_array *from,
                                  anekit_diags *diags)
{
    return refuse(diags);
}

anekit_status anekit_coreml_predict(anekit_coreml *model, anekit_diags *diags)
{
    return refuse(diags);
}

anekit_status anekit_coreml_read(anekit_coreml *model, const char *output, const anekit_array *to,
                                 anekit_diags *diags)
{
    return refuse(diags);
}

#endif
/* NOLINTEND(misc-unused-parameters) */
