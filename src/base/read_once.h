/* Storage for weights that are made only to be packed, so that the two are never both held. */
#ifndef AK_BASE_READ_ONCE_H
#define AK_BASE_READ_ONCE_H

#include "base/storage.h"

/* Zeroed memory whose pages ak_storage_drop_pages gives up for good. Their addresses stay reserved,
 * so they still name the weight, and reading them faults rather than giving zeros. */
anekit_status ak_read_once_alloc(size_t size_bytes, const char *what, ak_storage **out,
                                 anekit_diags *diags);

/* Gives up the pages that lie wholly in the range. It does nothing to any other kind of storage. */
void ak_read_once_drop(const ak_storage *storage, size_t offset_bytes, size_t size_bytes);

/* Whether this is such a storage, and some of it has been dropped. */
bool ak_read_once_is_spent(const ak_storage *storage);

#endif
