/* Figures that others measured on silicon, at the shapes of our suites. None is ours. */
#include "record.h"

const bench_source bench_sources[] = {
    {"maderix", "maderix/ANE at d91c984: its README, issue 3 (tuxillo) and pull request 50. Times "
                "are of the dispatch alone. The chains appear to read one weight in every layer, "
                "so they stream far less than ours."},
    {"ANEForge", "sbryngelson/ANEForge at 14105bf, ea98173 and 067717a. Times are of the fastest "
                 "call, with copies in and out. The M5 Pro is inferred from the author's other "
                 "documents."},
    {"ANE-Training", "slavko-at-klincov-it/ANE-Training at cfc91dc. Times are of the dispatch "
                     "alone."},
    {"ane-guide", "sbryngelson/ane-guide at 9eb1afe (CC BY 4.0)."},
    {"anemll-bench", "Anemll/anemll-bench, issue 5: the M4's bandwidth, through Core ML."},
    {0},
};

#define MADERIX (&bench_sources[0])
#define ANEFORGE (&bench_sources[1])
#define ANE_TRAINING (&bench_sources[2])

/* Each turns a published time in milliseconds into a point of the suite's plot. */
/* clang-format off */
#define SQUARE(n, ms) {(n), 2.0 * (n) * (n) * (n) / (ms) / 1e6}
#define CONV(channels, ms) {(channels), 2.0 * (channels) * (channels) * 64 / (ms) / 1e6}
#define CHAIN(depth, ms) {(depth), 2.0 * 512 * 512 * 64 * (depth) / (ms) / 1e6}
#define MATVEC(n, ms) {2.0 * (n) * (n) / (1 << 20), 2.0 * (n) * (n) / (ms) / 1e6}
#define PEAK(ms) {0, 2.0 * 512 * 512 * 64 * 64 * 128 / (ms) / 1e6}

const bench_published bench_published_series[] = {
    {"dispatch", "M4, 256-channel conv", ANE_TRAINING, 1, {{0, 0.076}}},
    {"dispatch", "M3 Pro, 256-channel conv", ANE_TRAINING, 1, {{0, 0.248}}},
    {"matmul", "M4", ANEFORGE, 3, {SQUARE(512, 0.2086), SQUARE(1024, 0.7459), SQUARE(4096, 25.286)}},
    {"matmul", "M1 Max", ANEFORGE, 3, {SQUARE(512, 0.477), SQUARE(1024, 0.9978), SQUARE(4096, 30.13)}},
    {"conv", "M4, conv", MADERIX, 4, {CONV(256, 0.106), CONV(512, 0.084), CONV(2048, 0.237), CONV(3072, 0.421)}},
    {"conv", "M3 Pro, conv", ANE_TRAINING, 4, {CONV(256, 0.248), CONV(1024, 0.236), CONV(2048, 0.334), CONV(4096, 0.736)}},
    {"sram", "M5 Pro, weights", ANEFORGE, 4, {MATVEC(512, 0.0865), MATVEC(1024, 0.0726), MATVEC(4096, 0.2959), MATVEC(6144, 0.5817)}},
    {"depth", "M4, one shared weight", MADERIX, 4, {CHAIN(32, 0.16), CHAIN(48, 0.19), CHAIN(96, 0.302), CHAIN(128, 0.366)}},
    {"peak", "M4, fp16", MADERIX, 1, {PEAK(14.8)}},
    {"peak", "M4, int8", MADERIX, 1, {PEAK(7.8)}},
    {0},
};
/* clang-format on */

/* The best that any of the sources reports for a generation, so not always of one machine. */
const bench_published_chip bench_published_chips[] = {
    {"M1 and M1 Max", "0.19-0.23", 8100, 51},
    {"M4", "0.07-0.11", 18600, 64},
    {"M5 Pro and Max", "0.07-0.11", 19300, 130},
    {0},
};
