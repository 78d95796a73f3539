// How the compiler tells Brim a kernel's parameter types: it fills in a __device__ constant, which
// signature.c finds in the image by its marker. The numbers are those of <brim/kernel.h>.
namespace brim_signature {

enum { VALUE = 1, POINTER, TENSOR, STRUCT, NO_MATCH };
enum { OPAQUE = 0, BOOL = 7, FIRST_SIGNED = 8, FIRST_UNSIGNED = 12, ANY = 255 };

template <class T>
constexpr int integer_code = (T(-1) < T(1) ? FIRST_SIGNED : FIRST_UNSIGNED) + (sizeof(T) > 1) +
                             (sizeof(T) > 2) + (sizeof(T) > 4);

template <class T, bool = __is_enum(T)> struct code { static constexpr int value = OPAQUE; };
template <class T> struct code<T, true> : code<__underlying_type(T)> {};
template <int CODE> struct is { static constexpr int value = CODE; };
template <> struct code<void> : is<ANY> {};
template <> struct code<brim_f16> : is<1> {};
template <> struct code<brim_bf16> : is<2> {};
template <> struct code<float> : is<3> {};
template <> struct code<double> : is<4> {};
template <> struct code<brim_c64> : is<5> {};
template <> struct code<brim_c128> : is<6> {};
template <> struct code<bool> : is<BOOL> {};
template <> struct code<char> : is<integer_code<char>> {};
template <> struct code<signed char> : is<integer_code<signed char>> {};
template <> struct code<short> : is<integer_code<short>> {};
template <> struct code<int> : is<integer_code<int>> {};
template <> struct code<long> : is<integer_code<long>> {};
template <> struct code<long long> : is<integer_code<long long>> {};
template <> struct code<unsigned char> : is<integer_code<unsigned char>> {};
template <> struct code<unsigned short> : is<integer_code<unsigned short>> {};
template <> struct code<unsigned> : is<integer_code<unsigned>> {};
template <> struct code<unsigned long> : is<integer_code<unsigned long>> {};
template <> struct code<unsigned long long> : is<integer_code<unsigned long long>> {};

template <class T> struct element : code<T> {};
template <class T> struct element<const T> : code<T> {};
template <class T> struct element<volatile T> : code<T> {};
template <class T> struct element<const volatile T> : code<T> {};

// 1 for void and for a type that is only declared.
template <class T, class = void> struct alignment : is<1> {};
template <class T> struct alignment<T, decltype(void(sizeof(T[1])))> : is<alignof(T)> {};

// A kernel_parameter of signature.h, in one word. `amount` is a struct's bytes, a tensor's rank or
// the alignment that a pointer needs.
constexpr uint64_t IS_CONST = 1 << 8;
template <class T> constexpr uint64_t const_flag = 0;
template <class T> constexpr uint64_t const_flag<const T> = IS_CONST;
template <uint64_t KIND, uint64_t TYPE, uint64_t AMOUNT> struct packed {
    static constexpr uint64_t value = KIND | TYPE << 16 | AMOUNT << 32;
};
template <class T>
struct parameter
    : packed<code<T>::value ? VALUE : STRUCT, code<T>::value, code<T>::value ? 0 : sizeof(T)> {};
template <class T>
struct parameter<T *> : packed<POINTER | const_flag<T>, element<T>::value, alignment<T>::value> {};
template <class T, int RANK>
struct parameter<brim_view<T, RANK>> : packed<TENSOR | const_flag<T>, element<T>::value, RANK> {};

template <int COUNT> struct table { uint64_t marker[2], count, parameters[COUNT + 1]; };

template <class Kernel> struct describe;
template <class... P> struct describe<void (*)(P...)> {
    static constexpr int count = sizeof...(P);
    using type = table<count>;
    __device__ static constexpr type value() {
        return {{0x6769736d69726221, 0x9d1c5be2a7f04c83}, count, {parameter<P>::value..., 0}};
    }
    // A signature may leave const out, or add it.
    __device__ static constexpr uint64_t at(int index) {
        return index < count ? value().parameters[index] & ~IS_CONST : 0;
    }
};

// What follows needs a Probe, which source.c writes after the user's source since it names the
// kernel. Probe::brim_only<Probe>(0) has the type of a kernel that is no template, and
// Probe::brim_as<F>(0) has type F if the kernel has a specialisation of that type. Else each is
// none.
struct none {};
template <> struct parameter<none> : packed<NO_MATCH, 0, 0> {};
template <> struct describe<none> : describe<void (*)(none)> {};

template <class T> struct found { using type = T; };
template <class First, class Next> struct first_of : found<First> {};
template <class Next> struct first_of<none, Next> : Next {};

template <class Probe, class Otherwise>
using only_or = typename first_of<decltype(Probe::template brim_only<Probe>(0)), Otherwise>::type;

// C++ cannot give the address of the specialisation that a call would choose. So each argument
// comes with a list of its spellings, such as float * and const float *, and each mix is tried.
template <class... T> struct list;

template <class Probe, class Chosen, class... Spellings> struct search;
template <class Probe, class... Chosen>
struct search<Probe, list<Chosen...>>
    : found<decltype(Probe::template brim_as<void (*)(Chosen...)>(0))> {};
template <class Probe, class... Chosen, class... Rest>
struct search<Probe, list<Chosen...>, list<>, Rest...> : found<none> {};
template <class Probe, class... Chosen, class T, class... Others, class... Rest>
struct search<Probe, list<Chosen...>, list<T, Others...>, Rest...>
    : first_of<typename search<Probe, list<Chosen..., T>, Rest...>::type,
               search<Probe, list<Chosen...>, list<Others...>, Rest...>> {};

} // namespace brim_signature

// The names that Brim writes after the user's source, where any other might be a macro.
using brim_none = brim_signature::none;
template <class... T> using brim_list = brim_signature::list<T...>;

struct brim_probe_base {
    template <class... P> __device__ static auto brim_type_of(void (*)(P...)) -> void (*)(P...);
};

template <class Probe, class... Spellings>
using brim_find_generic =
    brim_signature::only_or<Probe, brim_signature::search<Probe, brim_list<>, Spellings...>>;

template <class Probe, class Declared>
using brim_find_declared =
    brim_signature::only_or<Probe,
                            brim_signature::found<decltype(Probe::template brim_as<Declared>(0))>>;

// What is compiled when the search fails, so that Brim and not the compiler can say why.
template <class T> __global__ void brim_no_match(T) {}

template <class Kernel> __device__ constexpr auto brim_table_of() {
    return brim_signature::describe<Kernel>::value();
}

// Each check passes when the one before it fails, so that the log has one complaint.
template <class Kernel> constexpr bool brim_exists = true;
template <> constexpr bool brim_exists<brim_none> = false;

template <class Kernel, class Declared>
constexpr bool brim_counts_agree =
    !brim_exists<Kernel> ||
    brim_signature::describe<Kernel>::count == brim_signature::describe<Declared>::count;

template <class Kernel, class Declared, int INDEX>
constexpr bool brim_types_agree =
    !brim_exists<Kernel> || !brim_counts_agree<Kernel, Declared> ||
    brim_signature::describe<Kernel>::at(INDEX) == brim_signature::describe<Declared>::at(INDEX);
