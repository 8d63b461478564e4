# A boot sector that prints a counter on its serial port, 18 times a second.
# It obeys the power button, powers itself off on the Q key, and panics on P.
# After the D key it writes to half a megabyte of memory at every tick.
        .code16
        xor %ax, %ax
        mov %ax, %ss
        mov $0x7c00, %sp
        xor %edi, %edi
        xor %si, %si            # The segment up to which it writes.
        mov $0x602, %dx         # Enable the ACPI power button.
        mov $0x100, %ax
        out %ax, %dx

tick:   sti
        hlt                     # Until the BIOS timer fires.
        inc %edi
        mov $8, %cx
        mov $0x3f8, %dx
digit:  rol $4, %edi
        mov %di, %ax
        and $15, %al
        add $'0', %al
        cmp $'9', %al
        jbe print
        add $39, %al
print:  out %al, %dx
        loop digit
        mov $10, %al
        out %al, %dx

        mov $0x1000, %bx
page:   cmp %si, %bx
        jae button
        mov %bx, %es
        invlpg %es:0            # Or an emulated CPU may not note the write.
        mov %edi, %es:0
        add $0x100, %bx
        jmp page

button: mov $0x600, %dx
        in %dx, %ax
        test $0x100, %ax
        jnz off
        mov $1, %ah
        int $0x16
        jz tick
        xor %ah, %ah
        int $0x16
        cmp $'q', %al
        je off
        cmp $'d', %al
        jne panic
        mov $0x9000, %si
panic:  cmp $'p', %al
        jne tick
        mov $0x505, %dx         # The pvpanic device.
        mov $1, %al
        out %al, %dx
        jmp tick

off:    mov $0x604, %dx
        mov $0x2000, %ax
        out %ax, %dx
halt:   hlt
        jmp halt

        .org 510
        .word 0xaa55
