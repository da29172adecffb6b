/* Where a loaded program wants each port, and how it lays it out. */
#ifndef AK_BACKEND_ANE_PORTS_H
#define AK_BACKEND_ANE_PORTS_H

#include "backend/ane/apple.h"
#include "backend/backend.h"

#define AK_ANE_MAX_PORTS 255 /* inputs, and outputs */
#define AK_ANE_FUNCTION "main"

typedef struct ak_ane_port {
    const char *name; /* as the MIL text spells it */
    anekit_port_kind kind;
    anekit_type type;
} ak_ane_port;

typedef struct ak_ane_slot {
    ak_layout layout;
    int symbol; /* -1 on the e5rt route, and for an input that the compiler has dropped */
} ak_ane_slot;

/* Fills one slot for each port, from a loaded model's modelAttributes. */
anekit_status ak_ane_read_attributes(NSDictionary *attributes, const ak_ane_port *ports,
                                     size_t port_count, ak_ane_slot *slots, int64_t *procedure,
                                     anekit_diags *diags);

/* Checks a reported layout against its port, and restates it in the port's own shape where only
 * axes of size 1 differ, so that equal layouts compare equal. Its size is at least what the
 * strides need. */
anekit_status ak_ane_fit_layout(const ak_ane_port *port, const ak_layout *reported, ak_layout *out,
                                anekit_diags *diags);

#endif
