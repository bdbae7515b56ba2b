//! One session. Each of the client's events is seen through before the next, so the answers come in their order.

use std::mem;
use std::pin::pin;
use std::sync::Arc;

use axum::extract::ws::{Message, WebSocket, close_code};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::SinkExt;
use futures_util::stream::SplitSink;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::Letter;
use super::settings::Settings;
use super::turns::{Turns, new_id};
use crate::command::serve::error::ApiError;
use crate::command::serve::record::Record;
use crate::command::serve::state::Server;
use crate::{Audio, AudioError, AudioSender, LiveEvent, LiveEvents};

/// OpenAI's least, less what a sum of times may be out by.
const SHORTEST_COMMIT: f64 = 0.1 - 1e-6;

type Sink = SplitSink<WebSocket, Message>;

enum Fault {
    /// One event was refused, and the session goes on.
    Refused(ApiError),
    Fatal(ApiError),
    ClientGone,
}

impl From<ApiError> for Fault {
    fn from(error: ApiError) -> Self {
        Self::Refused(error)
    }
}

pub struct Session {
    server: Arc<Server>,
    record: Record,
    id: String,
    is_beta: bool,
    settings: Settings,
    audio: AudioSender,
    events: LiveEvents,
    /// The first byte of a sample that an event has cut in two.
    undecoded: Vec<u8>,
    turns: Turns,
}

impl Session {
    pub fn new(
        server: Arc<Server>,
        record: Record,
        settings: Settings,
        is_beta: bool,
    ) -> Result<Self, ApiError> {
        let (audio, events) = listen(&server, &settings)?;
        let (id, undecoded, turns) = (new_id("sess"), Vec::new(), Turns::new());
        let mut session = Self { server, record, id, is_beta, settings, audio, events, undecoded, turns };
        session.apply_settings()?;
        session.report_settings("created");
        Ok(session)
    }

    /// Returns the code to close with.
    pub async fn run(mut self, sink: &mut Sink, mut inbox: UnboundedReceiver<Letter>) -> u16 {
        let error = loop {
            match self.step(sink, &mut inbox).await {
                Ok(true) => {}
                Ok(false) => {
                    // The server is stopping. Ending the audio ends the open turn.
                    drop(self.audio);
                    let _ = drain(self.events, &mut self.turns, sink).await;
                    return close_code::AWAY;
                }
                Err(Fault::ClientGone) => return close_code::AWAY,
                Err(Fault::Fatal(error) | Fault::Refused(error)) => break error,
            }
        };
        self.record.fail(&error);
        self.turns.fail(&error);
        self.report_error(&error, None);
        let _ = flush(&mut self.turns, sink).await;
        if error.status.is_server_error() { close_code::ERROR } else { close_code::POLICY }
    }

    /// Returns whether more may come.
    async fn step(&mut self, sink: &mut Sink, inbox: &mut UnboundedReceiver<Letter>) -> Result<bool, Fault> {
        flush(&mut self.turns, sink).await?;
        let idle = self.server.limits.session_timeout;
        let letter = tokio::select! {
            biased;
            event = self.events.next_async() => return relay(event, &mut self.turns, sink).await.map(|()| true),
            letter = inbox.recv() => letter,
            () = tokio::time::sleep(idle) => return Err(Fault::Fatal(ApiError::idle(idle))),
        };
        let Some((message, _share)) = letter else { return Ok(false) };
        let event: Value = serde_json::from_slice(&message.into_data()).unwrap_or_default();
        match self.obey(&event, sink).await {
            Err(Fault::Refused(error)) => self.report_error(&error, event["event_id"].as_str()),
            other => other?,
        }
        Ok(true)
    }

    async fn obey(&mut self, event: &Value, sink: &mut Sink) -> Result<(), Fault> {
        match event["type"].as_str() {
            Some("session.update" | "transcription_session.update") => {
                self.update(self.settings.updated(&event["session"])?, sink).await?;
                self.is_beta = event["type"] != "session.update";
                self.report_settings("updated");
                Ok(())
            }
            Some("input_audio_buffer.append") => self.append(&event["audio"], sink).await,
            Some("input_audio_buffer.commit") => self.commit(sink).await,
            Some("input_audio_buffer.clear") => self.clear(sink).await,
            Some(other) => {
                Err(ApiError::field("type", format!("{other:?} is not an event of a transcription session"))
                    .into())
            }
            None => {
                Err(ApiError::invalid("invalid_event", "an event must be a text frame of JSON, with a type")
                    .into())
            }
        }
    }

    async fn update(&mut self, settings: Settings, sink: &mut Sink) -> Result<(), Fault> {
        if settings != self.settings {
            // The audio so far is finished as it was begun.
            let earlier = self.restart(listen(&self.server, &settings)?);
            drain(earlier, &mut self.turns, sink).await?;
            self.settings = settings;
            self.apply_settings()?;
        }
        Ok(())
    }

