// 64-bit integers as vec2<u32>(low, high), for devices without shader-int64.

fn pair_add(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    let low = a.x + b.x;
    return vec2(low, a.y + b.y + u32(low < a.x));
}

fn pair_subtract(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));
}

// The high half of a product, from 16-bit pieces.
fn multiply_high(a: u32, b: u32) -> u32 {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}

fn pair_multiply(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return vec2(a.x * b.x, multiply_high(a.x, b.x) + a.x * b.y + a.y * b.x);
}

// Counts are below 64. The bits that cross halves move in two steps, since a shift by 32 wraps.
fn pair_left(a: vec2<u32>, count: u32) -> vec2<u32> {
    let n = count & 31u;
    let low = a.x << n;
    return select(vec2(low, (a.y << n) | ((a.x >> 1u) >> (n ^ 31u))), vec2(0u, low), count > 31u);
}

fn pair_right(a: vec2<u32>, count: u32) -> vec2<u32> {
    let n = count & 31u;
    let high = a.y >> n;
    return select(vec2((a.x >> n) | ((a.y << 1u) << (n ^ 31u)), high), vec2(high, 0u), count > 31u);
}

fn pair_sign_fill(a: vec2<u32>) -> vec2<u32> {
    return vec2(0u - (a.y >> 31u));
}

fn pair_right_signed(a: vec2<u32>, count: u32) -> vec2<u32> {
    let fill = pair_sign_fill(a);
    return pair_right(a ^ fill, count) ^ fill;
}

fn pair_less(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select(a.y < b.y, a.x < b.x, a.y == b.y);
}

fn pair_less_signed(a: vec2<u32>, b: vec2<u32>) -> bool {
    return select(bitcast<i32>(a.y) < bitcast<i32>(b.y), a.x < b.x, a.y == b.y);
}

// Negate `a` if `sign` is negative.
fn pair_times_sign(a: vec2<u32>, sign: vec2<u32>) -> vec2<u32> {
    let fill = pair_sign_fill(sign);
    return pair_subtract(a ^ fill, fill);
}

// Correctly rounded: the top 32 bits, with a sticky last bit, round as the whole would.
fn pair_to_f32(a: vec2<u32>) -> f32 {
    let zeros = countLeadingZeros(a.y);
    let moved = pair_left(a, zeros);
    return f32(moved.y | u32(moved.x != 0u)) * bitcast<f32>((159u - zeros) << 23u);
}

fn pair_to_f32_signed(a: vec2<u32>) -> f32 {
    let size = pair_to_f32(pair_times_sign(a, a));
    return bitcast<f32>(bitcast<u32>(size) | (a.y & 0x80000000u));
}

// Truncates. The magnitude must be below 2^64.
fn pair_from_f32(x: f32) -> vec2<u32> {
    let bits = bitcast<u32>(x);
    let exponent = (bits >> 23u) & 0xffu;
    let top = vec2(0u, (bits << 8u) | 0x80000000u);
    let size = select(pair_right(top, (190u - exponent) & 63u), vec2(0u), exponent < 127u);
    return pair_times_sign(size, vec2(bits));
}

// Each round takes off a float estimate of the quotient that is surely too small, and gains at
// least 18 bits. Bit-by-bit division would use up Mesa's limit on loop passes.
fn pair_divide(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    if ((a.y | b.y) == 0u) {
        return vec2(a.x / b.x, 0u);
    }
    let inverse = 0.999998 / pair_to_f32(b);
    var quotient = vec2(0u);
    var rest = a;
    for (var round = 0; round < 4; round++) {
        let step = pair_from_f32(pair_to_f32(rest) * inverse);
        quotient = pair_add(quotient, step);
        rest = pair_subtract(rest, pair_multiply(step, b));
    }
    return pair_add(quotient, vec2(u32(!pair_less(rest, b)), 0u));
}

fn pair_divide_signed(a: vec2<u32>, b: vec2<u32>) -> vec2<u32> {
    return pair_times_sign(pair_divide(pair_times_sign(a, a), pair_times_sign(b, b)), a ^ b);
}
