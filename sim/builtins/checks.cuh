// The compiler is told to call a sanitizer before each access, and these functions answer.
namespace brim_sim {

BRIM_SIM_UNCHECKED inline void check_slowly(word address, word bytes, bool writes) {
    if (machine.thread)
        trap(BRIM_SIM_ACCESS, address, bytes, writes);
}

__attribute__((always_inline, no_sanitize("kernel-address", "undefined"))) inline void
check_inline(word address, word bytes, bool writes, bool may_poll = false) {
    brim_sim_thread *self = machine.thread;
    if (self && address - self->stack_start < BRIM_SIM_STACK_BYTES)
        return;
    if (writes && !may_poll)
        machine.wrote = true;
    const brim_sim_window &window = machine.windows[writes][brim_sim_window_slot(address)];
    word offset = address - window.start;
    if (offset >= window.bytes || bytes > window.bytes - offset || --machine.quantum < 0)
        check_slowly(address, bytes, writes);
}

BRIM_SIM_UNCHECKED inline void check(const volatile void *address, word bytes, bool writes) {
    if (bytes)
        check_inline((word)address, bytes, writes);
}

BRIM_SIM_UNCHECKED inline void spend_quantum() {
    if (machine.thread && --machine.quantum < 0)
        trap(BRIM_SIM_YIELD);
}

constexpr bool take_turn() {
    if (!__builtin_is_constant_evaluated())
        spend_quantum();
    return false;
}

struct source_place {
    const char *file;
    unsigned line, column;
};

struct type_check {
    source_place place;
    const void *type;
    unsigned char alignment_log;
};

BRIM_SIM_UNCHECKED inline int print(const char *format, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, format);
    int result = (int)trap(BRIM_SIM_PRINT, (word)format, (word)&arguments);
    __builtin_va_end(arguments);
    return result;
}

// The host reads printf's strings, so they must be checked and opened first.
template <class T> void check_text(T) {}
BRIM_SIM_UNCHECKED inline void check_text(const char *text) {
    for (; text; text++)
        if (check(text, 1, false), !*text)
            break;
}
inline void check_text(char *text) {
    check_text((const char *)text);
}

} // namespace brim_sim

#define BRIM_SIM_HOOK extern "C" BRIM_SIM_UNCHECKED __attribute__((used, visibility("hidden")))
#define BRIM_SIM_ACCESS_HOOKS(load, store, bytes)                                                  \
    BRIM_SIM_HOOK void load(void *address) {                                                       \
        brim_sim::check_inline((brim_sim_word)address, bytes, false);                              \
    }                                                                                              \
    BRIM_SIM_HOOK void store(void *address) {                                                      \
        brim_sim::check_inline((brim_sim_word)address, bytes, true);                               \
    }

BRIM_SIM_ACCESS_HOOKS(__asan_load1_noabort, __asan_store1_noabort, 1)
BRIM_SIM_ACCESS_HOOKS(__asan_load2_noabort, __asan_store2_noabort, 2)
BRIM_SIM_ACCESS_HOOKS(__asan_load4_noabort, __asan_store4_noabort, 4)
BRIM_SIM_ACCESS_HOOKS(__asan_load8_noabort, __asan_store8_noabort, 8)
BRIM_SIM_ACCESS_HOOKS(__asan_load16_noabort, __asan_store16_noabort, 16)

BRIM_SIM_HOOK void __asan_loadN_noabort(void *address, long bytes) {
    brim_sim::check(address, bytes, false);
}
BRIM_SIM_HOOK void __asan_storeN_noabort(void *address, long bytes) {
    brim_sim::check(address, bytes, true);
}
BRIM_SIM_HOOK void __asan_handle_no_return() {}
BRIM_SIM_HOOK void __asan_before_dynamic_init(const void *) {}
BRIM_SIM_HOOK void __asan_after_dynamic_init() {}

BRIM_SIM_HOOK void __ubsan_handle_type_mismatch_v1(void *data, void *address) {
    auto *check = (const brim_sim::type_check *)data;
    brim_sim::fault(BRIM_SIM_MISALIGNED, check->place.file, check->place.line, address,
                    1ull << check->alignment_log);
}

// A GPU would go on with a meaningless value. The host would crash.
BRIM_SIM_HOOK void __ubsan_handle_divrem_overflow(void *data, void *, void *) {
    auto *place = (const brim_sim::source_place *)data;
    brim_sim::fault(BRIM_SIM_STOPPED, place->file, place->line, "it divided an integer by zero");
}
BRIM_SIM_HOOK void __ubsan_handle_missing_return(void *data) {
    auto *place = (const brim_sim::source_place *)data;
    brim_sim::fault(BRIM_SIM_STOPPED, place->file, place->line, "a function returned no value");
}

// The compiler calls these too. The C library's may belong to the host program's sanitizer.
// `volatile` keeps the loops from becoming calls to themselves.
BRIM_SIM_HOOK void *memmove(void *to, const void *from, size_t bytes) noexcept {
    brim_sim::check(from, bytes, false);
    brim_sim::check(to, bytes, true);
    typedef volatile brim_sim_word __attribute__((may_alias, aligned(1))) chunk;
    auto *target = (volatile char *)to, *source = (volatile char *)from;
    size_t done = 0;
    if (target > source && target < source + bytes)
        while (bytes > 0)
            bytes--, target[bytes] = source[bytes];
    for (; done + sizeof(chunk) <= bytes; done += sizeof(chunk))
        *(chunk *)(target + done) = *(chunk *)(source + done);
    for (; done < bytes; done++)
        target[done] = source[done];
    return to;
}

BRIM_SIM_HOOK void *memset(void *to, int value, size_t bytes) noexcept {
    brim_sim::check(to, bytes, true);
    for (size_t i = 0; i < bytes; i++)
        ((volatile char *)to)[i] = (char)value;
    return to;
}

#define BRIM_SIM_ALIAS(target) extern "C" __attribute__((alias(target), visibility("hidden")))
BRIM_SIM_ALIAS("memmove") void *memcpy(void *, const void *, size_t) noexcept;
BRIM_SIM_ALIAS("memmove") void *__asan_memcpy(void *, const void *, size_t) noexcept;
BRIM_SIM_ALIAS("memmove") void *__asan_memmove(void *, const void *, size_t) noexcept;
BRIM_SIM_ALIAS("memset") void *__asan_memset(void *, int, size_t) noexcept;

template <class... T> int printf(const char *format, T... values) {
    brim_sim::check_text(format);
    (brim_sim::check_text(values), ...);
    return brim_sim::print(format, values...) < 0 ? -1 : (int)sizeof...(T);
}
