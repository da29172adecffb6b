/* The `ref` device: each op's plain loops, rounding to every declared type. */
#ifndef AK_BACKEND_REF_REF_H
#define AK_BACKEND_REF_REF_H

#include "backend/backend.h"

extern const ak_backend ak_ref_backend;

#endif
