/* NumPy's .npy files. */
#ifndef ANEKIT_NPY_H
#define ANEKIT_NPY_H

#include <anekit/types.h>

/* Reads an array of bools, integers or floats, in either byte order and in C or Fortran order. It
 * keeps the file's element type; copies into a buffer convert it. Free it with
 * anekit_array_destroy. */
ANEKIT_API anekit_status anekit_npy_load(const char *path, anekit_array **out, anekit_diags *diags);

/* Writes the file whole or not at all. Types that NumPy lacks are widened. */
ANEKIT_API anekit_status anekit_npy_save(const anekit_array *array, const char *path,
                                         anekit_diags *diags);

#endif
