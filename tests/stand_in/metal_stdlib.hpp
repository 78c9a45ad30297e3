// As much of Metal's library as naga's output needs, in plain C++. Add to it when clang misses a name.

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned;
using ulong = unsigned long;
using uint64_t = ulong;
using half = _Float16;

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

// Metal's vectors and functions are built in, so its optimiser sees through every one of them.
#define BUILT_IN __attribute__((always_inline)) inline

template <class To, class From> BUILT_IN constexpr To as_type(From value) { return __builtin_bit_cast(To, value); }

namespace metal {
using ::uint;

// Vectors.

template <class T, int N> struct vec;
template <class T> struct same { using type = T; };

// Each size has its own members. Its constructors from a scalar and from another vector are the same for all.
#define VECTOR_BODY(N, ...)                                                                             \
    vec() = default;                                                                                    \
    BUILT_IN constexpr vec(T s) : vec(each([=](int) { return s; })) {}                                  \
    template <class U>                                                                                  \
    BUILT_IN constexpr explicit vec(vec<U, N> v) : vec(each([=](int i) { return v[i]; })) {}            \
    template <class F> BUILT_IN static constexpr vec each(F f) { return vec(__VA_ARGS__); }             \
    BUILT_IN T& operator[](int i) { return ((T*)this)[i]; }                                             \
    template <class... I> BUILT_IN constexpr auto swizzle(I... i) const {                               \
        return vec<T, sizeof...(I)>((*this)[i]...);                                                     \
    }

template <class T> struct alignas(2 * sizeof(T)) vec<T, 2> {
    T x, y;
    BUILT_IN constexpr vec(T x, T y) : x(x), y(y) {}
    BUILT_IN constexpr T operator[](int i) const { return i == 0 ? x : y; }
    VECTOR_BODY(2, f(0), f(1))
};

template <class T> struct alignas(4 * sizeof(T)) vec<T, 3> {
    T x, y, z;
    BUILT_IN constexpr vec(T x, T y, T z) : x(x), y(y), z(z) {}
    BUILT_IN constexpr vec(vec<T, 2> v, T z) : vec(v.x, v.y, z) {}
    BUILT_IN constexpr vec(T x, vec<T, 2> v) : vec(x, v.x, v.y) {}
    BUILT_IN constexpr T operator[](int i) const { return i == 0 ? x : i == 1 ? y : z; }
    VECTOR_BODY(3, f(0), f(1), f(2))
};

template <class T> struct alignas(4 * sizeof(T)) vec<T, 4> {
    T x, y, z, w;
    BUILT_IN constexpr vec(T x, T y, T z, T w) : x(x), y(y), z(z), w(w) {}
    BUILT_IN constexpr vec(vec<T, 2> u, vec<T, 2> v) : vec(u.x, u.y, v.x, v.y) {}
    BUILT_IN constexpr vec(vec<T, 2> v, T z, T w) : vec(v.x, v.y, z, w) {}
    BUILT_IN constexpr vec(vec<T, 3> v, T w) : vec(v.x, v.y, v.z, w) {}
    BUILT_IN constexpr T operator[](int i) const { return i == 0 ? x : i == 1 ? y : i == 2 ? z : w; }
    VECTOR_BODY(4, f(0), f(1), f(2), f(3))
};

#define VECTORS_OF(T) using T##2 = vec<T, 2>; using T##3 = vec<T, 3>; using T##4 = vec<T, 4>;
VECTORS_OF(bool) VECTORS_OF(half) VECTORS_OF(float)
VECTORS_OF(char) VECTORS_OF(short) VECTORS_OF(int) VECTORS_OF(long)
VECTORS_OF(uchar) VECTORS_OF(ushort) VECTORS_OF(uint) VECTORS_OF(ulong)

#define FOR_VECTORS template <class T, int N> BUILT_IN constexpr
#define EACH(R, value) vec<R, N>::each([&](int i) __attribute__((always_inline)) { return value; })

#define UNARY(op) FOR_VECTORS auto operator op(const vec<T, N> a) { return EACH(T, op a[i]); }
UNARY(-) UNARY(~) UNARY(!)

#define BINARY(op, R)                                                                                            \
    template <class T, class U, int N>                                                                           \
    BUILT_IN constexpr auto operator op(const vec<T, N> a, const vec<U, N> b) { return EACH(R, a[i] op b[i]); }  \
    FOR_VECTORS auto operator op(const vec<T, N> a, typename same<T>::type b) { return EACH(R, a[i] op b); }     \
    FOR_VECTORS auto operator op(typename same<T>::type a, const vec<T, N> b) { return EACH(R, a op b[i]); }
BINARY(+, T) BINARY(-, T) BINARY(*, T) BINARY(/, T) BINARY(%, T) BINARY(&, T) BINARY(|, T) BINARY(^, T)
BINARY(<<, T) BINARY(>>, T) BINARY(&&, bool) BINARY(||, bool)
BINARY(==, bool) BINARY(!=, bool) BINARY(<, bool) BINARY(<=, bool) BINARY(>, bool) BINARY(>=, bool)

// Functions. Those of floats are clang's own, so that fast math applies to them.

template <class T> BUILT_IN T select(T no, T yes, bool which) { return which ? yes : no; }
template <class T> BUILT_IN T min(T a, T b) { return b < a ? b : a; }
template <class T> BUILT_IN T max(T a, T b) { return b > a ? b : a; }
template <class T> BUILT_IN T abs(T a) { return a < 0 ? -a : a; }
BUILT_IN float min(float a, float b) { return __builtin_fminf(a, b); }
BUILT_IN float max(float a, float b) { return __builtin_fmaxf(a, b); }
BUILT_IN float abs(float a) { return __builtin_fabsf(a); }
BUILT_IN float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
BUILT_IN float sqrt(float a) { return __builtin_sqrtf(a); }
BUILT_IN float rsqrt(float a) { return 1 / __builtin_sqrtf(a); }
BUILT_IN float exp2(float a) { return __builtin_exp2f(a); }
BUILT_IN float rint(float a) { return __builtin_rintf(a); }
BUILT_IN float trunc(float a) { return __builtin_truncf(a); }
BUILT_IN uint popcount(uint a) { return __builtin_popcount(a); }
BUILT_IN uint clz(uint a) { return a == 0 ? 32 : __builtin_clz(a); }
BUILT_IN uint ctz(uint a) { return a == 0 ? 32 : __builtin_ctz(a); }

BUILT_IN uint insert_bits(uint base, uint bits, uint offset, uint count) {
    ulong mask = ((1ul << count) - 1) << offset;
    return (base & ~mask) | (ulong(bits) << offset & mask);
}

#define OF_ONE(name) FOR_VECTORS auto name(const vec<T, N> a) { return EACH(T, name(a[i])); }
#define OF_TWO(name) FOR_VECTORS auto name(const vec<T, N> a, const vec<T, N> b) { return EACH(T, name(a[i], b[i])); }
#define OF_THREE(name, Third) \
    FOR_VECTORS auto name(const vec<T, N> a, const vec<T, N> b, const vec<Third, N> c) { return EACH(T, name(a[i], b[i], c[i])); }
OF_ONE(abs) OF_ONE(exp2) OF_ONE(popcount) OF_ONE(clz) OF_ONE(ctz) OF_TWO(min) OF_TWO(max) OF_THREE(fma, T) OF_THREE(select, bool)

template <class T> BUILT_IN T clamp(T a, T low, T high) { return min(max(a, low), high); }
FOR_VECTORS bool any(const vec<T, N> a) { return a[0] | a[1] | a[N - 2] | a[N - 1]; }
FOR_VECTORS bool all(const vec<T, N> a) { return !any(!a); }
FOR_VECTORS T dot(const vec<T, N> a, const vec<T, N> b) {
    T sum = a[0] * b[0];
    for (int i = 1; i < N; i++) sum += a[i] * b[i];
    return sum;
}

// Atomics. Threads take turns, so plain accesses will do.

enum memory_order { memory_order_relaxed };
struct atomic_uint { uint value; };

BUILT_IN uint atomic_load_explicit(const atomic_uint* cell, memory_order) { return cell->value; }

#define ATOMIC(name, update)                                                     \
    BUILT_IN uint atomic_##name##_explicit(atomic_uint* cell, uint b, memory_order) { \
        uint a = cell->value;                                                    \
        cell->value = update;                                                    \
        return a;                                                                \
    }
