! Programs on Fortran arrays, with all of brim_tapp. Labels go with dimensions from the first. Each
! function but named() returns 0 or an error's number, which tapp_message() explains.
module brim
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_double_complex, c_f_pointer, &
                                         c_float, c_float_complex, c_int, c_int64_t, &
                                         c_null_char, c_null_ptr, c_ptr, c_size_t
  use brim_tapp
  implicit none(type, external)
  private :: c_char, c_double, c_double_complex, c_f_pointer, c_float, c_float_complex, c_int, &
             c_int64_t, c_null_char, c_null_ptr, c_ptr, c_size_t
  private :: create_program, run_program, c_string, count_of, &
             named_float, named_double, named_float_complex, named_double_complex, &
             create_from_text, create_from_lines

  ! As in <brim/plan.h>.
  integer(c_int), parameter :: BRIM_PRECISION_DEFAULT = 0, BRIM_PRECISION_F64 = 1, &
                               BRIM_PRECISION_TF32 = 2, BRIM_PRECISION_SPLIT = 3
  integer(c_int), parameter :: BRIM_TUNING_NONE = 0, BRIM_TUNING_SPECIALIZE = 1, &
                               BRIM_TUNING_MEASURE = 2

  ! Any number of threads may run it at once. Assignment gives a second name to the same program,
  ! which is destroyed only once.
  type, bind(c) :: brim_program
    type(c_ptr), private :: state = c_null_ptr
  end type

  ! A name, and where an array lies. It holds no elements.
  type, bind(c) :: brim_named_tensor
    character(kind=c_char), private :: name(256) = c_null_char
    integer(c_int64_t), private :: name_length = 0, descriptor(64) = 0
  end type

  ! named(name, array) outlives the call, so the array must be a target or a pointer. With a pointer
  ! for the dummy, the compiler refuses any other, and makes no copy.
  ! These go straight to C: on the way to Fortran, gfortran 12 loses the offset of a component.
  interface named
    function named_float(name, array) result(made) bind(c, name="brim_fortran_named_float")
      import
      character(kind=c_char, len=*), intent(in) :: name
      real(c_float), pointer, intent(in) :: array(..)
      type(brim_named_tensor) :: made
    end function

    function named_double(name, array) result(made) bind(c, name="brim_fortran_named_double")
      import
      character(kind=c_char, len=*), intent(in) :: name
      real(c_double), pointer, intent(in) :: array(..)
      type(brim_named_tensor) :: made
    end function

    function named_float_complex(name, array) result(made) &
      bind(c, name="brim_fortran_named_float_complex")
      import
      character(kind=c_char, len=*), intent(in) :: name
      complex(c_float_complex), pointer, intent(in) :: array(..)
      type(brim_named_tensor) :: made
    end function

    function named_double_complex(name, array) result(made) &
      bind(c, name="brim_fortran_named_double_complex")
      import
      character(kind=c_char, len=*), intent(in) :: name
      complex(c_double_complex), pointer, intent(in) :: array(..)
      type(brim_named_tensor) :: made
    end function
  end interface

  ! brim_program_create(program, text [, outputs, constants, memory_limit, device, precision,
  ! tuning, search_effort]) takes one string, or an array of lines. `outputs` has names between
  ! commas. The constants must stay where they are, and unchanged, until the program is destroyed.
  ! On success it destroys what `program` held; on failure it leaves that alone.
  interface brim_program_create
    module procedure create_from_text, create_from_lines
  end interface

  interface
    ! Does nothing to a program that has not been created.
    subroutine brim_program_destroy(program) bind(c, name="brim_fortran_destroy_program")
      import
      type(brim_program), intent(inout) :: program
    end subroutine

    function create_program(state, text, length, outputs, constant_count, constants, &
                            memory_limit, device, precision, tuning, search_effort) result(error) &
      bind(c, name="brim_fortran_create_program")
      import
      type(c_ptr), intent(inout) :: state
      character(kind=c_char), intent(in) :: text(*), device(*)
      character(kind=c_char), intent(inout) :: outputs(*)
      integer(c_size_t), value :: length, constant_count
      type(brim_named_tensor), optional :: constants(*)
      type(*), intent(in), optional :: memory_limit(..), search_effort(..)
      integer(c_int), intent(in), optional :: precision, tuning
      integer(c_int) :: error
    end function

    function run_program(state, input_count, inputs, output_count, outputs, executor, &
                         explanation) result(error) bind(c, name="brim_fortran_run_program")
      import
      type(c_ptr), value :: state
      integer(c_size_t), value :: input_count, output_count
      type(brim_named_tensor), optional :: inputs(*), outputs(*)
      integer(TAPP_OBJECT), intent(in), optional :: executor
      type(c_ptr), intent(out), optional :: explanation
      integer(c_int) :: error
    end function
  end interface

