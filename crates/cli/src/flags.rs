//! The command's names for the library's options.

/// How the library's messages name an option, and the flag that sets it.
const FLAGS: &[(&str, &str)] = &[
    ("`CodeFile::Elf`", "--elf"),
    ("`CodeFile::Hex`", "--hex"),
    ("`CodeFile::Raw`", "--raw"),
    ("`Options::buildid_dir`", "--buildid-dir"),
    ("`Options::clock`", "--clock"),
    ("`Options::core`", "--core"),
    ("`Options::cpu_model`", "--cpu-model"),
    ("`Options::framing`", "--framing"),
    ("`Options::head`", "--head"),
    ("`Options::id_protocols`", "--id-protocol"),
    ("`Options::kallsyms`", "--kallsyms"),
    ("`Options::kcore`", "--kcore"),
    ("`Options::protocol`", "--protocol"),
    ("`Options::registers`", "--reg"),
    ("`Options::symfs`", "--symfs"),
    ("`Options::traced_ranges`", "--traced-range"),
    ("`Options::vmlinux`", "--vmlinux"),
    ("`Selection::buffers`", "--buffer"),
    ("`Selection::cpus`", "--cpu"),
    ("`Selection::pids`", "--pid"),
    ("`Selection::tids`", "--tid"),
    ("`Selection::trace_ids`", "--trace-id"),
];

/// A message of the library, with a flag for each option that it names.
pub fn with_flags(message: &str) -> String {
    FLAGS.iter().fold(message.to_owned(), |message, (option, flag)| message.replace(option, flag))
}
