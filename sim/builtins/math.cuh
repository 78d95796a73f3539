// Mathematics and bit intrinsics. The functions are the host's, so their last bits may differ.
// clang-format off
#define BRIM_SIM_UNARY(name, single)                                                               \
    extern "C" double name(double) noexcept;                                                       \
    extern "C" float single(float) noexcept;                                                       \
    inline float name(float x) { return single(x); }
#define BRIM_SIM_BINARY(name, single)                                                              \
    extern "C" double name(double, double) noexcept;                                               \
    extern "C" float single(float, float) noexcept;                                                \
    inline float name(float x, float y) { return single(x, y); }
#define BRIM_SIM_TO_INTEGER(T, name, single)                                                       \
    extern "C" T name(double) noexcept;                                                            \
    extern "C" T single(float) noexcept;
#define BRIM_SIM_SCALING(name, single)                                                             \
    extern "C" double name(double, int) noexcept;                                                  \
    extern "C" float single(float, int) noexcept;                                                  \
    inline float name(float x, int exponent) { return single(x, exponent); }
#define BRIM_SIM_FORMULA(name, single, formula)                                                    \
    inline double name(double x) { return formula; }                                               \
    inline float single(float x) { return (float)name((double)x); }                                \
    inline float name(float x) { return single(x); }

BRIM_SIM_UNARY(sqrt, sqrtf) BRIM_SIM_UNARY(cbrt, cbrtf) BRIM_SIM_UNARY(fabs, fabsf)
BRIM_SIM_UNARY(exp, expf) BRIM_SIM_UNARY(exp2, exp2f) BRIM_SIM_UNARY(exp10, exp10f)
BRIM_SIM_UNARY(expm1, expm1f) BRIM_SIM_UNARY(log, logf) BRIM_SIM_UNARY(log2, log2f)
BRIM_SIM_UNARY(log10, log10f) BRIM_SIM_UNARY(log1p, log1pf) BRIM_SIM_UNARY(logb, logbf)
BRIM_SIM_UNARY(sin, sinf) BRIM_SIM_UNARY(cos, cosf) BRIM_SIM_UNARY(tan, tanf)
BRIM_SIM_UNARY(asin, asinf) BRIM_SIM_UNARY(acos, acosf) BRIM_SIM_UNARY(atan, atanf)
BRIM_SIM_UNARY(sinh, sinhf) BRIM_SIM_UNARY(cosh, coshf) BRIM_SIM_UNARY(tanh, tanhf)
BRIM_SIM_UNARY(asinh, asinhf) BRIM_SIM_UNARY(acosh, acoshf) BRIM_SIM_UNARY(atanh, atanhf)
BRIM_SIM_UNARY(erf, erff) BRIM_SIM_UNARY(erfc, erfcf) BRIM_SIM_UNARY(tgamma, tgammaf)
BRIM_SIM_UNARY(lgamma, lgammaf) BRIM_SIM_UNARY(floor, floorf) BRIM_SIM_UNARY(ceil, ceilf)
BRIM_SIM_UNARY(trunc, truncf) BRIM_SIM_UNARY(round, roundf) BRIM_SIM_UNARY(rint, rintf)
BRIM_SIM_UNARY(nearbyint, nearbyintf)
BRIM_SIM_BINARY(pow, powf) BRIM_SIM_BINARY(atan2, atan2f) BRIM_SIM_BINARY(hypot, hypotf)
BRIM_SIM_BINARY(fmin, fminf) BRIM_SIM_BINARY(fmax, fmaxf) BRIM_SIM_BINARY(fdim, fdimf)
BRIM_SIM_BINARY(fmod, fmodf) BRIM_SIM_BINARY(remainder, remainderf)
BRIM_SIM_BINARY(copysign, copysignf) BRIM_SIM_BINARY(nextafter, nextafterf)
BRIM_SIM_TO_INTEGER(long, lrint, lrintf) BRIM_SIM_TO_INTEGER(long long, llrint, llrintf)
BRIM_SIM_TO_INTEGER(long, lround, lroundf) BRIM_SIM_TO_INTEGER(long long, llround, llroundf)
BRIM_SIM_TO_INTEGER(int, ilogb, ilogbf)
BRIM_SIM_SCALING(ldexp, ldexpf) BRIM_SIM_SCALING(scalbn, scalbnf)
BRIM_SIM_FORMULA(rsqrt, rsqrtf, 1 / sqrt(x))
BRIM_SIM_FORMULA(rcbrt, rcbrtf, 1 / cbrt(x))
BRIM_SIM_FORMULA(normcdf, normcdff, erfc(-x * 0.70710678118654752440) / 2)
BRIM_SIM_FORMULA(sinpi, sinpif, sin(remainder(x, 1.0) * 3.14159265358979323846) *
                                    (fmod(x - remainder(x, 1.0), 2.0) ? -1 : 1))