    async fn append(&mut self, audio: &Value, sink: &mut Sink) -> Result<(), Fault> {
        let bytes = audio.as_str().and_then(|text| STANDARD.decode(text).ok());
        self.undecoded.extend(bytes.ok_or_else(|| ApiError::field("audio", "must be a string of base64"))?);
        let samples = self.settings.format.decode(&mut self.undecoded);
        let (seconds, limit) =
            (samples.len() as f64 / f64::from(self.settings.format.rate()), self.server.limits.max_duration);
        if self.turns.detection.is_none() && self.turns.buffered() + seconds > limit.as_secs_f64() {
            let message =
                format!("over {} s of audio would be uncommitted; commit or clear it", limit.as_secs_f64());
            return Err(ApiError::too_large(message).about("audio").into());
        }
        self.turns.received += seconds;
        self.record.add_audio(seconds);
        relay_during(self.audio.push_async(&samples), &mut self.events, &mut self.turns, sink).await
    }

    async fn commit(&mut self, sink: &mut Sink) -> Result<(), Fault> {
        let buffered = self.turns.buffered();
        if buffered < SHORTEST_COMMIT {
            let message =
                format!("the buffer has {:.0} ms of audio, and a commit needs 100", buffered * 1000.0);
            return Err(ApiError::invalid("input_audio_buffer_commit_empty", message).into());
        }
        // With turn detection, turns that have yet to be found come first.
        if self.turns.detection.is_none() {
            self.turns.commit(self.turns.received);
            flush(&mut self.turns, sink).await?;
        }
        relay_during(self.audio.end_utterance_async(), &mut self.events, &mut self.turns, sink).await?;
        loop {
            let event = self.events.next_async().await;
            let is_answer = matches!(event, Some(Ok(LiveEvent::UtteranceEnded { by_hand: true, .. })));
            relay(event, &mut self.turns, sink).await?;
            if is_answer {
                return Ok(());
            }
        }
    }

    async fn clear(&mut self, sink: &mut Sink) -> Result<(), Fault> {
        while self.turns.is_pending() {
            relay(self.events.next_async().await, &mut self.turns, sink).await?;
        }
        drop(self.restart(listen(&self.server, &self.settings)?));
        self.turns.clear();
        Ok(self.apply_settings()?)
    }

    /// Goes on with another job. Returns the events of the old one, whose audio has ended.
    fn restart(&mut self, (audio, events): (AudioSender, LiveEvents)) -> LiveEvents {
        (self.audio, self.undecoded) = (audio, Vec::new());
        mem::replace(&mut self.events, events)
    }

    /// Call it when a job starts.
    fn apply_settings(&mut self) -> Result<(), ApiError> {
        let model = self.server.models.find(self.settings.model())?;
        self.record.set_model(&model.name);
        (self.turns.origin, self.turns.detection) = (self.turns.received, self.settings.turn_detection);
        self.turns.logprobs = self.settings.includes_logprobs.then(|| model.clone());
        Ok(())
    }

    fn report_settings(&mut self, verb: &str) {
        let kind = format!("{}session.{verb}", if self.is_beta { "transcription_" } else { "" });
        self.turns
            .outbox
            .push(json!({"type": kind, "session": self.settings.to_json(&self.id, self.is_beta)}));
    }

    fn report_error(&mut self, error: &ApiError, event_id: Option<&str>) {
        let mut error = error.to_json();
        error["event_id"] = event_id.into();
        self.turns.outbox.push(json!({"type": "error", "error": error}));
    }
}

fn listen(server: &Server, settings: &Settings) -> Result<(AudioSender, LiveEvents), ApiError> {
    let (model, (options, live)) = (server.models.find(settings.model())?, settings.options());
    let (sender, audio) = Audio::channel(settings.format.rate());
    // A long list of phrases takes a while to compile.
    Ok((sender, tokio::task::block_in_place(|| model.transcriber.live(audio, &options, &live))?))
}

async fn flush(turns: &mut Turns, sink: &mut Sink) -> Result<(), Fault> {
    for mut event in mem::take(&mut turns.outbox) {
        event["event_id"] = new_id("event").into();
        sink.send(Message::text(event.to_string())).await.or(Err(Fault::ClientGone))?;
    }
    Ok(())
}

async fn relay(
    event: Option<Result<LiveEvent, crate::Error>>,
    turns: &mut Turns,
    sink: &mut Sink,
) -> Result<(), Fault> {
    let event = event.unwrap_or(Err(crate::Error::Cancelled));
    turns.follow(event.map_err(|error| Fault::Fatal(error.into()))?);
    flush(turns, sink).await
}

/// A push may wait for the model, and the model for its events to be read.
async fn relay_during(
    push: impl Future<Output = Result<(), AudioError>>,
    events: &mut LiveEvents,
    turns: &mut Turns,
    sink: &mut Sink,
) -> Result<(), Fault> {
    let mut push = pin!(push);
    loop {
        tokio::select! {
            // It fails only if the job has, and then the events say why.
            _ = &mut push => return Ok(()),
            event = events.next_async() => relay(event, turns, sink).await?,
        }
    }
}

async fn drain(mut events: LiveEvents, turns: &mut Turns, sink: &mut Sink) -> Result<(), Fault> {
    while let Some(event) = events.next_async().await {
        relay(Some(event), turns, sink).await?;
    }
    Ok(())
}
