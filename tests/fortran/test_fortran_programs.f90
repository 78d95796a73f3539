! Programs in the Fortran module against Fortran's own loops and intrinsics.
program test_fortran_programs
  use, intrinsic :: iso_c_binding, only: c_null_char
  use brim
  use checks
  implicit none(type, external)
  character(len=8) :: device

  call start()
  call an_iteration_with_constants()
  ! The rest is the same code on any device, and each new pass is a kernel to compile.
  call get_command_argument(1, device)
  if (device /= "sim") then
    call random_sections()
    call types_and_ranks()
    call components_and_pointers()
    call options_and_explanations()
    call refusals()
  end if

contains

  subroutine an_iteration_with_constants()
    real(dp), target :: a(7, 7), b(7), x(7), total
    real(dp) :: expected(7)
    type(brim_program) :: step
    integer(TAPP_OBJECT) :: executor
    integer :: i
    call random_number(a)
    call random_number(b)
    call random_number(x)
    expected = x
    call succeeds(TAPP_create_executor(executor))
    call succeeds(brim_program_create(step, [character(len=40) :: "# a comment", "", &
                                             "y[i] = b[i] - 0.25 * A[ij] * x[j]", &
                                             "total[] = y[i]"], &
                                      outputs="y, total", constants=[named("A", a), named("b", b)]))
    do i = 1, 3
      expected = b - 0.25_dp*matmul(a, expected)
      call succeeds(brim_program_run(step, [named("x", x)], &
                                     [named("total", total), named("y  ", x)], executor))
      call expect(all(abs(x - expected) < 1e-13_dp), "an output in place of an input")
      call expect(abs(total - sum(expected)) < 1e-13_dp, "a scalar output")
    end do
    call brim_program_destroy(step)
    call succeeds(TAPP_destroy_executor(executor))
  end subroutine

  integer function draw(low, high)
    integer, intent(in) :: low, high
    real(dp) :: fraction
    call random_number(fraction)
    draw = low + int(fraction*(high - low + 1))
  end function

  subroutine random_sections()
    real(dp), target :: a(9, 3, 9), b(9, 9), d(-4:4, 9)
    real(dp) :: expected(-4:4, 9)
    type(brim_program) :: step
    integer :: trial, m, n, k, plane
    call succeeds(brim_program_create(step, "d[ji] = a[ik] * b[kj] + a[ik]"))
    do trial = 1, 20
      call random_number(a)
      call random_number(b)
      call random_number(d)
      m = draw(1, 4)
      n = draw(1, 4)
      k = draw(0, 4)
      plane = draw(1, 3)
      expected = d
      expected(4:5 - n:-1, 2:2*m:2) = transpose(matmul(a(m:1:-1, plane, 2:2*k:2), &
                                                       b(:k, 9:10 - n:-1) + 1))
      call succeeds(brim_program_run(step, [named("a", a(m:1:-1, plane, 2:2*k:2)), &
                                            named("b", b(:k, 9:10 - n:-1))], &
                                     [named("d", d(4:5 - n:-1, 2:2*m:2))]))
      ! The second term is summed over k, and is the same along j.
      call expect(all(abs(d - expected) < 1e-13_dp), "sections, and what lies around them")
    end do
    call brim_program_destroy(step)
  end subroutine

  subroutine types_and_ranks()
    real(sp), target :: single(3)
    complex(sp), target :: z(3)
    complex(dp), target :: w(3), scale
    real(dp), allocatable, target :: high(:, :, :, :, :, :, :, :, :, :, :, :, :, :, :)
    real(dp), target :: sums(3, 2)
    type(brim_program) :: step
    call random_number(single)
    z = cmplx(single(3:1:-1), 2*single, sp)
    scale = (0.5_dp, -2.0_dp)
    call succeeds(brim_program_create(step, "w[i] = scale[] * conj(z[i]) + 2j * x[i]"))
    call succeeds(brim_program_run(step, [named("x", single), named("z", z), &
                                          named("scale", scale)], [named("w", w)]))
    call expect(all(abs(w - scale*conjg(z) - (0, 2)*single) < 1e-6_dp), "mixed types")

    allocate (high(2, 1, 1, 1, 1, 1, 1, 4, 1, 1, 1, 1, 1, 1, 3))
    call random_number(high)
    call succeeds(brim_program_create(step, "s[oa] = x[abcdefghijklmno]", &
                                      constants=[named("x", high)]))
    call succeeds(brim_program_run(step, outputs=[named("s", sums)]))
    call expect(all(abs(transpose(sums) - sum(reshape(high, [2, 4, 3]), 2)) < 1e-14_dp), "rank 15")
    call brim_program_destroy(step)
  end subroutine

  subroutine components_and_pointers()
    type :: particle
      real(dp) :: mass, speed
    end type
    type(particle), target :: particles(5)
    complex(dp), target :: z(5)
    real(dp), pointer :: speeds(:)
    real(dp), target :: energy
    type(brim_program) :: step
    integer :: i
    particles = [(particle(i, 7 - i), i=1, 5)]
    speeds => particles%speed
    call succeeds(brim_program_create(step, "e[] = 0.5 * m[i] * v[i] * v[i]"))
    call succeeds(brim_program_run(step, [named("m", particles%mass), named("v", speeds)], &
                                   [named("e", energy)]))
    call expect(abs(energy - sum(particles%mass*speeds**2)/2) < 1e-13_dp, "components")
    z = cmplx(particles%speed, particles%mass, dp)
    call succeeds(brim_program_run(step, [named("m", z%im), named("v", particles%speed)], &
                                   [named("e", particles(2)%speed)]))
    call expect(abs(particles(2)%speed - energy) < 1e-13_dp, "components that are not the first")
    call brim_program_destroy(step)
  end subroutine

  subroutine options_and_explanations()
    real(dp), target :: x(400), total
    real(sp), target :: u(2) = 2.0_sp**100, v(2) = [2.0_sp**100, -2.0_sp**100]
    character(len=:), allocatable :: whole, cut
    character(len=*), parameter :: text = "p[ij] = exp(x[i] * x[j])"//new_line("")// &
                                   "t[] = p[ij] * p[jk] * p[ki]"
    type(brim_program) :: step
    call random_number(x)
    total = -1
    call succeeds(brim_program_create(step, text, device="cpu"))
    call succeeds(brim_program_explain(step, whole, [named("x", x)], [named("t", total)]))
    call expect(index(whole, "flops: ") > 0 .and. index(whole, c_null_char) == 0, "an explanation")
    call expect(total < 0, "an explanation runs nothing")
    call succeeds(brim_program_create(step, text, device="cpu", memory_limit=6e5))
    call succeeds(brim_program_explain(step, cut, [named("x", x)]))
    call expect(cut /= whole, "a memory limit")
    call succeeds(brim_program_create(step, "t[] = u[i] * v[i]", precision=BRIM_PRECISION_F64, &
                                      tuning=BRIM_TUNING_MEASURE, search_effort=10, device="cpu"))
    call succeeds(brim_program_run(step, [named("u", u), named("v", v)], [named("t", total)]))
    call expect(abs(total) < 1, "products that overflow in single precision")
    call fails(brim_program_create(step, text, tuning=3), 201, "tuning 3")
    call fails(brim_program_create(step, text, search_effort=0), TAPP_ERROR_FORTRAN, "effort")
    call fails(brim_program_create(step, text, search_effort=1e5), 201, "effort")
    call fails(brim_program_create(step, text, device="abacus"), 201, "abacus")
    call fails(brim_program_create(step, text, memory_limit=-1), TAPP_ERROR_FORTRAN, "memory_limit")
    call fails(brim_program_create(step, text, memory_limit=[1, 2]), &
               TAPP_ERROR_FORTRAN, "memory_limit")
    call brim_program_destroy(step)
  end subroutine

  subroutine refusals()
    real(dp), target :: x(3), y(4), d(3)
    real(dp), allocatable, target :: missing(:)
    real(dp), pointer :: nowhere(:)
    character(len=:), allocatable :: explanation
    type(brim_program) :: step
    type(brim_named_tensor) :: unset(1)
    x = 1
    y = 2
    d = 7
    nowhere => null()
    call fails(brim_program_run(step, [named("x", x)], [named("d", d)]), &
               TAPP_ERROR_FORTRAN, "not been created")
    call succeeds(brim_program_create(step, "d[i] = x[i] + other[i]"))
    call fails(brim_program_create(step, ["a[] = 1  ", "b[] = a[ "]), 201, "line 2")
    call fails(brim_program_create(step, "a[] = 1"//c_null_char//"+ 1"), &
               TAPP_ERROR_FORTRAN, "byte 8")
    call fails(brim_program_run(step, [named("x", x), named("other", y)], [named("d", d)]), &
               202, "other")
    call fails(brim_program_run(step, [named("x", x)], [named("d", d)]), 201, "other")
    call fails(brim_program_run(step, unset, [named("d", d)]), TAPP_ERROR_FORTRAN, "no name")
    call fails(brim_program_run(step, [named(repeat("x", 256), x)], [named("d", d)]), &
               TAPP_ERROR_FORTRAN, "255 bytes")
    call fails(brim_program_run(step, [named("x", nowhere)], [named("d", d)]), TAPP_ERROR_FORTRAN, &
               "x is not allocated")
    call fails(brim_program_run(step, [named("x", missing)], [named("d", d)]), TAPP_ERROR_FORTRAN, &
               "x is not allocated")
    call fails(brim_program_explain(step, explanation, [named("x", x)]), 201, "other")
    call expect(len(explanation) == 0, "no explanation after a failure")
    call expect(all(abs(d - 7) < 1e-15_dp), "a refused run writes nothing")
    call expect(tapp_message(202) == "BRIM_ERROR_SHAPE", "an earlier error has no details")

    call succeeds(brim_program_run(step, [named("x", x), named("other", y(2:))], [named("d", d)]))
    call expect(all(abs(d - 3) < 1e-15_dp), "a refused text leaves the program as it was")
    call brim_program_destroy(step)
    call brim_program_destroy(step)
  end subroutine
end program
