! The Fortran module against Fortran's own loops and intrinsics.
program test_fortran
  use, intrinsic :: iso_c_binding
  use, intrinsic :: ieee_arithmetic, only: ieee_quiet_nan, ieee_value
  use brim_tapp
  use checks
  implicit none(type, external)

  call start()
  call random_sections()
  call complex_and_mixed_types()
  call scalars_diagonals_and_empty_arrays()
  call components_of_derived_types()
  call plans()
  call an_update_in_place()
  call refusals()
  call the_c_interface()

contains

  subroutine an_update_in_place()
    real(dp) :: r(5, 7), w(7, 5), expected(5, 7)
    call random_number(r)
    call random_number(w)
    expected = r
    expected(::2, :) = r(::2, :)*transpose(w(:, ::2))
    call succeeds(tapp_contract(r(::2, :), "ai", w(:, ::2), "ia", r(::2, :), "ai"))
    call expect(all(abs(r - expected) < 1e-15_dp), "r = r * w")
    call fails(tapp_contract(r(:, :5), "ia", w(:5, :), "ia", r(:, :5), "ai"), 103, "overlaps A")
    call expect(all(abs(r - expected) < 1e-15_dp), "a refused update changes nothing")
  end subroutine

  ! Bounds of `extent` indices within 1..12, with a random step of either sign.
  function section(extent) result(triplet)
    integer, intent(in) :: extent
    integer :: triplet(3), step, first
    step = draw(3)
    first = draw(12 - (extent - 1)*step)
    triplet = [first, first + (extent - 1)*step, step]
    if (draw(2) == 1) triplet = [triplet(2), triplet(1), -step]
  end function

  integer function draw(most)
    integer, intent(in) :: most
    real(dp) :: fraction
    call random_number(fraction)
    draw = 1 + int(fraction*most)
  end function

  ! Whole arrays are compared, so an element written between d's strides shows.
  subroutine random_sections()
    real(dp), target :: a(12, 12, 12), b(12, 12, 12), d(12, 12, 12), expected(12, 12, 12)
    real(dp), pointer :: x(:, :, :), y(:, :, :), z(:, :, :)
    real(dp) :: alpha, beta
    integer :: trial, ni, nj, nk, nb, i, j, n
    do trial = 1, 20
      ni = draw(4)
      nj = draw(4)
      nk = draw(4)
      nb = draw(4)
      call random_number(a)
      call random_number(b)
      call random_number(d)
      call random_number(alpha)
      call random_number(beta)
      x => any_section(a, nk, nb, ni)
      y => any_section(b, nj, nk, nb)
      z => any_section(d, nb, ni, nj)
      block
        real(dp) :: before(nb, ni, nj)
        before = z
        do concurrent(n=1:nb, i=1:ni, j=1:nj)
          z(n, i, j) = alpha*dot_product(x(:, n, i), y(j, :, n)) + beta*before(n, i, j)
        end do
        expected = d
        z = before
      end block
      call succeeds(tapp_contract(x, "kni", y, "jkn", z, "nij", alpha, beta))
      call expect(all(abs(d - expected) < 1e-13_dp), "random sections")
    end do
  end subroutine

  function any_section(array, n1, n2, n3) result(view)
    real(dp), target :: array(:, :, :)
    integer, intent(in) :: n1, n2, n3
    real(dp), pointer :: view(:, :, :)
    integer :: p(3), q(3), r(3)
    p = section(n1)
    q = section(n2)
    r = section(n3)
    view => array(p(1):p(2):p(3), q(1):q(2):q(3), r(1):r(2):r(3))
  end function

  subroutine complex_and_mixed_types()
    real(dp) :: re(5, 7), im(5, 7), wide(5, 5)
    real(sp) :: narrow(5, 5)
    complex(dp) :: z(5, 7), w(7, 7), before(7, 7)
    complex(sp) :: c(5, 5)
    call random_number(re)
    call random_number(im)
    z = cmplx(re, im, dp)
    call succeeds(tapp_contract(z, "ki", z, "kj", w, "ij", op_a=TAPP_CONJUGATE))
    call expect(all(abs(w - matmul(conjg(transpose(z)), z)) < 1e-13_dp), "op_a")
    before = w
    call succeeds(tapp_contract(re, "ki", z, "kj", w, "ij", (0.5_dp, 2.0_dp), (0.0_sp, 1.0_sp), &
                                op_b=TAPP_CONJUGATE))
    call expect(all(abs(w - (0.5_dp, 2.0_dp)*matmul(transpose(re), conjg(z)) - (0, 1)*before) &
                    < 1e-13_dp), "real times complex")
    call succeeds(tapp_contract(cmplx(z, kind=sp), "ik", z, "jk", c, "ij", alpha=(1.0_dp, 1.0_dp)))
    call expect(all(abs(c - (1, 1)*matmul(z, transpose(z))) < 1e-4_dp), "single complex")
    wide = matmul(re, transpose(im))
    call succeeds(tapp_contract(real(re, sp), "ik", real(im, sp), "jk", narrow, "ij", alpha=-2_i8))
    call succeeds(tapp_contract(re, "ik", im, "jk", narrow, "ij", alpha=3.0_sp, beta=2))
    call expect(all(abs(narrow + wide) < 1e-4_dp), "single precision")
  end subroutine

  subroutine scalars_diagonals_and_empty_arrays()
    real(dp) :: a(-2:3, 0:5), d(6, 6), total
    real(dp), allocatable :: none(:, :)
    character(len=8) :: padded
    integer :: i
    call random_number(a)
    total = ieee_value(total, ieee_quiet_nan)
    padded = "i i"
    call succeeds(tapp_contract(a, padded, 1.0_dp, "", total, " "))
    call expect(abs(total - sum([(a(i - 2, i), i=0, 5)])) < 1e-13_dp, "a trace over a NaN")
    call succeeds(tapp_contract(transpose(a), "ij", 1.0_dp, "", d, "ij"))
    call expect(all(abs(d - transpose(a)) < 1e-15_dp), "a transposed argument")
    call succeeds(tapp_contract(a(:, 1:0), "ik", a(3:1, :), "kj", d, "ij", beta=3))
    allocate (none(6, 7:2))
    call succeeds(tapp_contract(none, "ik", none, "jk", d, "ij", beta=-1))
    call expect(all(abs(d + 3*transpose(a)) < 1e-14_dp), "empty sums")
    call succeeds(tapp_contract(a, "ik", none, "kj", none, "ij"))
  end subroutine

  subroutine components_of_derived_types()
    type :: particle
      real(dp) :: mass, speed
    end type
    type(particle), target :: particles(9)
    real(dp), pointer :: speeds(:)
    real(dp) :: momentum
    integer :: p
    do p = 1, size(particles)
      call random_number(particles(p)%mass)
      call random_number(particles(p)%speed)
    end do
    speeds => particles%speed
    call succeeds(tapp_contract(particles%mass, "p", speeds, "p", momentum, ""))
    call expect(abs(momentum - sum(particles%mass*particles%speed)) < 1e-13_dp, "components")
  end subroutine

  subroutine plans()
    real(dp) :: a(4, 6, 3), b(6, 5), d(4, 5), expected(4, 5)
    type(tapp_plan) :: plan
    integer :: n
    call random_number(a)
    call random_number(b)
    d = 0
    expected = 0
    call fails(tapp_run(plan, a(:, :, 1), b, d), TAPP_ERROR_FORTRAN, "not prepared")
    call succeeds(tapp_prepare(plan, b, "ij", b, "ij", b, "ij"))
    call succeeds(tapp_prepare(plan, a(:, :, 1), "ik", b, "kj", d, "ij"))
    call fails(tapp_prepare(plan, a(:, :, 1), "ik", b, "kj", d, "iz"), 4, "neither")
    do n = 1, 3
      call succeeds(tapp_run(plan, a(:, :, n), b, d, alpha=n, beta=1))
      expected = expected + n*matmul(a(:, :, n), b)
    end do
    call fails(tapp_run(plan, a(4:1:-1, :, 1), b, d), TAPP_ERROR_FORTRAN, &
               "dimension 1 of a has extent 4 and stride -1, but the plan has 4 and 1")
    call fails(tapp_run(plan, a(:, :, 1), b(:, 2:), d), TAPP_ERROR_FORTRAN, "2 of b has extent 4")
    call fails(tapp_run(plan, a, b, d), TAPP_ERROR_FORTRAN, "a has rank 3, but the plan has 2")
    call fails(tapp_run(plan, a(:, :, 1), real(b, sp), d), TAPP_ERROR_FORTRAN, "b has another type")
    call expect(all(abs(d - expected) < 1e-13_dp), "a plan, run on three slices")
    call tapp_release(plan)
    call tapp_release(plan)
    call fails(tapp_run(plan, a(:, :, 1), b, d), TAPP_ERROR_FORTRAN, "not prepared")
  end subroutine

  subroutine refusals()
    real(dp) :: a(3, 4), d(3, 3)
    a = 1
    d = 7
    call fails(tapp_contract(a, "ik", a, "kj", d, "ij"), 1, "extent 4 in A")
    call fails(tapp_contract(a, "i", a, "jk", d, "ij"), TAPP_ERROR_FORTRAN, "rank 2, but 1 labels")
    call fails(tapp_contract(a, "ik", a, repeat("j", 99), d, "ij"), TAPP_ERROR_FORTRAN, "99 labels")
    call fails(tapp_contract(int(a), "ik", a, "jk", d, "ij"), TAPP_ERROR_FORTRAN, "a is not real")
    call fails(tapp_contract(a, "ik", a, "jk", d, "ij", (0, 1)), TAPP_ERROR_FORTRAN, "d is real")
    call fails(tapp_contract(a, "ik", a, "jk", d, "ij", [1, 2]), TAPP_ERROR_FORTRAN, "alpha is not")
    call fails(tapp_contract(a, "ik", a, "jk", d, "ij", beta=.true.), TAPP_ERROR_FORTRAN, "beta is")
    call fails(tapp_contract(a, "ik", a, "jk", d, "ij", op_a=5), 101, "op_A is 5")
    call fails(on_assumed_size(a, d), TAPP_ERROR_FORTRAN, "a is an assumed-size array")
    call expect(all(abs(d - 7) < 1e-15_dp), "a refused call changes nothing")
  end subroutine

  integer function on_assumed_size(a, d)
    real(dp) :: a(3, *), d(3, 3)
    on_assumed_size = tapp_contract(a, "ik", a(:, :4), "jk", d, "ij")
  end function

  subroutine the_c_interface()
    real(dp), target :: a(3, 3, 2), d(3, 3, 2)
    integer(TAPP_OBJECT) :: handle, executor, status, info, product
    integer(i8) :: extents(2), strides(2)
    character(kind=c_char, len=8) :: text
    logical(c_bool) :: flag
    integer :: n
    call random_number(a)
    call succeeds(TAPP_create_handle(handle))
    call succeeds(TAPP_create_executor(executor))
    call succeeds(TAPP_attr_clear(handle, 0))
    call succeeds(TAPP_attr_get(handle, 0, flag))
    call expect(logical(.not. flag), "a cleared attribute")
    call succeeds(TAPP_attr_set(handle, 0, .true._c_bool))
    call succeeds(TAPP_attr_get(handle, 0, flag))
    call expect(logical(flag), "a set attribute")

    call succeeds(TAPP_create_tensor_info(info, handle, TAPP_F64, 1, [9_i8], [1_i8]))
    call succeeds(TAPP_set_nmodes(info, 2))
    call succeeds(TAPP_set_extents(info, [3_i8, 3_i8]))
    call succeeds(TAPP_set_strides(info, [1_i8, 3_i8]))
    call TAPP_get_extents(info, extents)
    call TAPP_get_strides(info, strides)
    call expect(TAPP_get_nmodes(info) == 2, "an info's rank")
    call expect(all(extents == 3) .and. all(strides == [1, 3]), "an info's modes")
    call succeeds(TAPP_create_tensor_product(product, handle, &
                                             TAPP_IDENTITY, info, tapp_labels("ik"), &
                                             TAPP_IDENTITY, info, tapp_labels(" k j "), &
                                             TAPP_IDENTITY, info, tapp_labels("ij"), &
                                             TAPP_IDENTITY, info, tapp_labels("ij"), &
                                             TAPP_DEFAULT_PREC))
    status = 0
    call succeeds(TAPP_execute_product(product, executor, status, 2.0_dp, c_loc(a), c_loc(a), &
                                       0.0_dp, TAPP_IN_PLACE, c_loc(d)))
    call expect(all(abs(d(:, :, 1) - 2*matmul(a(:, :, 1), a(:, :, 1))) < 1e-13_dp), "a product")
    block
      type(c_ptr) :: inputs(2), outputs(2)
      do n = 1, 2
        inputs(n) = c_loc(a(1, 1, n))
        outputs(n) = c_loc(d(1, 1, n))
      end do
      d = 1
      call succeeds(TAPP_execute_batched_product(product, executor, status, 2, 1.0_dp, inputs, &
                                                 inputs, 5.0_dp, outputs, outputs))
    end block
    do n = 1, 2
      call expect(all(abs(d(:, :, n) - matmul(a(:, :, n), a(:, :, n)) - 5) < 1e-13_dp), "a batch")
    end do
    call succeeds(tapp_contract(a, "ijn", 2.0_dp, "", d, "ijn", executor=executor))
    call expect(all(abs(d - 2*a) < 1e-15_dp), "an executor")

    call expect(logical(TAPP_check_success(0)), "success")
    call expect(logical(.not. TAPP_check_success(1)), "failure")
    call expect(TAPP_explain_error(0, 8_c_size_t, text) == 7, "a message's length")
    call expect(text == "Success"//c_null_char, "a message")
    call expect(tapp_message(0_i8) == "Success", "the message of an 8-byte number")
    call succeeds(TAPP_destroy_tensor_product(product))
    call succeeds(TAPP_destroy_tensor_info(info))
    call succeeds(TAPP_destroy_status(status))
    call succeeds(TAPP_destroy_executor(executor))
    call succeeds(TAPP_destroy_handle(handle))
  end subroutine
end program
