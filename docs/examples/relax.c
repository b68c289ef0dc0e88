/* Relaxes a rod's temperature. Higher ranks get longer pieces, so the others wait for them. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <xphi.h>

static double relax(double *rod, int cells) {
    double change = 0;
    for (int i = 1; i < cells - 1; i++) {
        double step = (rod[i - 1] + rod[i + 1]) / 2 - rod[i];
        rod[i] += step;
        change += step * step;
    }
    return change;
}

int main(int argc, char **argv) {
    int rank;
    double change;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int cells = 200000 * (rank + 1);
    double *rod = malloc(cells * sizeof *rod);
    for (int i = 0; i < cells; i++) rod[i] = 1 + i % 7;
    for (int step = 0; step < 200; step++) {
        xphi_begin("relax");
        change = relax(rod, cells);
        xphi_end("relax");
        xphi_begin("converge");
        MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        xphi_end("converge");
    }
    if (rank == 0) printf("last change %.3g\n", change);
    free(rod);
    return MPI_Finalize();
}
