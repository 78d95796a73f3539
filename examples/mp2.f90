! The density-fitted MP2 amplitudes and energy as a program, on sections of the factors and of the
! orbital energies where they lie. BRIM_DEVICE chooses the device.
program mp2
  use, intrinsic :: iso_c_binding, only: c_int
  use, intrinsic :: iso_fortran_env, only: real64
  use brim
  implicit none(type, external)
  integer, parameter :: no = 3, nv = 8, fitted = 20
  character(len=*), parameter :: equations(*) = [character(len=80) :: &
    "v[aibj] = B[Qai] * B[Qbj]", &
    "t[abij] = v[aibj] / (eo[i] + eo[j] - ev[a] - ev[b])", &
    "energy[] = t[abij] * (2 * v[aibj] - v[biaj])"]
  real(real64), target :: factors(fitted, no + nv, no + nv), e(no + nv), t(nv, nv, no, no), energy
  real(real64) :: expected, direct, exchange
  type(brim_program) :: step
  integer :: a, b, i, j

  call random_number(factors)
  e = [(i - no - 0.5_real64, i=1, no + nv)]

  call check(brim_program_create(step, equations, outputs="t, energy", &
                                 constants=[named("B", factors(:, no + 1:, :no))]))
  call check(brim_program_run(step, [named("eo", e(:no)), named("ev", e(no + 1:))], &
                              [named("t", t), named("energy", energy)]))
  call brim_program_destroy(step)

  expected = 0
  do concurrent(a=no + 1:no + nv, b=no + 1:no + nv, i=1:no, j=1:no)
    direct = dot_product(factors(:, a, i), factors(:, b, j))
    exchange = dot_product(factors(:, b, i), factors(:, a, j))
    expected = expected + direct*(2*direct - exchange)/(e(i) + e(j) - e(a) - e(b))
  end do
  print "(a, f0.6, a, f0.6)", "the energy is ", energy, ", and by loops ", expected
  if (.not. abs(energy/expected - 1) < 1e-12_real64) error stop "the energy is wrong"

contains

  subroutine check(error)
    integer(c_int), intent(in) :: error
    if (error /= 0) error stop tapp_message(error)
  end subroutine
end program