ATOMIC(store, b) ATOMIC(exchange, b) ATOMIC(fetch_add, a + b) ATOMIC(fetch_sub, a - b) ATOMIC(fetch_min, min(a, b))
ATOMIC(fetch_max, max(a, b)) ATOMIC(fetch_and, a & b) ATOMIC(fetch_or, a | b) ATOMIC(fetch_xor, a ^ b)
}

// The link to workgroup.rs, which has the same structs.
namespace stand_in {
constexpr uint SUBGROUP = 32;

struct Binding { ulong address, bytes; };
struct Barrier { uint line; bool is_for_subgroup; };

struct Thread {
    const Binding* bindings;
    void* shared;
    void* yielder;
    void (*wait)(void*, Barrier);
    uint group[3], index, threads, exchanges;

    // The attributes that a kernel's parameters may have.
    metal::uint3 threadgroup_position_in_grid() { return {group[0], group[1], group[2]}; }
    uint thread_index_in_threadgroup() { return index; }
    uint simdgroup_index_in_threadgroup() { return index / SUBGROUP; }
    uint thread_index_in_simdgroup() { return index % SUBGROUP; }
    uint simdgroups_per_threadgroup() { return (threads + SUBGROUP - 1) / SUBGROUP; }
    uint threads_per_simdgroup() { return SUBGROUP; }
};

static thread_local Thread* current;

inline uint lane() { return current->thread_index_in_simdgroup(); }
inline uint lanes() { return metal::min(SUBGROUP, current->threads - (current->index - lane())); }

__attribute__((noinline)) inline void wait(Barrier barrier) {
    Thread* self = current;
    self->wait(self->yielder, barrier);
    current = self;
}

// Gives the `value` of every lane of the subgroup. Two lists take turns, so that a lane can offer its next
// value while the later lanes have still to read these.
template <class T> const T* exchange(T value, uint line) {
    static thread_local T lists[2][SUBGROUP];
    T* list = lists[current->exchanges++ % 2];
    list[lane()] = value;
    wait({line, true});
    return list;
}
}

