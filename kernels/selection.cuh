// Selection within one block, on distinct 64-bit keys where lower is better.
// Every thread of the block calls these, and all get the same answer.
#pragma once

#include "common.cuh"

using u64 = unsigned long long;

constexpr u64 NO_KEY = ~0ull;
// `narrow_down` stops at this many keys, and `sort_between` has room for twice as many.
constexpr uint32_t BUCKET = 1024;

// One of a list of masses, with their sum before it and through it.
struct Crossing {
    uint32_t index;
    u64 before, through;
};

// Where the running sum of `mass(i)` reaches `target_of(total)`. Masses are integers, so that the order of
// addition changes nothing.
template <typename Mass, typename Target> DEVICE Crossing crossing(uint32_t count, Mass mass, Target target_of) {
    __shared__ u64 of_warp[WARP];
    __shared__ Crossing found;
    const uint32_t share = (count + blockDim.x - 1) / blockDim.x, lane = threadIdx.x % WARP;
    const uint32_t begin = min(threadIdx.x * share, count), end = min(begin + share, count);
    u64 own = 0;
    for (uint32_t i = begin; i < end; i++) own += mass(i);
    u64 through = own;
#pragma unroll
    for (uint32_t distance = 1; distance < WARP; distance *= 2) {
        const u64 lower = __shfl_up_sync(ALL_LANES, through, distance);
        if (lane >= distance) through += lower;
    }
    if (lane == WARP - 1) of_warp[threadIdx.x / WARP] = through;
    __syncthreads();

    u64 before = through - own, total = 0;
    for (uint32_t warp = 0; warp < blockDim.x / WARP; warp++) {
        if (warp == threadIdx.x / WARP) before += total;
        total += of_warp[warp];
    }
    const u64 target = min(max(u64(target_of(total)), 1ull), total);
    if (total == 0 && threadIdx.x == 0) found = {};
    for (uint32_t i = begin; i < end && before < target; i++) {
        const u64 after = before + mass(i);
        if (after >= target) found = {i, before, after};
        before = after;
    }
    __syncthreads();
    return found;
}

// Targets for `crossing`.
struct Amount {
    u64 mass;
    DEVICE u64 operator()(u64) const { return mass; }
};

struct Share {
    double of_total;
    DEVICE u64 operator()(u64 total) const { return u64(ceil(of_total * double(total))); }
};

// The keys from `low` to `high`, and the mass of those below them.
struct Bucket {
    u64 low, high, before;
};

// Finds a bucket of at most BUCKET keys in which the running mass reaches `target`, one byte of the key in
// each pass. Unless WEIGHTED, each key counts as 1.
template <bool WEIGHTED, typename Key, typename Mass>
DEVICE Bucket narrow_down(uint32_t count, Key key_at, Mass mass_of, u64 target) {
    constexpr uint32_t DIGITS = 256;
    __shared__ uint32_t counts[DIGITS];
    __shared__ u64 masses[WEIGHTED ? DIGITS : 1];
    Bucket bucket = {0, NO_KEY, 0};
    for (uint32_t inside = count, shift = 56; inside > BUCKET; shift -= 8) {
        for (uint32_t digit = threadIdx.x; digit < DIGITS; digit += blockDim.x) {
            counts[digit] = 0;
            if (WEIGHTED) masses[digit] = 0;
        }
        __syncthreads();

        // Most keys share their leading bytes, so a thread adds up each run of one digit before it contends.
        uint32_t run_digit = 0, run_count = 0;
        u64 run_mass = 0;
        const auto end_run = [&] {
            if (run_count > 0) atomicAdd(&counts[run_digit], run_count);
            if (WEIGHTED && run_mass > 0) atomicAdd(&masses[run_digit], run_mass);
            run_count = 0, run_mass = 0;
        };
        for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
            const u64 key = key_at(i);
            if (key < bucket.low || key > bucket.high) continue;
            const uint32_t digit = uint32_t(key >> shift) % DIGITS;
            if (digit != run_digit) end_run();
            run_digit = digit, run_count++, run_mass += mass_of(key);
        }
        end_run();
        __syncthreads();

        const auto mass = [&](uint32_t digit) { return WEIGHTED ? masses[digit] : u64(counts[digit]); };
        const Crossing digit = crossing(DIGITS, mass, Amount{target - bucket.before});
        bucket.low |= u64(digit.index) << shift;
        bucket.high = bucket.low | ((1ull << shift) - 1);
        bucket.before += digit.before;
        inside = counts[digit.index];
        __syncthreads();  // The next pass clears `counts`.
    }
    return bucket;
}

// Calls `produce(add)`, puts each key that it adds in `keys` in any order, and returns how many there are.
template <typename Produce> DEVICE uint32_t collect(u64 *keys, Produce produce) {
    __shared__ uint32_t count;
    __syncthreads();  // Others may still be reading the last call's `count`.
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    produce([&](u64 key) { keys[atomicAdd(&count, 1u)] = key; });
    __syncthreads();
    return count;
}

// Sorts the keys from `low` to `high` into shared memory, and returns how many there are.
template <typename Key> DEVICE uint32_t sort_between(uint32_t count, Key key_at, u64 low, u64 high, u64 *sorted) {
    const uint32_t kept = collect(sorted, [&](auto add) {
        for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
            const u64 key = key_at(i);
            if (key >= low && key <= high) add(key);
        }
    });
    // A bitonic network in which every comparison points the same way, so it needs no padding.
    for (uint32_t half = 1; half < kept; half *= 2) {
        for (uint32_t distance = half; distance > 0; distance /= 2) {
            for (uint32_t pair = threadIdx.x;; pair += blockDim.x) {
                const uint32_t first = 2 * pair - (pair & (distance - 1));
                if (first >= kept) break;
                const uint32_t second = first ^ (distance == half ? 2 * half - 1 : distance);
                if (second >= kept) continue;
                const u64 a = sorted[first], b = sorted[second];
                if (b < a) sorted[first] = b, sorted[second] = a;
            }
            __syncthreads();
        }
    }
    return kept;
}

// Sorts the `k` best keys, for k up to BUCKET, or all if there are fewer. Returns how many that is.
template <typename Key> DEVICE uint32_t sort_best(uint32_t count, Key key_at, uint32_t k, u64 *sorted) {
    const Bucket last = narrow_down<false>(count, key_at, [](u64) { return 0ull; }, k);
    return min(sort_between(count, key_at, 0, last.high, sorted), k);
}
