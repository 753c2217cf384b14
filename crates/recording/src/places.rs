//! Where to look for the binaries of a recording.

use std::sync::Arc;
use std::time::Duration;

use unspool_base::Error;
use unspool_input::Input;
use unspool_input::perf::{self, PerfData};
use unspool_symbols::{BuildId, Host, Origin, Places};

use crate::Options;

/// The places that `options` name, then those that `input` brings, then this machine's usual ones.
pub(crate) fn places(input: Option<&Input>, options: &Options) -> Result<Places, Error> {
    let named = [&options.symfs, &options.buildid_dir, &options.vmlinux, &options.kallsyms, &options.kcore];
    for path in named.into_iter().flatten() {
        path.metadata().map_err(|error| Error::unreadable(path, error))?;
    }
    let mut places = Places::usual();
    places.symfs = options.symfs.clone();
    places.buildid_dir = options.buildid_dir.clone().or(places.buildid_dir);
    places.vmlinux = options.vmlinux.clone();
    places.kallsyms = options.kallsyms.clone();
    places.kcore = options.kcore.clone().map(|path| if path.is_dir() { path.join("kcore") } else { path });
    if let Some(input) = input
        && let Some(data) = input.perf_data()
    {
        let file = input.path().map(perf::data_file);
        places.symfs = places.symfs.or_else(|| perf::symfs_directory(file.as_ref()?));
        places.kcore_dir = file.and_then(|file| perf::kcore_directory(&file));
        places.has_switch_records = options.kcore.is_some() && data.has_switch_records();
        places.host = Some(Arc::new(Host::new("/", origin(input, data))));
        places.os_release = data.machine.kernel_release.clone();
    }
    Ok(places)
}

/// What tells whether this machine made the recording.
fn origin(input: &Input, data: &PerfData) -> Origin {
    let file = input.path().and_then(|path| perf::data_file(path).metadata().ok());
    let kernel = data.build_ids.iter().find(|entry| entry.is_kernel);
    let mut origin = Origin::default();
    origin.host_name = data.machine.host_name.clone();
    origin.kernel_release = data.machine.kernel_release.clone();
    origin.kernel_build_id = kernel.and_then(|entry| BuildId::new(&entry.id));
    origin.total_memory = data.machine.total_memory;
    origin.last_time = Duration::from_nanos(data.last_time());
    origin.written = file.filter(|metadata| metadata.is_file()).and_then(|metadata| metadata.modified().ok());
    origin
}
