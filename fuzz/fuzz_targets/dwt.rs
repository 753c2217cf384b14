//! What a DWT reports, with the names from its firmware. An input is settings, an ELF file and ITM trace.

#![no_main]

use std::convert::Infallible;
use std::hint::black_box;
use std::num::NonZeroU64;

use unspool::analysis::{Profile, StackOptions};
use unspool::coresight::{Config, Protocol, Register};
use unspool::flow::Dwt;
use unspool::symbols::Binary;
use unspool::{DwtNames, Item, Options, Recording, Stream};
use unspool_fuzz::{Settings, split, stacks};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [settings, elf, trace, after_loss] = split(input);
    let mut settings = Settings(settings);
    let mut config = Config::new(Protocol::Itm);
    config.set(Register::ITMTCR, settings.word()).set(Register::DWT_COMP0, settings.word());
    let mut stream = Stream::new("itm", config);
    stream.push(trace.to_vec());
    if !after_loss.is_empty() {
        stream.lose_trace();
        stream.push(after_loss.to_vec());
    }
    stream.settle_time(NonZeroU64::new(settings.word().into()));

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, elf).unwrap();
    let mut builder = Recording::builder(&Options::default()).stream(stream);
    if let Ok(binary) = Binary::open_elf(file.path()) {
        builder = builder.code(binary, 0);
    }
    let Ok(mut recording) = builder.build() else { return };

    let (mut names, mut samples) = (DwtNames::new(&recording), 0);
    let Ok(_) = recording.for_each_event(|entry| {
        if let Item::Event(event) = entry.item {
            event.kind.for_each_field(|_, value| _ = black_box(value));
            names.for_each_field(&recording.streams()[0], &event, |_, value| {
                assert!(!value.to_string().contains(char::is_control));
            });
            samples += u64::from(matches!(event.kind.dwt(), Some(Dwt::PcSample(_) | Dwt::SleepSample)));
        }
        Ok::<_, Infallible>(())
    });
    let mut profile = Profile::new(StackOptions::default());
    profile.add(&recording);
    assert_eq!(profile.functions().iter().map(|cost| cost.samples).sum::<u64>(), samples);
    stacks::check(&mut recording);
});
