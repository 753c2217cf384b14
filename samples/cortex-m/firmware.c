/* A toy thermostat for the Cortex-M7 of QEMU's mps2-an500, with a kernel just large enough for three tasks. */

#include <stdint.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define ITM_PORT0 (*(volatile uint8_t *)0xe0000000)
#define SYST_CSR REGISTER(0xe000e010)
#define SYST_RVR REGISTER(0xe000e014)
#define NVIC_ISER REGISTER(0xe000e100)
#define SCB_ICSR REGISTER(0xe000ed04)
#define SCB_SHPR3 REGISTER(0xe000ed20)
#define TIMER_CTRL REGISTER(0x40000000)
#define TIMER_RELOAD REGISTER(0x40000008)
#define TIMER_INTCLEAR REGISTER(0x4000000c)

enum { TIMER_IRQ = 8, PENDSVSET = 1 << 28, TASKS = 3, STACK_WORDS = 256, REPORTS = 4 };

/* The kernel. The first task that is not asleep runs. */

static uint32_t stacks[TASKS][STACK_WORDS], *saved[TASKS];
static volatile uint32_t ticks, wake_at[TASKS];
static unsigned current;

void os_yield(void)
{
    SCB_ICSR = PENDSVSET;
    __asm__ volatile("dsb\n isb");
}

void os_sleep(uint32_t duration)
{
    wake_at[current] = ticks + duration;
    os_yield();
}

uint32_t *os_switch(uint32_t *stack_pointer)
{
    saved[current] = stack_pointer;
    for (current = 0; wake_at[current] > ticks; current++) {
    }
    return saved[current];
}

/* Lays a stack out as if an exception had stopped the task at its first instruction. */
void os_create(unsigned task, void (*entry)(void))
{
    saved[task] = &stacks[task][STACK_WORDS - 16];
    saved[task][14] = (uint32_t)entry & ~1u;
    saved[task][15] = 1 << 24;
}

uint32_t *os_first(void)
{
    SYST_RVR = 6250 - 1;
    SYST_CSR = 7;
    return saved[0];
}

__attribute__((naked)) void SVC_Handler(void)
{
    __asm__("bl os_first\n ldmia r0!, {r4-r11}\n msr psp, r0\n mvn lr, #2\n bx lr");
}

__attribute__((naked)) void PendSV_Handler(void)
{
    __asm__("mrs r0, psp\n stmdb r0!, {r4-r11}\n push {r3, lr}\n bl os_switch\n pop {r3, lr}\n"
            "ldmia r0!, {r4-r11}\n msr psp, r0\n isb\n bx lr");
}

void spin(unsigned count)
{
    while (count--) {
        __asm__ volatile("nop");
    }
}

void feed_watchdog(void)
{
    spin(60);
}

void SysTick_Handler(void)
{
    ticks++;
    feed_watchdog();
    SCB_ICSR = PENDSVSET;
}

/* The application */

static volatile uint32_t readings[8], conversions;
volatile uint32_t temperature;

void recalibrate(void)
{
    spin(300);
}

/* Its 20th run is far slower than the rest. */
void Timer_Handler(void)
{
    TIMER_INTCLEAR = 1;
    readings[conversions % 8] = 200 + conversions;
    if (++conversions == 20) {
        recalibrate();
    }
}

uint32_t filter(void)
{
    uint32_t sum = 0;
    for (unsigned round = 0; round < 16 * 8; round++) {
        sum += readings[round % 8];
    }
    return sum / (16 * 8);
}

void publish(uint32_t value)
{
    temperature = value;
}

void sensor_task(void)
{
    for (;;) {
        os_sleep(2);
        publish(filter());
    }
}

void put_char(char character)
{
    ITM_PORT0 = character;
    spin(60);
}

void put_text(const char *text)
{
    while (*text) {
        put_char(*text++);
    }
}

void report(uint32_t tenths)
{
    put_text("temperature ");
    put_char('0' + tenths / 100);
    put_char('0' + tenths / 10 % 10);
    put_char('.');
    put_char('0' + tenths % 10);
    put_char('\n');
}

/* Asks the emulator to exit, by semihosting. */
__attribute__((naked)) void power_off(void)
{
    __asm__("movs r0, #0x18\n movw r1, #0x26\n movt r1, #2\n bkpt 0xab");
}

void logger_task(void)
{
    for (unsigned count = 0; count < REPORTS; count++) {
        os_sleep(5);
        report(temperature);
    }
    os_sleep(1);
    power_off();
}

void idle_task(void)
{
    for (;;) {
        spin(100);
    }
}

void Reset_Handler(void)
{
    put_text("boot\n");
    os_create(0, sensor_task);
    os_create(1, logger_task);
    os_create(2, idle_task);
    /* The timer preempts SysTick, and that PendSV. */
    SCB_SHPR3 = 0x80ff0000;
    TIMER_RELOAD = 2900;
    TIMER_CTRL = 9;
    NVIC_ISER = 1 << TIMER_IRQ;
    __asm__ volatile("svc 0");
}

void Fault_Handler(void)
{
    for (;;) {
    }
}

__attribute__((section(".vectors"))) void (*const vectors[])(void) = {
    (void (*)(void))0x20010000,
    Reset_Handler,
    Fault_Handler,
    Fault_Handler,
    [11] = SVC_Handler,
    [14] = PendSV_Handler,
    [15] = SysTick_Handler,
    [16 + TIMER_IRQ] = Timer_Handler,
};
