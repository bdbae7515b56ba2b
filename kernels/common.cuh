// What every kernel file shares: entry points, float types, wide loads and reductions.
// nvcc compiles it for a GPU, and the tests compile it for the host with emulator/device.h.
#pragma once

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// Exports the device function in the last argument as `name`, for blocks of at most `threads`.
#define KERNEL(name, Params, threads, ...)                                                            \
    extern "C" __global__ void __launch_bounds__(threads) name(const __grid_constant__ Params params) { \
        __VA_ARGS__(params);                                                                          \
    }

// The launch's `shared_bytes`, aligned to 16.
template <typename T> __device__ __forceinline__ T *dynamic_shared() {
    extern __shared__ __align__(16) unsigned char dynamic_bytes[];
    return reinterpret_cast<T *>(dynamic_bytes);
}

__device__ __forceinline__ void check_access(const void *, size_t, size_t) {}
#else
#include "emulator/device.h"
#endif

#define DEVICE __device__ __forceinline__

// Exports `function<T>` as name_f32, name_f16 and name_bf16.
#define FLOAT_KERNELS(name, Params, threads, function) \
    KERNEL(name##_f32, Params, threads, function<f32>) \
    KERNEL(name##_f16, Params, threads, function<f16>) \
    KERNEL(name##_bf16, Params, threads, function<bf16>)

using f32 = float;
using f16 = __half;
using bf16 = __nv_bfloat16;

constexpr uint32_t WARP = 32;
constexpr uint32_t ALL_LANES = 0xffffffffu;

DEVICE float widen(f32 value) { return value; }
DEVICE float widen(f16 value) { return __half2float(value); }
DEVICE float widen(bf16 value) { return __bfloat162float(value); }

template <typename T> DEVICE T narrow(float value);
template <> DEVICE f32 narrow<f32>(float value) { return value; }
template <> DEVICE f16 narrow<f16>(float value) { return __float2half_rn(value); }
template <> DEVICE bf16 narrow<bf16>(float value) { return __float2bfloat16_rn(value); }

// How many values fill the widest load, of 16 bytes.
template <typename T> constexpr uint32_t WIDE = 16 / sizeof(T);

// The plain type that moves `BYTES` in one instruction.
template <size_t BYTES> struct Word;
template <> struct Word<2> { using Type = uint16_t; };
template <> struct Word<4> { using Type = uint32_t; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };

template <typename T> DEVICE float load(const T *source) {
    check_access(source, sizeof(T), alignof(T));
    return widen(*source);
}

// Reads N neighbours in one instruction. `source` must be aligned to their whole size.
template <typename T, uint32_t N> DEVICE void load(const T *source, float (&values)[N]) {
    using Bits = typename Word<N * sizeof(T)>::Type;
    check_access(source, sizeof(Bits), sizeof(Bits));
    const Bits bits = *reinterpret_cast<const Bits *>(source);
    T parts[N];
    memcpy(parts, &bits, sizeof bits);
#pragma unroll
    for (uint32_t i = 0; i < N; i++) values[i] = widen(parts[i]);
}

// Writes N neighbours in one instruction. `target` must be aligned to their whole size.
template <typename T, uint32_t N> DEVICE void store(T *target, const float (&values)[N]) {
    using Bits = typename Word<N * sizeof(T)>::Type;
    check_access(target, sizeof(Bits), sizeof(Bits));
    T parts[N];
#pragma unroll
    for (uint32_t i = 0; i < N; i++) parts[i] = narrow<T>(values[i]);
    Bits bits;
    memcpy(&bits, parts, sizeof bits);
    *reinterpret_cast<Bits *>(target) = bits;
}

// Shares a row out among the block's threads, and calls `visit(index, values)` with arrays of neighbours
// that start at `index`: wide ones where the row is dense and aligned, and single values elsewhere.
template <typename T, typename Visit>
DEVICE void visit_row(const T *row, uint32_t count, uint64_t stride, Visit visit) {
    constexpr uint32_t N = WIDE<T>;
    const uint32_t to_boundary = (0 - reinterpret_cast<uintptr_t>(row)) % 16 / sizeof(T);
    const uint32_t head = stride == 1 ? min(to_boundary, count) : count;
    const uint32_t body = (count - head) / N * N;
#pragma unroll 2
    for (uint32_t index = head + threadIdx.x * N; index < head + body; index += blockDim.x * N) {
        float values[N];
        load(row + index, values);
        visit(index, values);
    }
    for (uint32_t rest = threadIdx.x; rest < count - body; rest += blockDim.x) {
        const uint32_t index = rest < head ? rest : rest + body;
        float values[1] = {load(row + index * stride)};
        visit(index, values);
    }
}

// Combines the values of each GROUP lanes, and gives them all the result. Every lane of the warp must call
// it, and `combine` must be commutative.
template <uint32_t GROUP = WARP, typename T, typename Combine> DEVICE T warp_reduce(T value, Combine combine) {
#pragma unroll
    for (uint32_t distance = GROUP / 2; distance > 0; distance /= 2) {
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    }
    return value;
}

// The same over a block of whole warps. Every thread must call it.
template <typename T, typename Combine> DEVICE T block_reduce(T value, Combine combine) {
    __shared__ T of_warp[WARP];
    value = warp_reduce(value, combine);
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = of_warp[0];
    for (uint32_t warp = 1; warp < blockDim.x / WARP; warp++) value = combine(value, of_warp[warp]);
    __syncthreads();  // The next call writes `of_warp` again.
    return value;
}

struct Sum {
    template <typename T> DEVICE T operator()(T a, T b) const { return a + b; }
};

struct Max {
    template <typename T> DEVICE T operator()(T a, T b) const { return a > b ? a : b; }
};
