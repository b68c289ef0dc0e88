! Integrates 4 / (1 + x^2) from 0 to 1, which is pi.
program integrate
  use mpi_f08
  use xphi
  implicit none
  integer, parameter :: points = 100000000
  integer :: rank, ranks, i
  double precision :: area = 0

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)

  call xphi_begin("sum")
  do i = rank + 1, points, ranks
    area = area + 4 / (1 + ((i - 0.5d0) / points)**2) / points
  end do
  call xphi_end("sum")

  call MPI_Allreduce(MPI_IN_PLACE, area, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
  if (rank == 0) print '(a, f8.6)', "pi is ", area
  call MPI_Finalize()
end program
