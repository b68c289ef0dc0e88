/* OpenMP-target code that knows nothing of pyxphi. */
#include <omp.h>

void saxpy(const double *x, double *y, int n) {
#pragma omp target map(to : x[0 : n]) map(tofrom : y[0 : n])
    for (int i = 0; i < n; i++) y[i] += 2 * x[i];
}

void resident(double *x, int n) {
#pragma omp target data map(to : x[0 : n])
    {
#pragma omp target map(alloc : x[0 : n])
        x[0] = 5;
#pragma omp target update from(x[0 : 1])
    }
}

void start(double *x) {
#pragma omp target map(tofrom : x[0 : 1]) nowait
    {
        double begun = omp_get_wtime();
        do x[0] = 9;
        while (omp_get_wtime() - begun < 0.05);
    }
}

void finish(void) {
#pragma omp taskwait
}

void on_two_devices(double *x) {
#pragma omp parallel for num_threads(2)
    for (int device = 0; device < 2; device++) {
#pragma omp target device(device) map(to : x[0 : 3])
        x[0] += 1;
    }
}

void copy_by_hand(double *x) {
    void *there = omp_target_alloc(16, 1);
    omp_target_memcpy(there, x, 16, 0, 0, 1, omp_get_initial_device());
    omp_target_free(there, 1);
}
