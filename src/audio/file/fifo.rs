//! A named pipe that can be given up on while it is silent, or before it has a writer.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use crate::Cancel;
use crate::audio::{STOP_POLL, stopped};

pub(super) struct Fifo {
    file: File,
    stop: Cancel,
}

impl Fifo {
    /// `None` if `path` is something else.
    pub(super) fn open(path: &Path, stop: &Cancel) -> io::Result<Option<Self>> {
        if !path.metadata()?.file_type().is_fifo() {
            return Ok(None);
        }
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        Ok(Some(Self { file, stop: stop.clone() }))
    }

    /// Waits a moment for bytes or the end. Linux reports no end before a writer has come and gone.
    fn is_readable(&self) -> io::Result<bool> {
        let mut watched = libc::pollfd { fd: self.file.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the pointer is to one `pollfd` that outlives the call, and the count is 1.
        match unsafe { libc::poll(&mut watched, 1, STOP_POLL.as_millis() as libc::c_int) } {
            ..0 => Err(io::Error::last_os_error()),
            ready => Ok(ready > 0),
        }
    }
}

impl Read for Fifo {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        while !self.stop.is_cancelled() {
            if self.is_readable()? {
                match self.file.read(target) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    other => return other,
                }
            }
        }
        Err(stopped())
    }
}
