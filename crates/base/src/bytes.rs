//! Shared, read-only bytes: a mapped file or a buffer.

use std::fs::{self, File};
use std::io;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

/// Bytes that are cheap to clone and to share between threads.
#[derive(Clone)]
pub struct Bytes(Arc<Storage>);

enum Storage {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

/// Opens a regular file. Anything else is refused before it is opened, since a FIFO would block.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file"));
    }
    File::open(path)
}

impl Bytes {
    /// Maps a regular file.
    pub fn map_path(path: &Path) -> io::Result<Bytes> {
        Bytes::map(&open_regular(path)?)
    }

    /// Has `write` fill a temporary file, and maps that, so that bytes of any size cost no heap.
    pub fn spool<T>(write: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<(Bytes, T)> {
        let mut file = tempfile::tempfile().map_err(no_room)?;
        let result = write(&mut file).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => no_room(error),
            _ => error,
        })?;
        Ok((Bytes::map(&file)?, result))
    }

    /// Says that a range will not be read again soon. Those of a mapped file then stop counting as the process's
    /// memory, and the thread that is done with them bears the cost of unmapping them. Their content stays the same.
    #[allow(unsafe_code)]
    pub fn release(&self, range: Range<usize>) {
        #[cfg(unix)]
        if let (Storage::Mapped(mapped), Some(bytes @ [_, ..])) = (&*self.0, self.get(range.clone())) {
            // SAFETY: the range lies within the mapping, which is shared and read-only, so the next read of one of its
            // pages finds the file's bytes again.
            _ = unsafe {
                mapped.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, range.start, bytes.len())
            };
        }
    }

    #[allow(unsafe_code)]
    fn map(file: &File) -> io::Result<Bytes> {
        // SAFETY: the mapping is read-only, and all that reads it checks its bounds and trusts no byte.
        // As with any mapped file, another process must not truncate or rewrite it meanwhile.
        let mapped = unsafe { Mmap::map(file) }?;
        Ok(Bytes(Arc::new(Storage::Mapped(mapped))))
    }
}

fn no_room(error: io::Error) -> io::Error {
    let message = format!("cannot write a temporary file: {error}; set TMPDIR to a place with room");
    io::Error::new(error.kind(), message)
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Bytes {
        Bytes(Arc::new(Storage::Owned(bytes)))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Storage::Mapped(mapped) => mapped,
            Storage::Owned(owned) => owned,
        }
    }
}

impl std::fmt::Debug for Bytes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Bytes({})", self.len())
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_mapped_file_equals_the_same_file_read(
            content in prop::collection::vec(any::<u8>(), 0..9000),
            released in (0..9000usize, 0..9000usize),
        ) {
            let mut file = tempfile::NamedTempFile::new()?;
            file.write_all(&content)?;
            let (mapped, read) = (Bytes::map_path(file.path())?, Bytes::from(fs::read(file.path())?));
            prop_assert_eq!(&*mapped, &*read);
            mapped.release(released.0..released.1);
            prop_assert_eq!(&*mapped, &*read);
        }
    }

    #[test]
    fn only_a_lack_of_room_is_blamed_on_the_temporary_directory() {
        let message =
            |kind: io::ErrorKind| Bytes::spool::<()>(|_| Err(kind.into())).err().unwrap().to_string();
        assert!(message(io::ErrorKind::StorageFull).contains("set TMPDIR"));
        assert!(!message(io::ErrorKind::BrokenPipe).contains("TMPDIR"));
    }

    #[test]
    fn a_directory_is_refused() {
        let error = Bytes::map_path(&std::env::temp_dir()).err().unwrap();
        assert_eq!(error.to_string(), "not a regular file");
    }
}