BRIM_SIM_FORMULA(cospi, cospif, sinpi(0.5 - fabs(remainder(x, 2.0))))

extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
inline float fma(float x, float y, float z) { return fmaf(x, y, z); }
inline float pow(float x, int y) { return powf(x, (float)y); }
inline double pow(double x, int y) { return pow(x, (double)y); }
inline double pow(float x, double y) { return pow((double)x, y); }
inline double pow(double x, float y) { return pow(x, (double)y); }

// Results are stored here and not by the C library, so that the stores are checked.
template <class T> void sincos(typename brim_sim::same<T>::type x, T *s, T *c) { *s = sin(x), *c = cos(x); }
template <class T> void sincospi(typename brim_sim::same<T>::type x, T *s, T *c) { *s = sinpi(x), *c = cospi(x); }
template <class T> T modf(typename brim_sim::same<T>::type x, T *whole) {
    *whole = trunc(x);
    return copysign(__builtin_isinf(x) ? T(0) : x - trunc(x), x);
}
template <class T> T frexp(T x, int *exponent) {
    *exponent = x == 0 || !__builtin_isfinite(x) ? 0 : ilogb(x) + 1;
    return ldexp(x, -*exponent);
}
inline void sincosf(float x, float *s, float *c) { sincos(x, s, c); }
inline void sincospif(float x, float *s, float *c) { sincospi(x, s, c); }
inline float modff(float x, float *whole) { return modf(x, whole); }
inline float frexpf(float x, int *exponent) { return frexp(x, exponent); }
inline double nan(const char *) { return __builtin_nan(""); }
inline float nanf(const char *) { return __builtin_nanf(""); }

inline bool isnan(double x) { return __builtin_isnan(x); }
inline bool isinf(double x) { return __builtin_isinf(x); }
inline bool isfinite(double x) { return __builtin_isfinite(x); }
inline bool signbit(double x) { return __builtin_signbit(x); }

#define BRIM_SIM_MIN_MAX(R, A, B)                                                                  \
    inline R min(A a, B b) { return (R)a < (R)b ? (R)a : (R)b; }                                   \
    inline R max(A a, B b) { return (R)a > (R)b ? (R)a : (R)b; }
#define BRIM_SIM_INTEGER(T)                                                                        \
    inline T abs(T x) { return x < 0 ? -x : x; }                                                   \
    BRIM_SIM_MIN_MAX(T, T, T) BRIM_SIM_MIN_MAX(unsigned T, unsigned T, unsigned T)                 \
    BRIM_SIM_MIN_MAX(unsigned T, T, unsigned T) BRIM_SIM_MIN_MAX(unsigned T, unsigned T, T)
#define BRIM_SIM_REAL_MIN_MAX(R, A, B)                                                             \
    inline R min(A a, B b) { return fmin((R)a, (R)b); }                                            \
    inline R max(A a, B b) { return fmax((R)a, (R)b); }
BRIM_SIM_INTEGER(int) BRIM_SIM_INTEGER(long) BRIM_SIM_INTEGER(long long)
BRIM_SIM_REAL_MIN_MAX(float, float, float) BRIM_SIM_REAL_MIN_MAX(double, double, double)
BRIM_SIM_REAL_MIN_MAX(double, float, double) BRIM_SIM_REAL_MIN_MAX(double, double, float)
inline float abs(float x) { return fabsf(x); }
inline double abs(double x) { return fabs(x); }
inline long labs(long x) { return abs(x); }
inline long long llabs(long long x) { return abs(x); }
inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }
inline long long llmin(long long a, long long b) { return min(a, b); }
inline long long llmax(long long a, long long b) { return max(a, b); }

