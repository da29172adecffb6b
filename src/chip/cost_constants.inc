/* Written by scripts/fit_cost_model.py, from data/timings.tsv. */
#define VECTOR_GIGASTEPS_S 21.33
#define COPY_OUT_FACTOR 1.126
#define MEDIAN_ERROR 0.069
#define P90_ERROR 0.334

/* clang-format off */
static const chip_rates fitted_rates[] = {
    {"m1-max", 0.3379, 9.707, 49.2, 10.7},
    {"m2-pro", 0.1599, 8.1, 56.1, 15},
    {"m3-pro", 0.198, 18.03, 64.62, 15},
    {"m3-ultra", 0.1813, 16.71, 63.93, 15},
    {"m4", 0.07345, 15.58, 61.11, 9.702},
    {"m4-max", 0.08738, 14.74, 80.78, 34.29},
    {"m5-pro", 0.0725, 19.3, 147.3, 25.87},
    {"m5-max", 0.08131, 19.11, 154.2, 15},
};
/* clang-format on */
