// Finds whether `fma` rounds once. With x = 1 + e, x * x - (1 + 2 * e) is e * e if it does,
// and 0 if the product is rounded first. REAL is replaced by f32 or f64.
@group(0) @binding(0) var<storage, read_write> numbers: array<REAL>;

@compute @workgroup_size(1)
fn main() {
    numbers[0] = fma(numbers[0], numbers[1], numbers[2]);
}
