"""Arithmetic on the bits and halves of 32-bit words, for which NVIDIA's cards have instructions that Triton lacks.

Each function also has a plain form, for the interpreter and for other cards.
"""

import triton
import triton.language as tl
from triton.language.target_info import cuda_capability_geq

BOTH = tl.constexpr(0x00010001)  # A number times this fills both halves.
LOW_BYTES = tl.constexpr(0x00FF00FF)  # The lower byte of each half.
COMPILED = tl.constexpr(not triton.knobs.runtime.interpret)


@triton.jit
def bit_count(bits: tl.tensor) -> tl.tensor:
    """Of int32 words."""
    if COMPILED and cuda_capability_geq(8):
        count = tl.inline_asm_elementwise("popc.b32 $0, $1;", "=r,r", [bits], tl.int32, True, 1)
    else:
        count = bits - (bits >> 1 & 0x55555555)
        count = (count & 0x33333333) + (count >> 2 & 0x33333333)
        count = ((count + (count >> 4)) & 0x0F0F0F0F) * 0x01010101 >> 24
    return count


@triton.jit
def distance(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    """|first - second|, of int32."""
    if COMPILED and cuda_capability_geq(8):
        apart = tl.inline_asm_elementwise("sad.s32 $0, $1, $2, 0;", "=r,r,r", [first, second], tl.int32, True, 1)
    else:
        apart = tl.abs(first - second)
    return apart


@triton.jit
def lesser(first: tl.tensor, second: tl.tensor) -> tl.tensor:
    """The minimum in each half of int32 words. Halves are below 0x7C00, where float16 has the order of its bits."""
    if COMPILED and cuda_capability_geq(9):
        least = tl.inline_asm_elementwise("min.u16x2 $0, $1, $2;", "=r,r,r", [first, second], tl.int32, True, 1)
    elif COMPILED and cuda_capability_geq(8):
        least = tl.inline_asm_elementwise("min.f16x2 $0, $1, $2;", "=r,r,r", [first, second], tl.int32, True, 1)
    else:
        least = tl.minimum(first & 0xFFFF, second & 0xFFFF) | tl.minimum(first >> 16, second >> 16) << 16
    return least


@triton.jit
def window(bits: tl.tensor, shift: tl.tensor) -> tl.tensor:
    """The int32 that starts at bit `shift` of a uint64. It is 0 unless `shift` is 0 to 63."""
    if COMPILED and cuda_capability_geq(8):
        moved = tl.inline_asm_elementwise("shr.u64 $0, $1, $2;", "=l,l,r", [bits, shift], tl.uint64, True, 1)
    else:
        moved = tl.where(shift >> 6 == 0, bits >> (shift & 63).to(tl.uint64), 0)
    return moved.to(tl.int32)
