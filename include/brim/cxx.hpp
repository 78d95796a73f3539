/* What C++17 needs in place of C's _Generic and designated initializers. <brim.h> includes it. */
#ifndef BRIM_CXX_HPP
#define BRIM_CXX_HPP

#include <brim/kernel.h>

/* The program may have included Brim inside an extern "C" block. */
extern "C++" {
#include <complex>
#include <type_traits>

namespace brim {

/* A struct that starts with `size`, with that set and every other field zero:
 * auto options = brim::sized<brim_plan_options>(); */
template <class T> constexpr T sized() {
    T made{};
    made.size = sizeof made;
    return made;
}

/* The brim_arg_type of a C++ type. An enum has that of its underlying type. */
template <class Given> constexpr brim_arg_type arg_type() {
    using T = std::remove_cv_t<Given>;
    if constexpr (std::is_enum_v<T>) {
        return arg_type<std::underlying_type_t<T>>();
    } else if constexpr (std::is_same_v<T, bool>) {
        return BRIM_ARG_BOOL;
    } else if constexpr (std::is_integral_v<T>) {
        int first = std::is_signed_v<T> ? BRIM_ARG_I8 : BRIM_ARG_U8;
        return sizeof(T) > 8
                   ? BRIM_ARG_OPAQUE
                   : brim_arg_type(first + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));
    } else {
        return std::is_same_v<T, float>                  ? BRIM_ARG_F32
               : std::is_same_v<T, double>               ? BRIM_ARG_F64
               : std::is_same_v<T, std::complex<float>>  ? BRIM_ARG_C64
               : std::is_same_v<T, std::complex<double>> ? BRIM_ARG_C128
                                                         : BRIM_ARG_OPAQUE;
    }
}

/* The argument for a number, a pointer, a tensor or a plain struct. The last two are borrowed, as
 * by brim_arg_tensor() and brim_arg_struct(). A brim_arg stays as it is. */
template <class T> brim_arg arg(const T &value) {
    if constexpr (std::is_same_v<T, brim_arg>) {
        return value;
    } else if constexpr (std::is_same_v<T, brim_tensor>) {
        return brim_arg_tensor(&value);
    } else if constexpr (std::is_array_v<T>) {
        return brim::arg(&value[0]);
    } else if constexpr (std::is_pointer_v<T>) {
        return brim_arg_pointer(
            arg_type<std::remove_pointer_t<T>>(),
            const_cast<const std::remove_cv_t<std::remove_pointer_t<T>> *>(value));
    } else if constexpr (arg_type<T>() != BRIM_ARG_OPAQUE) {
        return brim_arg_value(arg_type<T>(), &value);
    } else {
        static_assert(!std::is_same_v<T, brim_buffer>, "pass a buffer as brim::buffer<T>(buffer)");
        static_assert(!std::is_null_pointer_v<T>, "give nullptr its type, as (float *)nullptr");
        static_assert(std::is_class_v<T> || std::is_union_v<T>, "a kernel takes no such type");
        static_assert(std::is_trivially_copyable_v<T>, "a kernel takes only a plain struct");
        return brim_arg_struct(&value, sizeof value);
    }
}

/* A buffer, for a parameter of type T *. It is only read if T is const. */
template <class T>
brim_arg buffer(brim_buffer given,
                brim_access access = std::is_const_v<T> ? BRIM_READ : BRIM_READ_WRITE) {
    return brim_arg_buffer(arg_type<T>(), given, access);
}

/* brim_launch() and brim_forall(), with each argument as for arg(). */
template <class... T>
brim_status launch(brim_kernel *kernel, const brim_launch_config &config, brim_stream *stream,
                   const T &...values) {
    const brim_arg args[] = {brim::arg(values)..., brim_arg{}};
    return brim_launch(kernel, &config, int(sizeof...(T)), args, stream);
}

template <class... T>
brim_status forall(brim_kernel *kernel, int64_t n, brim_stream *stream, const T &...values) {
    const brim_arg args[] = {brim::arg(values)..., brim_arg{}};
    return brim_forall(kernel, n, int(sizeof...(T)), args, stream);
}

} // namespace brim
}

#define BRIM_VALUE(x) (::brim::arg(x))
#define BRIM_POINTER(p) (::brim::arg(+(p)))

#endif
