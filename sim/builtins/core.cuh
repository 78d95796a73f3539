// Qualifiers, traps, and the way into a kernel. rewrite.c deals with the qualifiers that a macro
// cannot: __global__, __device__, __constant__, __shared__ and __launch_bounds__.
#define __host__
#define __forceinline__ inline
#define __grid_constant__
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)
#define __builtin_assume(condition) ((void)0)
#ifndef NULL
#define NULL 0
#endif

typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;

inline void *operator new(size_t, void *place) noexcept {
    return place;
}

// Accesses in such a function are not checked, and its thread is not preempted.
#define BRIM_SIM_UNCHECKED __attribute__((noinline, no_sanitize("kernel-address", "undefined")))

extern "C" {
alignas(1024) __attribute__((
    used)) char brim_sim_dynamic_shared[BRIM_SIM_MAX_SHARED_BYTES + BRIM_SIM_SHARED_GAP];
}

namespace brim_sim {

using word = brim_sim_word;

brim_sim_machine machine;

BRIM_SIM_UNCHECKED inline word trap(brim_sim_trap kind, word a = 0, word b = 0, word c = 0,
                                    word d = 0, word e = 0) {
    brim_sim_thread *self = machine.thread;
    self->trap = kind;
    self->arguments[0] = a, self->arguments[1] = b, self->arguments[2] = c;
    self->arguments[3] = d, self->arguments[4] = e;
    brim_sim_switch(&self->fiber, &machine.scheduler);
    return self->result;
}

[[noreturn]] inline void fault(brim_sim_fault kind, const char *file, int line, const void *what,
                               word detail = 0) {
    for (;;)
        trap(BRIM_SIM_FAULT, kind, (word)file, line, (word)what, detail);
}

template <class... Rest> constexpr int first_of(int first, Rest...) {
    return first;
}

// Makes a parameter take its type from another.
template <class T> struct same { using type = T; };

template <int... I> struct indices {};
template <int N, int... I> struct count_to : count_to<N - 1, N - 1, I...> {};
template <int... I> struct count_to<0, I...> : same<indices<I...>> {};

template <class Kernel> struct entry;
template <class... P> struct entry<void (*)(P...)> {
    static constexpr unsigned sizes[] = {sizeof(P)..., 0}, alignments[] = {alignof(P)..., 1};

    template <int INDEX>
    static constexpr unsigned offset = [] {
        unsigned at = 0;
        for (int i = 0; i < INDEX; i++)
            at = (at + sizes[i] + alignments[i + 1] - 1) / alignments[i + 1] * alignments[i + 1];
        return at;
    }();

    template <void (*KERNEL)(P...), int... I> BRIM_SIM_UNCHECKED static void start() {
        KERNEL(*(P *)(machine.parameters + offset<I>)...);
        trap(BRIM_SIM_EXIT);
    }

    template <void (*KERNEL)(P...), int... I> static constexpr brim_sim_kernel of(indices<I...>) {
        return {&machine, start<KERNEL, I...>, sizeof...(P), sizes, alignments};
    }

    using all = typename count_to<sizeof...(P)>::type;
};
template <class... P> struct entry<void (*)(P...) noexcept> : entry<void (*)(P...)> {};

template <auto KERNEL> constexpr brim_sim_kernel describe() {
    using kernel = entry<decltype(KERNEL)>;
    return kernel::template of<KERNEL>(typename kernel::all{});
}

} // namespace brim_sim

namespace std {
template <class T> struct remove_reference : brim_sim::same<T> {};
template <class T> struct remove_reference<T &> : brim_sim::same<T> {};
template <class T> struct remove_reference<T &&> : brim_sim::same<T> {};
template <class T> constexpr typename remove_reference<T>::type &&move(T &&value) noexcept {
    return static_cast<typename remove_reference<T>::type &&>(value);
}
template <class T> constexpr T &&forward(typename remove_reference<T>::type &value) noexcept {
    return static_cast<T &&>(value);
}
} // namespace std

#define assert(condition)                                                                          \
    ((condition) ? (void)0 : brim_sim::fault(BRIM_SIM_ASSERTION, __FILE__, __LINE__, #condition))

[[noreturn]] inline void __trap() {
    brim_sim::fault(BRIM_SIM_STOPPED, nullptr, 0, "it called __trap()");
}
