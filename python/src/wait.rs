//! Waiting with the GIL released, in a way that Ctrl-C ends.

use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rushlight::{Cancel, Error};

use crate::error::exception;

/// How often Python gets to handle signals.
pub const TICK: Duration = Duration::from_millis(50);

/// Runs blocking `work` on a thread of its own. On a signal it is cancelled, and left to end by itself.
pub fn on_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(Cancel) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let ((sender, mut receiver), cancel) = (mpsc::channel(), Cancel::default());
    let own_cancel = cancel.clone();
    thread::Builder::new()
        .name("rushlight-python".into())
        .spawn(move || drop(sender.send(work(own_cancel))))?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(TICK)) {
            Ok(result) => return result.map_err(exception),
            Err(RecvTimeoutError::Timeout) => py.check_signals().inspect_err(|_| cancel.cancel())?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("rushlight panicked; please report this"));
            }
        }
    }
}

/// Polls `future` until it is ready or `limit` has passed. Call it with the GIL released.
pub fn at_most<F: Future>(limit: Duration, future: F) -> Option<F::Output> {
    let (mut future, waker, start) =
        (pin!(future), Waker::from(Arc::new(Unpark(thread::current()))), Instant::now());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(limit.checked_sub(start.elapsed())?);
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
