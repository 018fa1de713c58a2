// Rounds each float32 to float16 and widens it again, with the adapter's own instructions.
@group(0) @binding(0) var<storage, read_write> numbers: array<f32>;
struct Params { zero: u32 }
@group(1) @binding(0) var<uniform> params: Params;

@compute @workgroup_size(1)
fn main() {
    for (var i = 0u; i < arrayLength(&numbers); i++) {
        numbers[i] = unpack2x16float(pack2x16float(vec2(numbers[i], 0.0)) ^ params.zero).x;
    }
}
