// What lies between the matrix products of a linear layer and of the encoder's attention.
// Launched by src/ops/layers/cuda/dense.rs.
#include "pieces.cuh"

constexpr uint32_t THREADS = 256;

enum Finish : uint32_t { STORE, GELU, ADD };

struct EpilogueParams {
    Strided output, product, bias;
    uint32_t rows, width;
    Finish finish;
};
static_assert(sizeof(EpilogueParams) == 64);

template <typename T> DEVICE void epilogue(const EpilogueParams &p) {
    const Place place = Place::in_rows_of(p.width);
    if (place.row >= p.rows) return;
    T *output = p.output.at<T>(place.row, place.column);
    float values[PIECE], bias[PIECE], residual[PIECE] = {};
    load_piece(p.product.at<T>(place.row, place.column), values);
    load_piece(p.bias.at<T>(0, place.column), bias);
    if (p.finish == ADD) load_piece(output, residual);
#pragma unroll
    for (uint32_t i = 0; i < PIECE; i++) {
        const float sum = values[i] + bias[i];
        values[i] = p.finish == GELU ? 0.5f * sum * (1 + erff(sum * 0.70710678f)) : sum + residual[i];
    }
    store_piece(output, values);
}

// The same values with the heads side by side, and with one head's padded rows below another's.
struct HeadParams {
    Strided by_row;   // [rows, heads * head_width]
    Strided by_head;  // [heads * padded_rows, head_width]
    uint32_t rows, padded_rows, heads, head_width;
    uint32_t scaled_heads;
    float scale;

    template <typename T> DEVICE T *in_head(Place place) const {
        return by_head.at<T>(place.column / head_width * padded_rows + place.row, place.column % head_width);
    }
};
static_assert(sizeof(HeadParams) == 56);

template <typename T> DEVICE void split_heads(const HeadParams &p) {
    const Place place = Place::in_rows_of(p.heads * p.head_width);
    if (place.row >= p.padded_rows) return;
    float values[PIECE] = {};
    if (place.row < p.rows) load_piece(p.by_row.at<T>(place.row, place.column), values);
#pragma unroll
    for (float &value : values) value *= place.column < p.scaled_heads * p.head_width ? p.scale : 1;
    store_piece(p.in_head<T>(place), values);
}

template <typename T> DEVICE void join_heads(const HeadParams &p) {
    const Place place = Place::in_rows_of(p.heads * p.head_width);
    if (place.row >= p.rows) return;
    float values[PIECE];
    load_piece(p.in_head<T>(place), values);
    store_piece(p.by_row.at<T>(place.row, place.column), values);
}

struct SoftmaxParams {
    Strided scores;
    const float *key_bias;
    uint32_t rows, width;
};
static_assert(sizeof(SoftmaxParams) == 32);

// One warp for each row, in place. Its second reading of the row comes from the cache.
template <typename T> DEVICE void softmax(const SoftmaxParams &p) {
    const uint32_t row = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP;
    if (row >= p.rows) return;
    const auto each_piece = [&](auto visit) {
#pragma unroll 2
        for (uint32_t column = threadIdx.x % WARP * PIECE; column < p.width; column += WARP * PIECE) {
            float values[PIECE], bias[PIECE];
            load_piece(p.scores.at<T>(row, column), values);
            load_piece(p.key_bias + column, bias);
#pragma unroll
            for (uint32_t i = 0; i < PIECE; i++) values[i] += bias[i];
            visit(column, values);
        }
    };

    float own_top = LOWEST, weight = 0;
    each_piece([&](uint32_t, float (&values)[PIECE]) {
        const float before = own_top;
#pragma unroll
        for (float value : values) own_top = fmaxf(own_top, value);
        weight *= __expf(before - own_top);
#pragma unroll
        for (float value : values) weight += __expf(value - own_top);
    });
    const float top = warp_reduce(own_top, Max());
    const float inverse = 1 / warp_reduce(weight * __expf(own_top - top), Sum());
    each_piece([&](uint32_t column, float (&values)[PIECE]) {
#pragma unroll
        for (float &value : values) value = __expf(value - top) * inverse;
        store_piece(p.scores.at<T>(row, column), values);
    });
}

FLOAT_KERNELS(dense_epilogue, EpilogueParams, THREADS, epilogue)
FLOAT_KERNELS(dense_split_heads, HeadParams, THREADS, split_heads)
FLOAT_KERNELS(dense_join_heads, HeadParams, THREADS, join_heads)
FLOAT_KERNELS(dense_softmax, SoftmaxParams, THREADS, softmax)
