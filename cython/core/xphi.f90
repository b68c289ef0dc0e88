! Regions for Fortran programs that pyxphi records. Compile this file with the program's compiler:
!
!     mpifort $(pyxphi config --fortran-source) app.f90 $(pyxphi config --libs)
module xphi
  use, intrinsic :: iso_c_binding, only: c_char, c_size_t
  implicit none
  private
  public :: xphi_begin, xphi_end

  interface
    subroutine begin_n(name, length) bind(c, name="xphi_begin_n")
      import :: c_char, c_size_t
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine

    subroutine end_n(name, length) bind(c, name="xphi_end_n")
      import :: c_char, c_size_t
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: length
    end subroutine
  end interface

contains

  ! Begins a region. Trailing blanks are no part of its name.
  subroutine xphi_begin(name)
    character(*), intent(in) :: name
    call begin_n(name, len_trim(name, c_size_t))
  end subroutine

  ! Ends this thread's innermost region of that name.
  subroutine xphi_end(name)
    character(*), intent(in) :: name
    call end_n(name, len_trim(name, c_size_t))
  end subroutine
end module
