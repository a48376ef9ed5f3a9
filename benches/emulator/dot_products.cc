// The two bfloat16 dot products on this processor's own FMA, which gives Bochs's results many times as fast.

#include <cmath>

#include "emulator.h"

#include "cpu/avx/amx.h"

namespace {

constexpr unsigned LANES = 16;

float as_float(Bit32u bits) { return __builtin_bit_cast(float, bits); }
Bit32u as_bits(float value) { return __builtin_bit_cast(Bit32u, value); }
float even(Bit32u pair) { return as_float(pair << 16); }
float odd(Bit32u pair) { return as_float(pair & 0xffff0000); }

}  // namespace

void BX_CPU_C::VDPBF16PS_MASK_VpsHdqWdqR(bxInstruction_c *it) {
  const BxPackedAvxRegister &left = vmm[it->src1()], &right = vmm[it->src2()];
  BxPackedAvxRegister &target = vmm[it->dst()], sums;
  for (unsigned lane = 0; lane < LANES; lane++) {
    const Bit32u a = left.vmm32u(lane), b = right.vmm32u(lane);
    sums.vmm32u(lane) = as_bits(fmaf(even(a), even(b), fmaf(odd(a), odd(b), as_float(target.vmm32u(lane)))));
  }
  if (it->opmask()) {
    avx512_write_regd_masked(it, &sums, it->getVL(), opmask[it->opmask()].word.rx);
  } else {
    BX_WRITE_AVX_REGZ(it->dst(), sums, it->getVL());
  }
}

void BX_CPU_C::TDPBF16PS_TnnnTrmTreg(bxInstruction_c *it) {
  check_tiles(it, it->dst(), it->src1(), it->src2());
  AMX::TILE &target = amx->tile[it->dst()], &left = amx->tile[it->src1()], &right = amx->tile[it->src2()];
  const unsigned rows = amx->tile_num_rows(it->dst()), depth = amx->tile_num_rows(it->src2());
  for (unsigned row = 0; row < rows; row++) {
    float evens[LANES] = {}, odds[LANES] = {};
    for (unsigned step = 0; step < depth; step++) {
      const Bit32u a = left.row[row].vmm32u(step);
      for (unsigned lane = 0; lane < LANES; lane++) {
        evens[lane] = fmaf(even(a), even(right.row[step].vmm32u(lane)), evens[lane]);
        odds[lane] = fmaf(odd(a), odd(right.row[step].vmm32u(lane)), odds[lane]);
      }
    }
    for (unsigned lane = 0; lane < LANES; lane++) {
      Bit32u &sum = target.row[row].vmm32u(lane);
      sum = as_bits(as_float(sum) + (evens[lane] + odds[lane]));
    }
    target.zero_upper_row_data32(row, amx->tile_dword_elements_per_row(it->dst()));
  }
  target.clear_upper_rows(rows);
  amx->set_tile_used(it->dst());
  amx->restart();
}
