/* One tree of a random projection forest. All is in whole numbers, so every path gives the same. */
#define WIDEST_VECTORS
#include "bytes.h"
#include "keypoints.h"

#define PAIRS (DESCRIPTOR_BYTES / 2)
#define QUERIES 8 /* that meet a vector of candidates at once */
#define PADDING (LANES > QUERIES ? LANES : QUERIES)

/* A key of `order` is a projection in its high half, and a descriptor's row in the low. */
INLINE int32_t row_of(int64_t key) { return (int32_t)(key & INT32_MAX); }

typedef union { int32_t each[LEAF_SIZE]; vint vectors[LEAF_SIZE / LANES]; } Column;

typedef struct {
    const int8_t *descriptors;
    const int32_t *owners;
    int32_t *nearest, *distances;
} Search;

/* Puts the `half` smallest of these distinct keys first: quickselect, without branches. */
static void split(int64_t *keys, int count, int half) {
    uint64_t random = 1;
    for (int start = 0, stop = count; start < half && half < stop;) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        const int chosen = start + (int)((random >> 32) * (uint64_t)(stop - start) >> 32);
        const int64_t pivot = keys[chosen];
        keys[chosen] = keys[stop - 1];
        int smaller = start;
        for (int i = start; i < stop - 1; i++) {
            const int64_t key = keys[i];
            keys[i] = keys[smaller];
            keys[smaller] = key;
            smaller += key < pivot;
        }
        keys[stop - 1] = keys[smaller];
        keys[smaller] = pivot;
        if (smaller < half) start = smaller + 1;
        else stop = smaller;
    }
}

/* A candidate scores 256 (2 a·b − |b|²) − its position, so the best score also names the nearest.
 * Queries meet only later candidates, and each product serves both of its descriptors. */
static void search_leaf(Search search, const int64_t *keys, int count) {
    Column planes[PAIRS], bases, owners, best_of_earlier;
    int32_t lengths[LEAF_SIZE];
    const int padded = (count + PADDING - 1) / PADDING * PADDING;
    for (int i = 0; i < padded; i++) { /* The last descriptor fills the last vector. */
        const int32_t row = row_of(keys[i < count ? i : count - 1]);
        int16_t wide[DESCRIPTOR_BYTES];
        lengths[i] = 0;
        for (int d = 0; d < DESCRIPTOR_BYTES; d++) {
            wide[d] = search.descriptors[(ptrdiff_t)row * DESCRIPTOR_BYTES + d];
            lengths[i] += wide[d] * wide[d];
        }
        for (int pair = 0; pair < PAIRS; pair++) memcpy(&planes[pair].each[i], wide + 2 * pair, 4);
        bases.each[i] = -lengths[i] * LEAF_SIZE - i;
        owners.each[i] = search.owners[row];
        best_of_earlier.each[i] = INT32_MIN;
    }
    const vint nothing = INT32_MIN + (vint){0};
    for (int first = 0; first < count; first += QUERIES) {
        vint best[QUERIES];
        for (int q = 0; q < QUERIES; q++) best[q] = nothing;
        for (int v = first / LANES; v < padded / LANES; v++) {
            vint sums[QUERIES] = {{0}};
            _Pragma("GCC unroll 2") for (int pair = 0; pair < PAIRS; pair++)
                UNROLL for (int q = 0; q < QUERIES; q++)
                    sums[q] += short_products((vshort)planes[pair].vectors[v],
                                              (vshort)(planes[pair].each[first + q] + (vint){0}));
            UNROLL for (int q = 0; q < QUERIES; q++) {
                const vint product = sums[q] * (2 * LEAF_SIZE), is_own = owners.vectors[v] == owners.each[first + q];
                best[q] = larger(best[q], pick(is_own, nothing, product + bases.vectors[v]));
                best_of_earlier.vectors[v] =
                    larger(best_of_earlier.vectors[v], pick(is_own, nothing, product + bases.each[first + q]));
            }
        }
        for (int q = 0; q < QUERIES && first + q < count; q++) {
            int32_t score = best_of_earlier.each[first + q];
            for (int lane = 0; lane < LANES; lane++) score = best[q][lane] > score ? best[q][lane] : score;
            const int32_t row = row_of(keys[first + q]);
            search.nearest[row] = score == INT32_MIN ? -1 : row_of(keys[-score & (LEAF_SIZE - 1)]);
            search.distances[row] = score == INT32_MIN ? INT32_MAX : lengths[first + q] + (-score >> 8);
        }
    }
}

static void search_node(Search search, int64_t *keys, int count, const int16_t *direction) {
    if (count <= LEAF_SIZE) {
        search_leaf(search, keys, count);
        return;
    }
    for (int i = 0; i < count; i++) {
        const int32_t row = row_of(keys[i]);
        const int8_t *descriptor = search.descriptors + (ptrdiff_t)row * DESCRIPTOR_BYTES;
        int32_t along = 0;
        _Pragma("GCC unroll 1") for (int d = 0; d < DESCRIPTOR_BYTES; d++) along += descriptor[d] * direction[d];
        keys[i] = along * ((int64_t)1 << 32) + row;
    }
    const int half = count / 2;
    split(keys, count, half);
    search_node(search, keys, half, direction + DESCRIPTOR_BYTES);
    search_node(search, keys + half, count - half, direction + DESCRIPTOR_BYTES);
}

void KERNEL(nearest_in_tree)(const int8_t *descriptors, const int32_t *owners, int count,
                             const int16_t *directions, int32_t *nearest, int32_t *distances,
                             int64_t *order) {
    for (int i = 0; i < count; i++) order[i] = i;
    search_node((Search){descriptors, owners, nearest, distances}, order, count, directions);
}