// The C library has these names for other functions.
#define __expf(x) expf(x)
#define __exp10f(x) exp10f(x)
#define __logf(x) logf(x)
#define __log2f(x) log2f(x)
#define __log10f(x) log10f(x)
#define __sinf(x) sinf(x)
#define __cosf(x) cosf(x)
#define __tanf(x) tanf(x)
#define __powf(x, y) powf(x, y)
#define __sincosf(x, s, c) sincosf(x, s, c)

#define BRIM_SIM_ROUNDED(T, add, subtract, multiply, divide, fused, reciprocal, root)              \
    inline T add(T a, T b) { return a + b; }                                                       \
    inline T subtract(T a, T b) { return a - b; }                                                  \
    inline T multiply(T a, T b) { return a * b; }                                                  \
    inline T divide(T a, T b) { return a / b; }                                                    \
    inline T fused(T a, T b, T c) { return fma(a, b, c); }                                         \
    inline T reciprocal(T a) { return 1 / a; }                                                     \
    inline T root(T a) { return sqrt(a); }
BRIM_SIM_ROUNDED(float, __fadd_rn, __fsub_rn, __fmul_rn, __fdiv_rn, __fmaf_rn, __frcp_rn, __fsqrt_rn)
BRIM_SIM_ROUNDED(double, __dadd_rn, __dsub_rn, __dmul_rn, __ddiv_rn, __fma_rn, __drcp_rn, __dsqrt_rn)
inline float __fdividef(float a, float b) { return a / b; }
inline float __frsqrt_rn(float x) { return rsqrtf(x); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

// Conversions to integers saturate. A NaN gives 0 from a float, but the least int from a double.
#define BRIM_SIM_TO_INT(T, nearest, zero, down, up)                                                \
    inline int zero(T x) {                                                                         \
        return x != x && sizeof x == 4 ? 0 : (int)fmin(fmax((double)x, -0x1p31), 0x1p31 - 1);      \
    }                                                                                              \
    inline int nearest(T x) { return zero(rint(x)); }                                              \
    inline int down(T x) { return zero(floor(x)); }                                                \
    inline int up(T x) { return zero(ceil(x)); }
BRIM_SIM_TO_INT(float, __float2int_rn, __float2int_rz, __float2int_rd, __float2int_ru)
BRIM_SIM_TO_INT(double, __double2int_rn, __double2int_rz, __double2int_rd, __double2int_ru)
inline float __int2float_rn(int x) { return (float)x; }
inline float __uint2float_rn(unsigned x) { return (float)x; }
inline float __double2float_rn(double x) { return (float)x; }
inline double __int2double_rn(int x) { return x; }
inline double __ll2double_rn(long long x) { return (double)x; }

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
inline int __double2hiint(double x) { return (int)(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return (int)__double_as_longlong(x); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double((brim_sim_word)high << 32 | (unsigned)low);
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline unsigned long long __brevll(unsigned long long x) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; bit++)
        reversed |= (x >> bit & 1) << (63 - bit);
    return reversed;
}
inline unsigned __brev(unsigned x) { return (unsigned)(__brevll(x) >> 32); }
inline int __mulhi(int a, int b) { return (int)((long long)a * b >> 32); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned)((brim_sim_word)a * b >> 32); }
inline long long __mul64hi(long long a, long long b) { return (long long)((__int128)a * b >> 64); }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return (unsigned long long)((unsigned __int128)a * b >> 64);
}
inline unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
inline int __mul24(int a, int b) { return (int)((long long)(a << 8 >> 8) * (b << 8 >> 8)); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return (unsigned)(((brim_sim_word)high << 32 | low) << shift % 32 >> 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return (unsigned)(((brim_sim_word)high << 32 | low) >> shift % 32);
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    unsigned result = 0;
    for (int i = 0; i < 4; i++)
        result |= (((brim_sim_word)high << 32 | low) >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return result;
}
// clang-format on
