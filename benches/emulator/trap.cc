// On an instruction that this processor lacks, Bochs takes the thread over until the next call or return.

#include <immintrin.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include "emulator.h"

#include "cpu/avx/amx.h"
#include "cpu/cpuid.h"
#include "cpu/decoder/ia_opcodes.h"

int fetchDecode64(const Bit8u *code, bxInstruction_c *instruction, unsigned length);

namespace {

constexpr int REGISTERS[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                               REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
constexpr unsigned LONGEST_INSTRUCTION = 15, CACHED_INSTRUCTIONS = 1 << 16;
// In the XSAVE area of a signal's frame.
constexpr size_t PRESENT_STATES_AT = 512, YMM_HALVES_AT = 576;
constexpr Bit64u XMM_STATE = 2, YMM_STATE = 4;
// Without x87 and MMX, whose registers stay with the real processor.
constexpr Bit32u MODE = BX_FETCH_MODE_IS64_MASK | BX_FETCH_MODE_SSE_OK | BX_FETCH_MODE_AVX_OK |
                        BX_FETCH_MODE_OPMASK_OK | BX_FETCH_MODE_EVEX_OK | BX_FETCH_MODE_AMX_OK;

struct Decoded {
  bxInstruction_c instruction;
  Bit8u bytes[LONGEST_INSTRUCTION], length;
  bool is_native;
};

struct Thread {
  BX_CPU_C cpu;
  AMX tiles;
  Decoded cache[CACHED_INSTRUCTIONS];
  char signal_stack[1 << 16];
};

[[gnu::tls_model("initial-exec")]] thread_local Thread *thread;
pthread_key_t thread_key;

[[noreturn]] void give_up(const char *why, bx_address at) {
  fprintf(stderr, "emulator: %s, at", why);
  for (unsigned index = 0; index < LONGEST_INSTRUCTION; index++) fprintf(stderr, " %02x", ((Bit8u *)at)[index]);
  fputc('\n', stderr);
  abort();
}

// Bochs's constructor wants a whole simulated machine, so the few fields in use are set on zeroed memory.
Thread *new_thread() {
  auto *it = (Thread *)mmap(nullptr, sizeof(Thread), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (it == MAP_FAILED) abort();
  it->cpu.cpu_mode = BX_MODE_LONG_64;
  it->cpu.linaddr_width = 48;
  it->cpu.amx = &it->tiles;
  it->cpu.sregs[BX_SEG_REG_FS].cache.u.segment.base = (bx_address)__builtin_thread_pointer();
  pthread_setspecific(thread_key, it);
  return it;
}

void end_thread(void *it) {
  stack_t none{.ss_flags = SS_DISABLE};
  sigaltstack(&none, nullptr);
  munmap(it, sizeof(Thread));
  thread = nullptr;
}

// Control flow between functions, and whatever must be atomic or needs the kernel, is left to the real processor.
bool is_native(const bxInstruction_c &it) {
  switch (it.getIaOpcode()) {
    case BX_IA_CALL_Jq: case BX_IA_CALL_Eq: case BX_IA_RET_Op64: case BX_IA_RET_Op64_Iw:
    case BX_IA_SYSCALL: case BX_IA_CPUID: case BX_IA_RDTSC: case BX_IA_PAUSE: case BX_IA_MFENCE:
    case BX_IA_XCHG_EbGb: case BX_IA_XCHG_EwGw: case BX_IA_XCHG_EdGd: case BX_IA_XCHG_EqGq:
      return true;
    default:
      return it.getLock() || it.execute1 == &BX_CPU_C::BxError || it.execute1 == &BX_CPU_C::BxNoFPU ||
             it.execute1 == &BX_CPU_C::BxNoMMX;
  }
}

Decoded &decode(bx_address at) {
  Decoded &it = thread->cache[at / 2 % CACHED_INSTRUCTIONS];
  // Generated code is freed and replaced, so an entry is known by its bytes.
  const auto *code = (const Bit8u *)at;
  unsigned same = 0;
  while (same < it.length && it.bytes[same] == code[same]) same++;
  if (it.length && same == it.length) return it;

  if (fetchDecode64(code, &it.instruction, LONGEST_INSTRUCTION) < 0) give_up("cannot decode", at);
  thread->cpu.assignHandler(&it.instruction, MODE);
  it.is_native = is_native(it.instruction);
  it.length = it.instruction.ilen();
  memcpy(it.bytes, code, it.length);
  return it;
}

void take_over(BX_CPU_C &cpu, const mcontext_t &host) {
  for (int index = 0; index < 16; index++) cpu.gen_reg[index].rrx = host.gregs[REGISTERS[index]];
  cpu.gen_reg[BX_64BIT_REG_RIP].rrx = host.gregs[REG_RIP];
  cpu.setEFlagsOSZAPC(cpu.eflags = host.gregs[REG_EFL]);
  cpu.mxcsr.mxcsr = host.fpregs->mxcsr;
  cpu.mxcsr_mask = 0xffff;
  const auto *area = (const char *)host.fpregs;
  const Bit64u present = *(const Bit64u *)(area + PRESENT_STATES_AT);
  for (int index = 0; index < 16; index++) {
    char ymm[32] = {};
    if (present & XMM_STATE) memcpy(ymm, &host.fpregs->_xmm[index], 16);
    if (present & YMM_STATE) memcpy(ymm + 16, area + YMM_HALVES_AT + 16 * index, 16);
    // A native AVX instruction that wrote the register would have cleared its upper half. One that wrote
    // the same value goes unnoticed, which matters only if no vzeroupper came before the last call or return.
    if (memcmp(ymm, &cpu.vmm[index], sizeof ymm)) cpu.vmm[index].clear();
    memcpy((void *)&cpu.vmm[index], ymm, sizeof ymm);
  }
}

void hand_back(BX_CPU_C &cpu, mcontext_t &host) {
  for (int index = 0; index < 16; index++) host.gregs[REGISTERS[index]] = cpu.gen_reg[index].rrx;
  host.gregs[REG_RIP] = cpu.gen_reg[BX_64BIT_REG_RIP].rrx;
  host.gregs[REG_EFL] = cpu.read_eflags();
  host.fpregs->mxcsr = cpu.mxcsr.mxcsr;
  auto *area = (char *)host.fpregs;
  *(Bit64u *)(area + PRESENT_STATES_AT) |= XMM_STATE | YMM_STATE;
  for (int index = 0; index < 16; index++) {
    memcpy(&host.fpregs->_xmm[index], &cpu.vmm[index].vmm128(0), 16);
    memcpy(area + YMM_HALVES_AT + 16 * index, &cpu.vmm[index].vmm128(1), 16);
  }
}

void on_illegal_instruction(int, siginfo_t *, void *context) {
  stack_t &stack = ((ucontext_t *)context)->uc_stack;
  mcontext_t &host = ((ucontext_t *)context)->uc_mcontext;
  if (answer_feature_query(host.gregs)) return;
  if (!thread) thread = new_thread();
  if (!stack.ss_size || stack.ss_flags & SS_DISABLE) {
    // The emulated code pushes onto the stack that this handler is on. The next trap comes on one of its own.
    stack = stack_t{.ss_sp = thread->signal_stack, .ss_size = sizeof thread->signal_stack};
    return;
  }
  BX_CPU_C &cpu = thread->cpu;
  take_over(cpu, host);
  // For dot_products.cc. Bochs itself computes with integers.
  _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  Bit64u &next = cpu.gen_reg[BX_64BIT_REG_RIP].rrx;
  if (decode(next).is_native) give_up("an illegal instruction", next);
  for (Decoded *it; !(it = &decode(next))->is_native;) {
    cpu.prev_rip = next;
    cpu.async_event = 0;
    next += it->length;
    (cpu.*it->instruction.execute1)(&it->instruction);
  }
  hand_back(cpu, host);
}

[[gnu::constructor]] void install() {
  pthread_key_create(&thread_key, end_thread);
  struct sigaction action = {};
  action.sa_sigaction = on_illegal_instruction;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGILL, &action, nullptr);
}

}  // namespace

void BX_CPU_C::exception(unsigned, Bit16u) { give_up("the instruction faults", prev_rip); }

bool bx_cpuid_t::support_avx10_512() const { return true; }
