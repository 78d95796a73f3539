! The particle ladder of coupled cluster, r(a,b,i,j) += 1/2 v(a,b,c,d) t(c,d,i,j), on the virtual
! block of the integrals where it lies. BRIM_DEVICE chooses the device.
program ladder
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: real64
  use brim_tapp
  implicit none(type, external)
  integer, parameter :: occupied = 4, virtual = 10, orbitals = occupied + virtual
  real(real64), allocatable :: integrals(:, :, :, :), t(:, :, :, :), r(:, :, :, :)
  real(real64), allocatable :: expected(:, :, :, :)
  real(real64) :: overlap
  integer :: a, b, i, j

  allocate (integrals(orbitals, orbitals, orbitals, orbitals))
  allocate (t(virtual, virtual, occupied, occupied))
  allocate (r, expected, mold=t)
  call random_number(integrals)
  call random_number(t)
  call random_number(r)

  associate (v => integrals(occupied + 1:, occupied + 1:, occupied + 1:, occupied + 1:))
    do concurrent(a=1:virtual, b=1:virtual, i=1:occupied, j=1:occupied)
      expected(a, b, i, j) = r(a, b, i, j) + 0.5_real64*sum(v(a, b, :, :)*t(:, :, i, j))
    end do
    call check(tapp_contract(v, "abcd", t, "cdij", r, "abij", alpha=0.5_real64, beta=1))
  end associate
  call check(tapp_contract(t, "abij", r, "abij", overlap, ""))

  print "(a, f0.6, a, es7.1)", "<t|r> = ", overlap, ", largest error ", maxval(abs(r - expected))
  if (.not. all(abs(r - expected) < 1e-12_real64)) error stop "the ladder is wrong"
  if (.not. abs(overlap/sum(t*expected) - 1) < 1e-12_real64) error stop "the overlap is wrong"
  deallocate (integrals, t, r, expected)

contains

  subroutine check(error)
    integer(c_int), intent(in) :: error
    if (error /= 0) error stop tapp_message(error)
  end subroutine
end program