namespace metal {
using stand_in::exchange, stand_in::lane, stand_in::lanes;

// Barriers and subgroup operations. Each notes its line, by which workgroup.rs tells that threads have diverged.

#define AT_LINE uint line = __builtin_LINE()

enum class mem_flags { mem_none, mem_device, mem_threadgroup };
inline void threadgroup_barrier(mem_flags, AT_LINE) { stand_in::wait({line, false}); }
inline void simdgroup_barrier(mem_flags, AT_LINE) { stand_in::wait({line, true}); }

// Combines the values of the lanes before `end`, or gives `empty` if there are none.
#define FOLD(name, end, empty, combined)                                      \
    template <class T> T name(T value, AT_LINE) {                             \
        static_assert(sizeof(T) != 8 || __is_class(T), "Metal has no 64-bit subgroup operations"); \
        const T* all = exchange(value, line);                                 \
        T a = end == 0 ? T(empty) : all[0];                                   \
        for (uint i = 1; i < end; i++) { T b = all[i]; a = combined; }        \
        return a;                                                             \
    }
FOLD(simd_all, lanes(), 0, a && b) FOLD(simd_any, lanes(), 0, a || b)
FOLD(simd_sum, lanes(), 0, a + b) FOLD(simd_product, lanes(), 0, a * b)
FOLD(simd_min, lanes(), 0, min(a, b)) FOLD(simd_max, lanes(), 0, max(a, b))
FOLD(simd_and, lanes(), 0, a & b) FOLD(simd_or, lanes(), 0, a | b) FOLD(simd_xor, lanes(), 0, a ^ b)
FOLD(simd_prefix_inclusive_sum, lane() + 1, 0, a + b) FOLD(simd_prefix_exclusive_sum, lane(), 0, a + b)
FOLD(simd_prefix_inclusive_product, lane() + 1, 1, a * b) FOLD(simd_prefix_exclusive_product, lane(), 1, a * b)

// WGSL leaves the value of a lane that does not exist open, so it is poisoned as workgroup memory is.
#define SHUFFLE(name, source)                                                 \
    template <class T> T name(T value, uint n, AT_LINE) {                     \
        static_assert(sizeof(T) != 8 || __is_class(T), "Metal has no 64-bit subgroup operations"); \
        const T* all = exchange(value, line);                                 \
        if ((source) < lanes()) return all[source];                           \
        __builtin_memset(&value, 0xff, sizeof value);                         \
        return value;                                                         \
    }
SHUFFLE(simd_broadcast, n) SHUFFLE(simd_shuffle, n) SHUFFLE(simd_shuffle_xor, lane() ^ n)
SHUFFLE(simd_shuffle_up, lane() - n) SHUFFLE(simd_shuffle_down, lane() + n)
SHUFFLE(quad_broadcast, lane() / 4 * 4 + n) SHUFFLE(quad_shuffle_xor, lane() ^ n)

template <class T> T simd_broadcast_first(T value, AT_LINE) { return simd_broadcast(value, 0, line); }
inline ulong simd_ballot(bool vote, AT_LINE) { return simd_or(uint(vote) << lane(), line); }

// Matrices. Each lane holds two neighbours in a row. One that is declared without a value is poisoned, and
// there are no operators, since Metal is not known to have them.

template <class T> struct simdgroup_matrix {
    T pair[2];
    BUILT_IN simdgroup_matrix() { __builtin_memset(pair, 0xff, sizeof pair); }
};
using simdgroup_half8x8 = simdgroup_matrix<half>;
using simdgroup_float8x8 = simdgroup_matrix<float>;

// Where in memory this lane's element `i` lies.
inline ulong place_of(uint i, ulong stride, bool transpose) {
    uint row = lane() / 4, column = lane() % 4 * 2 + i;
    return transpose ? column * stride + row : row * stride + column;
}

template <class T> void simdgroup_load(simdgroup_matrix<T>& m, const T* from, ulong stride, int, bool transpose) {
    for (uint i = 0; i < 2; i++) m.pair[i] = from[place_of(i, stride, transpose)];
}

template <class T> void simdgroup_store(simdgroup_matrix<T> m, T* to, ulong stride, int = 0, bool transpose = false) {
    for (uint i = 0; i < 2; i++) to[place_of(i, stride, transpose)] = m.pair[i];
}

template <class Sum, class T> __attribute__((noinline)) void simdgroup_multiply_accumulate(
    simdgroup_matrix<Sum>& d, simdgroup_matrix<T> a, simdgroup_matrix<T> b, simdgroup_matrix<Sum> c, AT_LINE) {
    struct Pairs { Sum a[2], b[2]; };
    const Pairs* all = exchange(Pairs {{Sum(a.pair[0]), Sum(a.pair[1])}, {Sum(b.pair[0]), Sum(b.pair[1])}}, line);
    const Pairs *row = all + lane() / 4 * 4, *column = all + lane() % 4;
    for (uint k = 0; k < 8; k++)
        for (uint i = 0; i < 2; i++) c.pair[i] += row[k / 2].a[k % 2] * column[4 * k].b[i];
    d = c;
}
}

// Metal has its vector types in the global namespace too.
using metal::half2, metal::float2;
using packed_char4 = metal::char4;
using packed_uchar4 = metal::uchar4;

// Address spaces are not checked.
#define device
#define thread
#define threadgroup
#define constant const
#define kernel
