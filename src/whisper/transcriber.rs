//! A loaded model, ready to transcribe.

use std::fmt;
use std::sync::Arc;

use rayon::ThreadPool;

use super::model::Whisper;
use super::pipeline::Run;
use super::{Event, Events, LoadOptions, Options};
use crate::ops::layers::Backend;
use crate::{Audio, Error, Transcript, hub};

/// A Whisper model in memory. Clones share it, and any number of threads can use it at once.
///
/// Its methods block. In async code, call them through something like tokio's `spawn_blocking`.
#[derive(Clone)]
pub struct Transcriber {
    model: Arc<Whisper>,
    pool: Arc<ThreadPool>,
}

impl Transcriber {
    /// Loads a model by short name (`base`, `turbo`), hub repository or folder, downloading it if need be.
    pub fn load(model: &str) -> Result<Self, Error> {
        Self::load_with(model, &LoadOptions::default())
    }

    /// [`Transcriber::load`] with a choice of device, precision, threads and cache.
    pub fn load_with(model: &str, options: &LoadOptions) -> Result<Self, Error> {
        Self::load_on(options.backend()?, model, options)
    }

    pub(super) fn load_on(backend: Backend, model: &str, options: &LoadOptions) -> Result<Self, Error> {
        let pool = options.thread_pool()?;
        let files = hub::locate(model, &options.hub())?;
        let mut loaded = pool.install(|| Whisper::load(&files, backend))?;
        loaded.lacks = hub::lack(model);
        Ok(Self { model: Arc::new(loaded), pool: Arc::new(pool) })
    }

    /// The codes of the languages that the model has.
    pub fn languages(&self) -> Vec<&str> {
        let languages = &self.model.tokens.languages;
        if languages.is_empty() || self.model.lacks == Some(hub::Lack::OtherLanguages) {
            vec!["en"]
        } else {
            languages.iter().map(|(code, _)| code.as_str()).collect()
        }
    }

    /// Transcribes one recording: a path, or any other [`Audio`].
    ///
    /// ```
    /// # use rushlight::{Audio, Options, Transcriber};
    /// let transcriber = Transcriber::load("tiny")?;
    /// let silence = Audio::samples(vec![0.0; 44_100], 44_100);
    /// assert_eq!(transcriber.transcribe(silence, &Options::default())?.text, "");
    /// # Ok::<(), rushlight::Error>(())
    /// ```
    pub fn transcribe(&self, audio: impl Into<Audio>, options: &Options) -> Result<Transcript, Error> {
        for event in self.stream([audio], options)? {
            if let Event::Finished { result, .. } = event? {
                return result;
            }
        }
        Err(Error::Cancelled)
    }

    /// Transcribes recordings in shared batches, and yields their segments in order as they are ready.
    ///
    /// The work is done as the iterator is advanced, and stops when it is dropped.
    ///
    /// ```no_run
    /// # use rushlight::{Event, Options, Transcriber};
    /// # #[cfg(feature = "audio")]
    /// for event in Transcriber::load("base")?.stream(["talk.mp3", "call.opus"], &Options::default())? {
    ///     match event? {
    ///         Event::Segment { segment, .. } => println!("{:.1} {}", segment.start, segment.text),
    ///         Event::Finished { input, result: Err(error), .. } => eprintln!("input {input}: {error}"),
    ///         _ => {}
    ///     }
    /// }
    /// # Ok::<(), rushlight::Error>(())
    /// ```
    pub fn stream(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Audio>>,
        options: &Options,
    ) -> Result<Events, Error> {
        let inputs = inputs.into_iter().map(Into::into).collect();
        Ok(Events::new(Run::start(&self.model, &self.pool, inputs, options)?))
    }
}

impl fmt::Debug for Transcriber {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Transcriber");
        fields
            .field("backend", &self.model.backend)
            .field("threads", &self.pool.current_num_threads())
            .finish()
    }
}
