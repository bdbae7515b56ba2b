//! A transcription in progress. Its events are JSON objects with a `type`.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::PyStopIteration;
use pyo3::prelude::*;
use rushlight::{Error, Event, Events, LiveEvents};
use serde_json::json;

use crate::error::exception;
use crate::process::ProcessLocal;
use crate::wait::{TICK, at_most};

pub enum Source {
    Recordings(Events),
    Live(LiveEvents),
}

enum Item {
    Event(String),
    /// One recording failed, and the others go on.
    Failed(Error),
    Fatal(Error),
}

impl Source {
    async fn next(&mut self) -> Option<Item> {
        let event = match self {
            Self::Live(events) => events.next_async().await?.map(|event| serde_json::to_string(&event)),
            Self::Recordings(events) => match events.next_async().await? {
                Ok(Event::Segment { segment, .. }) => Ok(tagged("segment", serde_json::to_string(&segment))),
                Ok(Event::Finished { result: Ok(whole), .. }) => {
                    Ok(tagged("transcript", serde_json::to_string(&whole)))
                }
                Ok(Event::Finished { result: Err(error), .. }) => return Some(Item::Failed(error)),
                Ok(Event::Progress { done, .. }) => {
                    Ok(Ok(json!({"type": "progress", "done": done}).to_string()))
                }
                Ok(_) => Ok(Ok(json!({"type": "other"}).to_string())),
                Err(error) => Err(error),
            },
        };
        Some(event.map_or_else(Item::Fatal, |json| Item::Event(json.unwrap_or_default())))
    }
}

/// Going through a `Value` would turn each `f32` into an `f64` with more digits than the command writes.
fn tagged(kind: &str, json: serde_json::Result<String>) -> serde_json::Result<String> {
    Ok(format!(r#"{{"type":"{kind}","{kind}":{}}}"#, json?))
}

struct State {
    /// `None` once it has ended or been stopped.
    source: Option<Source>,
    gathered: VecDeque<Item>,
}

impl State {
    /// Returns whether an item came within the `limit`.
    fn gather(&mut self, limit: Duration) -> bool {
        match self.source.as_mut().and_then(|source| at_most(limit, source.next())) {
            Some(Some(item)) => self.gathered.push_back(item),
            Some(None) => self.source = None,
            None => return false,
        }
        true
    }
}

#[pyclass(frozen, module = "rushlight._native")]
pub struct Job(ProcessLocal<Mutex<State>>);

impl Job {
    pub fn new(source: Source) -> Self {
        Self(ProcessLocal::new(Mutex::new(State { source: Some(source), gathered: VecDeque::new() })))
    }

    /// Takes in the events that are ready, unless another thread is reading them.
    pub fn gather(&self) -> PyResult<()> {
        if let Ok(mut state) = self.0.get()?.try_lock() {
            while state.gather(Duration::ZERO) {}
        }
        Ok(())
    }
}

#[pymethods]
impl Job {
    /// The next event, or a failed recording's exception. It is `None` if nothing is ready, after a short wait if it
    /// `blocks`, and raises `StopIteration` at the end.
    fn poll(&self, py: Python<'_>, blocks: bool) -> PyResult<Option<Py<PyAny>>> {
        let state = self.0.get()?;
        let (item, has_ended) = py.detach(|| {
            let mut state = state.lock().unwrap_or_else(PoisonError::into_inner);
            if state.gathered.is_empty() {
                state.gather(if blocks { TICK } else { Duration::ZERO });
            }
            (state.gathered.pop_front(), state.source.is_none())
        });
        match item {
            Some(Item::Event(json)) => Ok(Some(json.into_pyobject(py)?.into_any().unbind())),
            Some(Item::Failed(error)) => Ok(Some(exception(error).into_value(py).into_any())),
            Some(Item::Fatal(error)) => Err(exception(error)),
            None if has_ended => Err(PyStopIteration::new_err(())),
            None => Ok(None),
        }
    }

    /// Stops the work. In a child of `fork` there is none to stop.
    fn cancel(&self, py: Python<'_>) {
        if let Ok(state) = self.0.get() {
            let source = py.detach(|| state.lock().unwrap_or_else(PoisonError::into_inner).source.take());
            drop(source.map(ProcessLocal::new));
        }
    }
}
