/* Reading a .npy file in place, for arrays too large to load. */
#ifndef AK_FORMATS_NPY_H
#define AK_FORMATS_NPY_H

#include <anekit/types.h>

typedef struct ak_npy_layout {
    anekit_type type;
    size_t offset_bytes; /* of the elements, which are all there */
    bool is_fortran, is_big_endian;
} ak_npy_layout;

anekit_status ak_npy_describe(const char *path, ak_npy_layout *out, anekit_diags *diags);

#endif
