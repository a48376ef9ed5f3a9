// Instructions that Bochs 3.0 gets wrong.

#include "emulator.h"

#include "cpu/softfloat3e/include/softfloat.h"
#include "cpu/avx/bf16.h"

// Bochs reads the upper half of the result from beyond the end of the first source.
void BX_CPU_C::VCVTNE2PS2BF16_MASK_VphHpsWpsR(bxInstruction_c *it) {
  const unsigned half = DWORD_ELEMENTS(it->getVL());
  BxPackedAvxRegister result;
  for (unsigned lane = 0; lane < half; lane++) {
    result.vmm16u(lane) = convert_ne_fp32_to_bfloat16(vmm[it->src2()].vmm32u(lane));
    result.vmm16u(half + lane) = convert_ne_fp32_to_bfloat16(vmm[it->src1()].vmm32u(lane));
  }
  avx512_write_regw_masked(it, &result, it->getVL(), it->opmask() ? opmask[it->opmask()].dword.erx : ~0u);
}

// Bochs clears the lanes that a merging mask should keep.
void BX_CPU_C::VCVTNEPS2BF16_MASK_VphWpsR(bxInstruction_c *it) {
  const Bit32u mask = it->opmask() ? opmask[it->opmask()].dword.erx : ~0u;
  BxPackedAvxRegister result;
  result.clear();
  for (unsigned lane = 0; lane < DWORD_ELEMENTS(it->getVL()); lane++) {
    const Bit16u kept = it->isZeroMasking() ? 0 : vmm[it->dst()].vmm16u(lane);
    result.vmm16u(lane) = mask >> lane & 1 ? convert_ne_fp32_to_bfloat16(vmm[it->src()].vmm32u(lane)) : kept;
  }
  vmm[it->dst()] = result;
}