contains

  pure function c_string(text)
    character(len=*), intent(in), optional :: text
    character(len=:), allocatable :: c_string
    c_string = c_null_char
    if (present(text)) c_string = trim(text)//c_null_char
  end function

  pure integer(c_size_t) function count_of(arrays)
    type(brim_named_tensor), intent(in), optional :: arrays(:)
    count_of = 0
    if (present(arrays)) count_of = size(arrays, kind=c_size_t)
  end function

  integer(c_int) function create_from_text(program, text, outputs, constants, memory_limit, &
                                           device, precision, tuning, search_effort) result(error)
    type(brim_program), intent(inout) :: program
    character(len=*), intent(in) :: text
    character(len=*), intent(in), optional :: outputs, device
    type(brim_named_tensor), optional :: constants(:)
    type(*), intent(in), optional :: memory_limit(..), search_effort(..)
    integer(c_int), intent(in), optional :: precision, tuning
    character(len=:), allocatable :: names
    names = c_string(outputs)
    error = create_program(program%state, c_string(text), len_trim(text, c_size_t), names, &
                           count_of(constants), constants, memory_limit, c_string(device), &
                           precision, tuning, search_effort)
  end function

  integer(c_int) function create_from_lines(program, text, outputs, constants, memory_limit, &
                                            device, precision, tuning, search_effort) result(error)
    type(brim_program), intent(inout) :: program
    character(len=*), intent(in) :: text(:)
    character(len=*), intent(in), optional :: outputs, device
    type(brim_named_tensor), optional :: constants(:)
    type(*), intent(in), optional :: memory_limit(..), search_effort(..)
    integer(c_int), intent(in), optional :: precision, tuning
    character(len=:), allocatable :: joined
    integer(c_size_t) :: line, last, length
    allocate (character(len=sum(len_trim(text, c_size_t) + 1)) :: joined)
    last = 0
    do line = 1, size(text, kind=c_size_t)
      length = len_trim(text(line), c_size_t) + 1
      joined(last + 1:last + length) = trim(text(line))//new_line("")
      last = last + length
    end do
    error = create_from_text(program, joined, outputs, constants, memory_limit, device, &
                             precision, tuning, search_effort)
  end function

  ! Runs it on the inputs that are not constants, into all of its outputs. Each is in any order. An
  ! output may overlap an input, which is then read first. The lists have no intent(in), which would
  ! let a compiler take the arrays behind them to be unchanged.
  integer(c_int) function brim_program_run(program, inputs, outputs, executor) result(error)
    type(brim_program), intent(in) :: program
    type(brim_named_tensor), optional :: inputs(:)
    type(brim_named_tensor) :: outputs(:)
    integer(TAPP_OBJECT), intent(in), optional :: executor
    error = run_program(program%state, count_of(inputs), inputs, count_of(outputs), outputs, &
                        executor)
  end function

  ! Says what brim_program_run() would do, and runs nothing. A failure gives an empty explanation.
  integer(c_int) function brim_program_explain(program, explanation, inputs, outputs) result(error)
    type(brim_program), intent(in) :: program
    character(len=:), allocatable, intent(out) :: explanation
    type(brim_named_tensor), optional :: inputs(:), outputs(:)
    interface
      integer(c_size_t) function strlen(string) bind(c)
        import
        type(c_ptr), value :: string
      end function
      subroutine free(block) bind(c)
        import
        type(c_ptr), value :: block
      end subroutine
    end interface
    type(c_ptr) :: string
    character(kind=c_char), pointer :: bytes(:)
    explanation = ""
    error = run_program(program%state, count_of(inputs), inputs, count_of(outputs), outputs, &
                        explanation=string)
    if (error /= 0) return
    call c_f_pointer(string, bytes, [strlen(string)])
    explanation = transfer(bytes, repeat(" ", size(bytes)))
    call free(string)
  end function
end module
