// CUDA's vector types, with its alignments, and the loads and stores that give cache hints.
// clang-format off
#define BRIM_SIM_VECTORS(T, name)                                                                  \
    struct name##1 { T x; };                                                                       \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                             \
    struct name##3 { T x, y, z; };                                                                 \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };                  \
    inline name##1 make_##name##1(T x) { return {x}; }                                             \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                     \
    inline name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                             \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

BRIM_SIM_VECTORS(signed char, char) // char1 char2 char3 char4
BRIM_SIM_VECTORS(unsigned char, uchar) // uchar1 uchar2 uchar3 uchar4
BRIM_SIM_VECTORS(short, short) // short1 short2 short3 short4
BRIM_SIM_VECTORS(unsigned short, ushort) // ushort1 ushort2 ushort3 ushort4
BRIM_SIM_VECTORS(int, int) // int1 int2 int3 int4
BRIM_SIM_VECTORS(unsigned, uint) // uint1 uint2 uint3 uint4
BRIM_SIM_VECTORS(long, long) // long1 long2 long3 long4
BRIM_SIM_VECTORS(unsigned long, ulong) // ulong1 ulong2 ulong3 ulong4
BRIM_SIM_VECTORS(long long, longlong) // longlong1 longlong2 longlong3 longlong4
BRIM_SIM_VECTORS(unsigned long long, ulonglong) // ulonglong1 ulonglong2 ulonglong3 ulonglong4
BRIM_SIM_VECTORS(float, float) // float1 float2 float3 float4
BRIM_SIM_VECTORS(double, double) // double1 double2 double3 double4

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 other) : x(other.x), y(other.y), z(other.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};

template <class T> T __ldg(const T *from) { return *from; }
template <class T> T __ldca(const T *from) { return *from; }
template <class T> T __ldcg(const T *from) { return *from; }
template <class T> T __ldcs(const T *from) { return *from; }
template <class T> T __ldlu(const T *from) { return *from; }
template <class T> T __ldcv(const T *from) { return *from; }
template <class T> void __stwb(T *to, typename brim_sim::same<T>::type value) { *to = value; }
template <class T> void __stcg(T *to, typename brim_sim::same<T>::type value) { *to = value; }
template <class T> void __stcs(T *to, typename brim_sim::same<T>::type value) { *to = value; }
template <class T> void __stwt(T *to, typename brim_sim::same<T>::type value) { *to = value; }
// clang-format on
