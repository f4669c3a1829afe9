/* The first step of HOG: each pixel's gradient, as a magnitude and the nearest of 18 directions. */
#define WIDEST_VECTORS
#include "bytes.h"
#include "hog.h"

/* Halfway between directions 20° apart, with unit vectors rounded to four decimals as in
 * voc-release5: the tangents of the two shallow borders, and the cotangents of the steep ones. */
static const float BORDERS[4] = {603.f / 3420, 1737.f / 3008, 2232.f / 2660, 1188.f / 3264};
/* The same in 16 bits, chosen so that floor(a * border) is exact for every a up to 255. */
static const uint16_t FIXED_BORDERS[4] = {11555, 37843, 54991, 23853};

/* From the number of borders passed in the first quadrant to a bin, for vectors of any integer.
 * An exactly vertical gradient ties, and goes to the lower bin. */
#define UNFOLD(passed, leftwards, upwards) ({                    \
    __auto_type half = (((passed) ^ (leftwards)) + ((leftwards) & 10)); \
    __auto_type bin = ((half ^ (upwards)) + ((upwards) & 19));   \
    bin & (bin < 18);                                            \
})

/* `slot` gets each pixel's offset, in floats, within its quad. In one loop the chain from a load to
 * a root would be too long for the CPU to overlap, so dx and dy wait in the outputs' place. */
INLINE void gradients_of_bytes(const uint8_t *row, ptrdiff_t pitch, ptrdiff_t plane, int channels,
                               int count, float *magnitude, uint16_t *slot) {
    for (int x = 0; x < count; x += SHORTS) {
        const uint8_t *p = row + x;
        vshort dx = widen(p + 1) - widen(p - 1), dy = widen(p + pitch) - widen(p - pitch);
        Squares best = squares(dx, dy);
        UNROLL for (int channel = 1; channel < channels; channel++) {
            p += plane;
            vshort cx = widen(p + 1) - widen(p - 1), cy = widen(p + pitch) - widen(p - pitch);
            Squares other = squares(cx, cy);
            vshort stronger = exceeds(other, best);
            best = (Squares){larger(best.low, other.low), larger(best.high, other.high)};
            dx = pick_shorts(stronger, cx, dx);
            dy = pick_shorts(stronger, cy, dy);
        }
        store_shorts(slot + x, (vushort)dx);
        store(magnitude + x, (vfloat)dy);
    }
    for (int x = 0; x < count; x += SHORTS) {
        const vshort dx = (vshort)load_shorts(slot + x), dy = (vshort)load(magnitude + x);
        const Squares length = squares(dx, dy);
        store_halves(magnitude + x, vsqrt(to_float(length.low)), vsqrt(to_float(length.high)));

        vshort ax = absolute(dx), ay = absolute(dy), passed = (vshort){0} + 2;
        UNROLL for (int i = 0; i < 2; i++) {
            passed -= ay > (vshort)high_product((vushort)ax, (vushort){0} + FIXED_BORDERS[i]);
            passed += ax > (vshort)high_product((vushort)ay, (vushort){0} + FIXED_BORDERS[i + 2]);
        }
        vshort upwards = dy >> 15, leftwards = (dx + upwards) >> 15;
        store_shorts(slot + x, (vushort)UNFOLD(passed, leftwards, upwards) << 2);
    }
}

static void gradients_of_floats(const float *row, ptrdiff_t pitch, ptrdiff_t plane, int channels,
                                int count, float *magnitude, uint16_t *slot) {
    for (int x = 0; x < count; x += LANES) {
        vfloat dx = {0}, dy = {0}, best = splat(-1);
        for (const float *p = row + x; p < row + channels * plane; p += plane) {
            vfloat cx = load(p + 1) - load(p - 1), cy = load(p + pitch) - load(p - pitch);
            vfloat other = cx * cx + cy * cy;
            vint stronger = other > best;
            best = vmax(best, other);
            dx = (vfloat)pick(stronger, (vint)cx, (vint)dx);
            dy = (vfloat)pick(stronger, (vint)cy, (vint)dy);
        }
        store(magnitude + x, vsqrt(best));
        vfloat ax = vmax(dx, -dx), ay = vmax(dy, -dy);
        vint passed = -(ay > ax * BORDERS[0]) - (ay > ax * BORDERS[1])
                      - (ax < ay * BORDERS[2]) - (ax < ay * BORDERS[3]);
        vint upwards = dy < 0, leftwards = (dx < 0) | ((dx == 0) & upwards);
        vint bins = UNFOLD(passed, leftwards, upwards);
        for (int lane = 0; lane < LANES; lane++) slot[x + lane] = bins[lane] << 2;
    }
}

/* Where rounding up makes the grid larger than the image, the last interior pixel repeats. */
void KERNEL(gradients)(const Planes *in, int y, int visible, float *magnitude, uint16_t *slot) {
    const ptrdiff_t plane = in->height * in->pitch;
    const ptrdiff_t first = (y < in->height - 2 ? y : in->height - 2) * in->pitch + 1;
    const int last = (visible < in->width ? visible : in->width) - 2;
    const uint8_t *bytes = in->pixels;
    if (in->is_float)
        gradients_of_floats((const float *)in->pixels + first, in->pitch, plane, in->channels, last,
                            magnitude + 1, slot + 1);
    else if (in->channels == 3)
        gradients_of_bytes(bytes + first, in->pitch, plane, 3, last, magnitude + 1, slot + 1);
    else
        gradients_of_bytes(bytes + first, in->pitch, plane, 1, last, magnitude + 1, slot + 1);
    for (int x = last + 1; x < visible - 1; x++) magnitude[x] = magnitude[last], slot[x] = slot[last];
    memset(magnitude + visible - 1, 0, SHORTS * sizeof(float));
}
