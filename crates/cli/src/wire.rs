//! Inputs whose bytes come over time: standard input, a FIFO, a serial device and a TCP server.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use signal_hook::consts::SIGINT;
use unspool::input::perf::PerfData;
use unspool::printable_path;

use crate::report;
use crate::session::Usage;

/// How long [`Wire::next`] waits.
const TICK: Duration = Duration::from_millis(50);
const PIECE_BYTES: usize = 64 << 10;
/// So many pieces wait while the output is slow. Beyond that the sender must wait, or loses trace.
const MOST_PIECES: usize = 64;
const PERF_MAGIC_BYTES: usize = 8;

pub(crate) struct Wire {
    pieces: Receiver<io::Result<Vec<u8>>>,
    /// What has been received and not yet given out.
    held: VecDeque<u8>,
    interrupted: Arc<AtomicBool>,
    has_ended: bool,
}

impl Wire {
    /// `None` for a file or a directory, and for standard input that is a file.
    pub(crate) fn open(path: &Path, baud: Option<u32>) -> Result<Option<Wire>> {
        let name = printable_path(path);
        if let Some(server) = path.to_str().and_then(|path| path.strip_prefix("tcp://")) {
            let stream =
                TcpStream::connect(server.trim_end_matches('/')).map_err(|error| match error.kind() {
                    io::ErrorKind::InvalidInput => {
                        Usage(format!("{name}: {error}; write tcp://HOST:PORT")).into()
                    }
                    _ => anyhow::anyhow!(
                        "cannot connect to {name}: {error}; start the probe's trace server first"
                    ),
                })?;
            refuse_baud(baud)?;
            return Wire::of(stream).until_interrupted().map(Some);
        }
        if path == Path::new("-") {
            if io::stdin().is_terminal() {
                bail!(Usage("standard input is a terminal; pipe a trace in, or name a file".into()));
            }
            refuse_baud(baud)?;
            let is_file = same_file::Handle::stdin()
                .and_then(|stdin| stdin.as_file().metadata())
                .is_ok_and(|it| it.is_file());
            return Ok((!is_file).then(|| Wire::of(io::stdin())));
        }
        #[cfg(unix)]
        if let Ok(kind) = path.metadata().map(|metadata| metadata.file_type()) {
            use std::os::unix::fs::FileTypeExt;
            if kind.is_fifo() {
                refuse_baud(baud)?;
                return Ok(Some(Wire::of(
                    File::open(path).map_err(|error| unspool::Error::unreadable(path, error))?,
                )));
            }
            let cannot =
                || format!("cannot set up {name}; check that you may read it, as the group dialout may");
            if kind.is_char_device()
                && let Some(port) = open_serial(path, baud).with_context(cannot)?
            {
                return Wire::of(port).until_interrupted().map(Some);
            }
        }
        refuse_baud(baud.filter(|_| path.exists()))?;
        Ok(None)
    }

    fn of(mut reader: impl Read + Send + 'static) -> Wire {
        let (sender, pieces) = mpsc::sync_channel(MOST_PIECES);
        // It may block in a read for ever, so it is not joined.
        std::thread::spawn(move || {
            let mut buffer = vec![0; PIECE_BYTES];
            loop {
                let piece = match reader.read(&mut buffer) {
                    Ok(0) => break,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|len| buffer[..len].to_vec()),
                };
                let has_failed = piece.is_err();
                if sender.send(piece).is_err() || has_failed {
                    break;
                }
            }
        });
        Wire { pieces, held: VecDeque::new(), interrupted: Arc::default(), has_ended: false }
    }

    /// Makes Ctrl-C end the input. A second one ends the command.
    pub(crate) fn until_interrupted(self) -> Result<Wire> {
        if Arc::strong_count(&self.interrupted) == 1 {
            signal_hook::flag::register_conditional_default(SIGINT, self.interrupted.clone())?;
            signal_hook::flag::register(SIGINT, self.interrupted.clone())?;
        }
        Ok(self)
    }

    /// Waits for the first bytes, and says whether they are those of a perf.data file.
    pub(crate) fn starts_perf_data(&mut self) -> io::Result<bool> {
        while self.held.len() < PERF_MAGIC_BYTES
            && let Some(piece) = self.receive()?
            && (self.held.is_empty() || !piece.is_empty())
        {
            self.held.extend(piece);
        }
        Ok(PerfData::recognises(self.held.make_contiguous()))
    }

    /// The next bytes, which are none if nothing comes for a moment, or `None` at the end.
    pub(crate) fn next(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.held.is_empty() { self.receive() } else { Ok(Some(std::mem::take(&mut self.held).into())) }
    }

    fn receive(&mut self) -> io::Result<Option<Vec<u8>>> {
        if self.has_ended || self.interrupted.load(Ordering::Relaxed) {
            return Ok(None);
        }
        match self.pieces.recv_timeout(TICK) {
            Ok(Ok(mut piece)) => {
                // A serial device gives a few bytes at a time.
                while piece.len() < PIECE_BYTES
                    && let Ok(more) = self.pieces.try_recv()
                {
                    piece.extend(self.unless_hung_up(more)?);
                }
                Ok(Some(piece))
            }
            Ok(failed) => self.unless_hung_up(failed).map(Some),
            Err(RecvTimeoutError::Timeout) => Ok(Some(Vec::new())),
            Err(RecvTimeoutError::Disconnected) => Ok(None),
        }
    }

    /// A server that is killed, or a probe that is unplugged, ends the input and costs none of what came before.
    fn unless_hung_up(&mut self, piece: io::Result<Vec<u8>>) -> io::Result<Vec<u8>> {
        const EIO: i32 = 5;
        match piece {
            Err(error)
                if error.kind() == io::ErrorKind::ConnectionReset || error.raw_os_error() == Some(EIO) =>
            {
                report::note(format_args!("the input broke off: {error}"));
                self.has_ended = true;
                Ok(Vec::new())
            }
            piece => piece,
        }
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.held.is_empty()
            && let Some(piece) = self.receive()?
        {
            self.held = piece.into();
        }
        self.held.read(buffer)
    }
}

fn refuse_baud(baud: Option<u32>) -> Result<(), Usage> {
    baud.map_or(Ok(()), |_| Err(Usage("--baud is for a serial device, and the input is none".into())))
}

/// Opens a terminal device so that it passes every byte as it is. `None` for any other device.
#[cfg(unix)]
fn open_serial(path: &Path, baud: Option<u32>) -> io::Result<Option<File>> {
    use rustix::fs::{Mode, OFlags};
    use rustix::termios::{self, ControlModes, OptionalActions};

    // Without `NONBLOCK`, opening can wait for a modem's carrier.
    let port = rustix::fs::open(
        path,
        OFlags::RDONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    )?;
    if !termios::isatty(&port) {
        return Ok(None);
    }
    let mut settings = termios::tcgetattr(&port)?;
    settings.make_raw();
    settings.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    baud.map(|baud| settings.set_speed(baud)).transpose()?;
    termios::tcsetattr(&port, OptionalActions::Now, &settings)?;
    rustix::fs::fcntl_setfl(&port, OFlags::empty())?;
    Ok(Some(port.into()))
}
