// Arithmetic on elements, and reading and writing them as any type.
#ifndef BRIM_CONTRACT_GPU_DEVICE_ELEMENT_CUH
#define BRIM_CONTRACT_GPU_DEVICE_ELEMENT_CUH

// Unlike C's complex types, aligned to its size, so that it moves in one instruction.
template <class Real> struct alignas(2 * sizeof(Real)) Complex { Real real, imag; };

// `Stored` is a type in memory, `Value` the type that it is summed in, and `Real` a part of that.
// `Wide` is its kind in double precision.
template <class Stored> struct Element {
    using Value = Stored;
    using Real = Stored;
    using Wide = double;
    static constexpr bool is_complex = false;
};
template <> struct Element<brim_f16> : Element<float> {};
template <> struct Element<brim_bf16> : Element<float> {};
template <class Part> struct Element<Complex<Part>> {
    using Value = Complex<Part>;
    using Real = Part;
    using Wide = Complex<double>;
    static constexpr bool is_complex = true;
};
template <class Stored> using ValueOf = typename Element<Stored>::Value;

// The values of brim_type.
enum { TYPE_F16 = 1, TYPE_BF16, TYPE_F32, TYPE_F64, TYPE_C64, TYPE_C128 };

template <class Value, class Part> __device__ inline Value make_value(Part real, Part imag) {
    using Real = typename Element<Value>::Real;
    if constexpr (Element<Value>::is_complex)
        return {Real(real), Real(imag)};
    else
        return Real(real);
}

// Adding to this changes nothing, not even the sign of a zero.
template <class Value> __device__ inline Value empty_sum() {
    return make_value<Value>(-0.0f, -0.0f);
}

template <class Real> __device__ inline Real real_part(Real value) {
    return value;
}
template <class Real> __device__ inline Real real_part(Complex<Real> value) {
    return value.real;
}
template <class Real> __device__ inline Real imag_part(Real) {
    return 0;
}
template <class Real> __device__ inline Real imag_part(Complex<Real> value) {
    return value.imag;
}

// These flip the sign bit with integer instructions, which leaves the floating-point units free.
__device__ inline float negate_if(float value, bool negate) {
    return __uint_as_float(__float_as_uint(value) ^ (unsigned(negate) << 31));
}
__device__ inline double negate_if(double value, bool negate) {
    return __hiloint2double(__double2hiint(value) ^ int(unsigned(negate) << 31),
                            __double2loint(value));
}

template <class Value> __device__ inline Value conjugate_if(Value value, bool conjugate) {
    if constexpr (Element<Value>::is_complex)
        value.imag = negate_if(value.imag, conjugate);
    return value;
}

template <class Real> __device__ inline Complex<Real> operator+(Complex<Real> a, Complex<Real> b) {
    return {a.real + b.real, a.imag + b.imag};
}

__device__ inline float multiply_add(float a, float b, float sum) {
    return fmaf(a, b, sum);
}
__device__ inline double multiply_add(double a, double b, double sum) {
    return fma(a, b, sum);
}
template <class Real>
__device__ inline Complex<Real> multiply_add(Complex<Real> a, Complex<Real> b, Complex<Real> sum) {
    return {multiply_add(-a.imag, b.imag, multiply_add(a.real, b.real, sum.real)),
            multiply_add(a.imag, b.real, multiply_add(a.real, b.imag, sum.imag))};
}

// As multiply_add(), but a `by` with no imaginary part scales each part of x alone. Otherwise an
// infinity in one part would make the other a NaN.
template <class Value> __device__ inline Value scale_add(Value by, Value x, Value sum) {
    if constexpr (Element<Value>::is_complex) {
        sum = {multiply_add(by.real, x.real, sum.real), multiply_add(by.real, x.imag, sum.imag)};
        if (by.imag != 0)
            sum = {multiply_add(-by.imag, x.imag, sum.real),
                   multiply_add(by.imag, x.real, sum.imag)};
        return sum;
    } else {
        return multiply_add(by, x, sum);
    }
}

// These two convert from and to any `type`. A complex element need only be aligned as its parts.
template <class Value> __device__ inline Value load_any(const char *from, int type) {
    const float *narrow = (const float *)from;
    const double *wide = (const double *)from;
    switch (type) {
    case TYPE_F16:
        return make_value<Value>(float(*(const brim_f16 *)from), 0.0f);
    case TYPE_BF16:
        return make_value<Value>(float(*(const brim_bf16 *)from), 0.0f);
    case TYPE_F32:
        return make_value<Value>(narrow[0], 0.0f);
    case TYPE_F64:
        return make_value<Value>(wide[0], 0.0);
    case TYPE_C64:
        return make_value<Value>(narrow[0], narrow[1]);
    default:
        return make_value<Value>(wide[0], wide[1]);
    }
}

template <class Value> __device__ inline void store_any(char *to, int type, Value value) {
    if (type == TYPE_F16)
        *(brim_f16 *)to = brim_f16(real_part(value));
    else if (type == TYPE_BF16)
        *(brim_bf16 *)to = brim_bf16(real_part(value));
    else if (type == TYPE_F32 || type == TYPE_C64)
        *(float *)to = float(real_part(value));
    else
        *(double *)to = real_part(value);
    if (type == TYPE_C64)
        ((float *)to)[1] = float(imag_part(value));
    else if (type == TYPE_C128)
        ((double *)to)[1] = imag_part(value);
}

#endif
