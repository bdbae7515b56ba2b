// Kernels that test the emulator itself: sound ones with known results, and one for each fault it must show.
#include "../common.cuh"

struct Params {
    float *input, *output;
    uint32_t count;
};

#define PROBE(name, ...)                           \
    DEVICE void run_##name(const Params &p) {      \
        const uint32_t t = threadIdx.x;            \
        __VA_ARGS__                                \
    }                                              \
    KERNEL(name, Params, 64, run_##name)

PROBE(reverse, {
    float *values = dynamic_shared<float>();
    values[t] = p.input[t];
    __syncthreads();
    p.output[t] = values[63 - t];
})
PROBE(sum, { p.output[t] = block_reduce(p.input[t], Sum()); })
PROBE(shift, { p.output[t] = __shfl_up_sync(ALL_LANES, p.input[t], 1, 16); })
PROBE(vote, { p.output[t] = __popc(__ballot_sync(ALL_LANES, t < 40)) + __syncthreads_count(t % 2); })
PROBE(arrival, {
    __shared__ uint32_t arrived;
    if (t == 0) arrived = 0;
    __syncthreads();
    p.output[t] = atomicAdd(&arrived, 1);
})
PROBE(round_to_f16, { for (uint32_t i = t; i < p.count; i += 64) p.output[i] = widen(narrow<f16>(p.input[i])); })
PROBE(round_to_bf16, { for (uint32_t i = t; i < p.count; i += 64) p.output[i] = widen(narrow<bf16>(p.input[i])); })

PROBE(no_barrier, {
    __shared__ float values[64];
    values[t] = p.input[t];
    p.output[t] = values[63 - t];
})
PROBE(no_write, { if (t != 5) p.output[t] = 0; })
PROBE(read_past_end, { p.output[t] = load(p.input + t + 1); })
PROBE(write_past_end, { p.output[t + 1] = 0; })
PROBE(write_past_shared, { dynamic_shared<float>()[t + 1] = 0; })
PROBE(write_to_input, { p.input[t] = -1; })
PROBE(misaligned, {
    float values[4];
    load(p.input + t / 2, values);
})
PROBE(split_barrier, { t < 32 ? __syncthreads(1) : __syncthreads(2); })
PROBE(split_shuffle, { t % 2 ? __syncwarp() : __syncthreads(); })
