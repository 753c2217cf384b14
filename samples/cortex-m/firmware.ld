/* The emulator starts with its RAM cleared, and no variable has another first value. */
ENTRY(Reset_Handler)
SECTIONS
{
    .text 0 : { KEEP(*(.vectors)) *(.text*) *(.rodata*) }
    .bss 0x20000000 : { *(.bss*) }
}
