//! Values that depend on threads, which a child of `fork` does not have.

use std::sync::mpsc;
use std::time::Duration;
use std::{mem, process, thread};

use pyo3::PyResult;
use pyo3::exceptions::PyRuntimeError;

/// Dropping a model waits for its pass to end. Python holds the GIL meanwhile, so it waits only this long.
const LONGEST_DROP: Duration = Duration::from_millis(100);

pub struct ProcessLocal<T: Send + 'static> {
    /// `None` only while it is being dropped.
    value: Option<T>,
    process: u32,
}

impl<T: Send + 'static> ProcessLocal<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: process::id() }
    }

    pub fn get(&self) -> PyResult<&T> {
        self.value.as_ref().filter(|_| self.process == process::id()).ok_or_else(|| {
            PyRuntimeError::new_err(
                "this transcription was started before a fork; start another in this process",
            )
        })
    }
}

impl<T: Send + 'static> Drop for ProcessLocal<T> {
    fn drop(&mut self) {
        let value = self.value.take();
        if self.process != process::id() {
            // Its locks may be held by threads that are gone.
            return mem::forget(value);
        }
        let (done, waiting) = mpsc::channel::<()>();
        // With no thread to be had, the value is dropped here.
        let _ = thread::Builder::new().spawn(move || drop((value, done)));
        let _ = waiting.recv_timeout(LONGEST_DROP);
    }
}
