/* The least that a Cortex-M4 needs before newlib's start-up code: a stack, and its FPU switched on. */
#include <stdint.h>

#define TOP_OF_RAM 0x20400000u
#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88u)

extern void _start(void);

static void reset(void) {
    COPROCESSOR_ACCESS |= 0xFu << 20;
    __asm__ volatile("dsb\n isb");
    _start();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t stack;
    void (*reset)(void);
} vectors = {TOP_OF_RAM, reset};
