! What the Fortran tests share.
module checks
  use, intrinsic :: iso_c_binding
  use brim_tapp
  implicit none(type, external)
  integer, parameter :: sp = c_float, dp = c_double, i8 = c_int64_t

contains

  subroutine start()
    interface
      integer(c_int) function setenv(name, value, overwrite) bind(c)
        import
        character(kind=c_char), intent(in) :: name(*), value(*)
        integer(c_int), value :: overwrite
      end function
    end interface
    character(len=32) :: text
    integer :: seed, words, status, i
    real(dp) :: product
    call get_environment_variable("BRIM_TEST_SEED", text, status=status)
    seed = 1
    if (status == 0) read (text, *) seed
    print "(a, i0)", "seed ", seed
    call random_seed(size=words)
    call random_seed(put=[(ieor(seed, i), i=1, words)])

    call get_command_argument(1, text)
    call expect(setenv("BRIM_DEVICE"//c_null_char, trim(text)//c_null_char, 1) == 0, "setenv")
    status = tapp_contract(2.0_dp, "", 3.0_dp, "", product, "")
    if (status == 106 .and. text == "cuda") then
      print "(2a)", "skipped: ", tapp_message(status)
      stop 77, quiet = .true.
    end if
    call succeeds(status)
    call expect(abs(product - 6) < 1e-15_dp, "a product of scalars")
  end subroutine

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(len=*), intent(in) :: what
    if (.not. condition) error stop "failed: "//what
  end subroutine

  subroutine succeeds(error)
    integer, intent(in) :: error
    call expect(error == 0, tapp_message(error))
  end subroutine

  subroutine fails(error, expected, words)
    integer, intent(in) :: error, expected
    character(len=*), intent(in) :: words
    call expect(error == expected, "another number, for: "//tapp_message(error))
    call expect(index(tapp_message(error), words) > 0, words//" is not in: "//tapp_message(error))
  end subroutine
end module
