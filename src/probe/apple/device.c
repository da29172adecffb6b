/* What the framework says of the device, beyond what the backend needs. */
#include "backend/ane/objects.h"

#include <anekit/probe.h>

#include <stdio.h>

#define CAN_SEND(name) (ak_apple_require_message(ak_message_##name, NULL) == ANEKIT_OK)
#define ASK(name, unknown) (CAN_SEND(name) ? AK_GET(name, AK_CLASS(name)) : (unknown))

static void copy_text(char *to, size_t size_bytes, NSString *string)
{
    const char *text = ak_ns_text(string);
    snprintf(to, size_bytes, "%s", text ? text : "");
}

anekit_status anekit_probe_describe(anekit_probe_device *device, anekit_diags *diags)
{
    if (!device)
        return ak_fail_argument(diags, "there is no place for the description");
    AK_TRY(ak_apple_require(AK_PART_BASE, diags));
    anekit_probe_device found = {device->size, .has_virtual_client = -1};
    void *pool = ak_pool_push();
    found.engine_count = ASK(engine_count, INT64_C(-1));
    found.board_type = ASK(board_type, -1);
    copy_text(found.subtype, sizeof found.subtype, ASK(subtype, NULL));
    copy_text(found.subtype_variant, sizeof found.subtype_variant, ASK(subtype_variant, NULL));
    _ANEClient *client = ASK(client, NULL);
    if (client && CAN_SEND(virtual_client))
        found.has_virtual_client = AK_GET(virtual_client, client) != NULL;
    ak_pool_pop(pool);
    memcpy(device, &found, AK_MIN(device->size, sizeof found));
    return ANEKIT_OK;
}
