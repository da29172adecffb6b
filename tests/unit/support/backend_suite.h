/* What every device must do, tested through the public API. The programs use only forms that each
 * chip takes, and small whole numbers, so that all devices give the same values. */
#ifndef AK_TESTS_BACKEND_SUITE_H
#define AK_TESTS_BACKEND_SUITE_H

/* Returns the number of tests that failed. */
int run_backend_suite(const char *device_name);
int run_backend_suite_by_route(const char *device_name, const char *route);

#endif
