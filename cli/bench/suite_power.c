#include "lab.h"

void bench_power_suite(bench_lab *lab)
{
    bench_skip_suite(lab, "no energy counter can be read here");
}
