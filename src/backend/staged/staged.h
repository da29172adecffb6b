/* What makes `sim` and `ane` take any program: it legalizes and partitions for a backend that takes
 * programs as written, runs the rest on `cpu`, and keeps the ports as the caller declared them. */
#ifndef AK_STAGED_STAGED_H
#define AK_STAGED_STAGED_H

#include "backend/backend.h"

/* It has no `open`. Its ports' allocators are the inner backend's, and take the inner device. */
extern const ak_backend ak_staged_backend;

/* Makes a device of ak_staged_backend, which takes over the inner one, even if this fails. */
anekit_status ak_staged_open(const ak_backend *inner, void *inner_device,
                             const ak_device_info *info, const anekit_device_options *options,
                             void **device, anekit_diags *diags);

#endif
