! TAPP for Fortran, in two levels. tapp_contract() and its plans take Fortran arrays as they are.
! Below them is every function of tapp.h under its own name, and that header states the contracts.
! Each function returns 0 or an error's number, unless it says otherwise.
module brim_tapp
  use, intrinsic :: iso_c_binding, only: c_bool, c_char, c_int, c_int64_t, c_intptr_t, &
                                         c_null_ptr, c_ptr, c_size_t
  implicit none(type, external)
  private :: c_bool, c_char, c_int, c_int64_t, c_intptr_t, c_null_ptr, c_ptr, c_size_t
  private :: explain, message_of_int, message_of_int64

  ! The kind of a handle, an executor, a status, a tensor info and a tensor product.
  integer, parameter :: TAPP_OBJECT = c_intptr_t

  integer(c_int), parameter :: TAPP_F32 = 0, TAPP_F64 = 1, TAPP_C32 = 2, TAPP_C64 = 3, &
                               TAPP_F16 = 4, TAPP_BF16 = 5, TAPP_FLOAT = TAPP_F32, &
                               TAPP_DOUBLE = TAPP_F64, TAPP_SCOMPLEX = TAPP_C32, &
                               TAPP_DCOMPLEX = TAPP_C64
  integer(c_int), parameter :: TAPP_DEFAULT_PREC = -1, TAPP_F32F32_ACCUM_F32 = 0, &
                               TAPP_F64F64_ACCUM_F64 = 1, TAPP_F16F16_ACCUM_F16 = 4, &
                               TAPP_F16F16_ACCUM_F32 = 5, TAPP_BF16BF16_ACCUM_F32 = 6
  integer(c_int), parameter :: TAPP_IDENTITY = 0, TAPP_CONJUGATE = 1
  type(c_ptr), parameter :: TAPP_IN_PLACE = c_null_ptr

  ! An array, a string of labels or a scalar does not suit tapp_contract(), or a plan.
  integer(c_int), parameter :: TAPP_ERROR_FORTRAN = 200

  ! A contraction prepared for arrays of given types, shapes and strides. Any number of threads may
  ! run it at once. Assignment gives a second name to the same plan, which is released only once.
  type, bind(c) :: tapp_plan
    type(c_ptr), private :: state = c_null_ptr
  end type

  interface
    ! d = alpha * op_a(a) * op_b(b) + beta * d, summed over the labels that d lacks. Each string has
    ! one character for each dimension, from the first. alpha is 1 and beta 0 unless given.
    function tapp_contract(a, labels_a, b, labels_b, d, labels_d, alpha, beta, op_a, op_b, &
                           executor) result(error) bind(c, name="brim_fortran_contract")
      import
      type(*), intent(in) :: a(..), b(..)
      type(*), intent(inout) :: d(..)
      character(kind=c_char, len=*), intent(in) :: labels_a, labels_b, labels_d
      type(*), intent(in), optional :: alpha(..), beta(..)
      integer(c_int), intent(in), optional :: op_a, op_b
      integer(c_intptr_t), intent(in), optional :: executor
      integer(c_int) :: error
    end function

    ! Reads no element. On success it releases what `plan` held; on failure it leaves that alone.
    function tapp_prepare(plan, a, labels_a, b, labels_b, d, labels_d, op_a, op_b) result(error) &
      bind(c, name="brim_fortran_prepare")
      import
      type(tapp_plan), intent(inout) :: plan
      type(*) :: a(..), b(..), d(..)
      character(kind=c_char, len=*), intent(in) :: labels_a, labels_b, labels_d
      integer(c_int), intent(in), optional :: op_a, op_b
      integer(c_int) :: error
    end function

    ! Refuses arrays whose type, shape or strides are not the prepared ones.
    function tapp_run(plan, a, b, d, alpha, beta, executor) result(error) &
      bind(c, name="brim_fortran_run")
      import
      type(tapp_plan), intent(in) :: plan
      type(*), intent(in) :: a(..), b(..)
      type(*), intent(inout) :: d(..)
      type(*), intent(in), optional :: alpha(..), beta(..)
      integer(c_intptr_t), intent(in), optional :: executor
      integer(c_int) :: error
    end function

    ! Does nothing to a plan that is not prepared.
    subroutine tapp_release(plan) bind(c, name="brim_fortran_release")
      import
      type(tapp_plan), intent(inout) :: plan
    end subroutine

    function explain(error, capacity, message) result(length) bind(c, name="brim_fortran_explain")
      import
      integer(c_int), value :: error
      integer(c_size_t), value :: capacity
      character(kind=c_char), intent(out) :: message(*)
      integer(c_size_t) :: length
    end function
  end interface

  ! What an error means. For this thread's latest one, the text has the details.
  interface tapp_message
    module procedure message_of_int, message_of_int64
  end interface

  ! tapp.h, in the dialect with a handle. An address is a type(c_ptr), so that it may be a GPU's.
  interface
    function TAPP_check_success(error) result(success) bind(c, name="TAPP_check_success")
      import
      integer(c_int), value :: error
      logical(c_bool) :: success
    end function

    function TAPP_explain_error(error, maxlen, message) result(length) &
      bind(c, name="TAPP_explain_error")
      import
      integer(c_int), value :: error
      integer(c_size_t), value :: maxlen
      character(kind=c_char), intent(out) :: message(*)
      integer(c_size_t) :: length
    end function

    function TAPP_create_handle(handle) result(error) bind(c, name="TAPP_create_handle")
      import
      integer(c_intptr_t), intent(out) :: handle
      integer(c_int) :: error
    end function

    function TAPP_destroy_handle(handle) result(error) bind(c, name="TAPP_destroy_handle")
      import
      integer(c_intptr_t), value :: handle
      integer(c_int) :: error
    end function

    function TAPP_create_executor(executor) result(error) bind(c, name="TAPP_create_executor")
      import
      integer(c_intptr_t), intent(out) :: executor
      integer(c_int) :: error
    end function

    function TAPP_destroy_executor(executor) result(error) bind(c, name="TAPP_destroy_executor")
      import
      integer(c_intptr_t), value :: executor
      integer(c_int) :: error
    end function

    function TAPP_destroy_status(status) result(error) bind(c, name="TAPP_destroy_status")
      import
      integer(c_intptr_t), value :: status
      integer(c_int) :: error
    end function

    function TAPP_create_tensor_info(info, handle, datatype, nmode, extents, strides) result(error) &
      bind(c, name="TAPP_create_tensor_info")
      import
      integer(c_intptr_t), intent(out) :: info
      integer(c_intptr_t), value :: handle
      integer(c_int), value :: datatype, nmode
      integer(c_int64_t), intent(in) :: extents(*), strides(*)
      integer(c_int) :: error
    end function

    function TAPP_destroy_tensor_info(info) result(error) bind(c, name="TAPP_destroy_tensor_info")
      import
      integer(c_intptr_t), value :: info
      integer(c_int) :: error
    end function

    function TAPP_get_nmodes(info) result(nmodes) bind(c, name="TAPP_get_nmodes")
      import
      integer(c_intptr_t), value :: info
      integer(c_int) :: nmodes
    end function

    function TAPP_set_nmodes(info, nmodes) result(error) bind(c, name="TAPP_set_nmodes")
      import
      integer(c_intptr_t), value :: info
      integer(c_int), value :: nmodes
      integer(c_int) :: error
    end function

    subroutine TAPP_get_extents(info, extents) bind(c, name="TAPP_get_extents")
      import
      integer(c_intptr_t), value :: info
      integer(c_int64_t), intent(out) :: extents(*)
    end subroutine

    function TAPP_set_extents(info, extents) result(error) bind(c, name="TAPP_set_extents")
      import
      integer(c_intptr_t), value :: info
      integer(c_int64_t), intent(in) :: extents(*)
      integer(c_int) :: error
    end function

    subroutine TAPP_get_strides(info, strides) bind(c, name="TAPP_get_strides")
      import
      integer(c_intptr_t), value :: info
      integer(c_int64_t), intent(out) :: strides(*)
    end subroutine

    function TAPP_set_strides(info, strides) result(error) bind(c, name="TAPP_set_strides")
      import
      integer(c_intptr_t), value :: info
      integer(c_int64_t), intent(in) :: strides(*)
      integer(c_int) :: error
    end function

    function TAPP_create_tensor_product(plan, handle, op_a, a, idx_a, op_b, b, idx_b, op_c, c, &
                                        idx_c, op_d, d, idx_d, prec) result(error) &
      bind(c, name="TAPP_create_tensor_product")
      import
      integer(c_intptr_t), intent(out) :: plan
      integer(c_intptr_t), value :: handle, a, b, c, d
      integer(c_int), value :: op_a, op_b, op_c, op_d, prec
      integer(c_int64_t), intent(in) :: idx_a(*), idx_b(*), idx_c(*), idx_d(*)
      integer(c_int) :: error
    end function

    function TAPP_destroy_tensor_product(plan) result(error) &
      bind(c, name="TAPP_destroy_tensor_product")
      import
      integer(c_intptr_t), value :: plan
      integer(c_int) :: error
    end function

    function TAPP_execute_product(plan, executor, status, alpha, a, b, beta, c, d) result(error) &
      bind(c, name="TAPP_execute_product")
      import
      integer(c_intptr_t), value :: plan, executor
      integer(c_intptr_t), optional :: status
      type(*), intent(in) :: alpha, beta
      type(c_ptr), value :: a, b, c, d
      integer(c_int) :: error
    end function

    function TAPP_execute_batched_product(plan, executor, status, num_batches, alpha, a, b, &
                                          beta, c, d) result(error) &
      bind(c, name="TAPP_execute_batched_product")
      import
      integer(c_intptr_t), value :: plan, executor
      integer(c_intptr_t), optional :: status
      integer(c_int), value :: num_batches
      type(*), intent(in) :: alpha, beta
      type(c_ptr), intent(in) :: a(*), b(*), c(*), d(*)
      integer(c_int) :: error
    end function

    function TAPP_attr_set(attr, key, value) result(error) bind(c, name="TAPP_attr_set")
      import
      integer(c_intptr_t), value :: attr
      integer(c_int), value :: key
      logical(c_bool), intent(in) :: value
      integer(c_int) :: error
    end function

    function TAPP_attr_get(attr, key, value) result(error) bind(c, name="TAPP_attr_get")
      import
      integer(c_intptr_t), value :: attr
      integer(c_int), value :: key
      logical(c_bool), intent(out) :: value
      integer(c_int) :: error
    end function

    function TAPP_attr_clear(attr, key) result(error) bind(c, name="TAPP_attr_clear")
      import
      integer(c_intptr_t), value :: attr
      integer(c_int), value :: key
      integer(c_int) :: error
    end function
  end interface

contains

  function message_of_int(error) result(message)
    integer(c_int), intent(in) :: error
    character(len=:), allocatable :: message
    character(kind=c_char, len=2048) :: text
    integer(c_size_t) :: length
    length = explain(error, len(text, c_size_t), text)
    message = text(:length)
  end function

  ! For programs whose default integers have 8 bytes.
  function message_of_int64(error) result(message)
    integer(c_int64_t), intent(in) :: error
    character(len=:), allocatable :: message
    message = message_of_int(int(error, c_int))
  end function

  ! Labels for TAPP_create_tensor_product(), one for each character but blanks.
  pure function tapp_labels(text) result(labels)
    character(len=*), intent(in) :: text
    integer(c_int64_t) :: labels(count(transfer(text, " ", len(text)) /= " "))
    integer(c_int64_t) :: codes(len(text))
    integer :: i
    codes = [(ichar(text(i:i), c_int64_t), i=1, len(text))]
    labels = pack(codes, codes /= ichar(" "))
  end function
end module
