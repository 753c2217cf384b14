//! The meaning of a DWT's packets.

use unspool_flow::Dwt;

fn text(source: u8, value: u32, size: u8) -> Option<String> {
    let mut fields = Vec::new();
    Dwt::new(source, value, size)?.for_each_field(|_, value| fields.push(value.to_string()));
    Some(fields.join(" "))
}

#[test]
fn each_packet_has_its_name() {
    for (source, value, size, wanted) in [
        (0, 0x21, 1, "counter-wrap cpi,cyc"),
        (1, 0x100f, 2, "exception-entry 15 SysTick"),
        (1, 0x2110, 2, "exception-exit 272 IRQ256"),
        (1, 0x3000, 2, "exception-return 0 Thread"),
        (2, 0x800_0100, 4, "pc-sample"),
        (2, 0, 1, "sleep-sample"),
        (10, 0x800_0100, 4, "watchpoint-pc 1"),
        (12, 1, 1, "watchpoint-match 2"),
        (15, 0x1234, 2, "watchpoint-address 3"),
        (16, 7, 1, "watchpoint-read 0"),
        (21, 7, 4, "watchpoint-write 2"),
    ] {
        assert_eq!(text(source, value, size).as_deref(), Some(wanted));
    }
}

#[test]
fn reserved_packets_have_none() {
    for (source, value, size) in
        [(0, 1, 4), (1, 0x000f, 2), (1, 0x100f, 4), (2, 0xff, 1), (2, 0, 2), (7, 0, 4), (24, 0, 4)]
    {
        assert_eq!(text(source, value, size), None);
    }
}
