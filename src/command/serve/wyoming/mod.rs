//! Wyoming, the protocol of Home Assistant's voice services.

mod utterance;
mod wire;

use std::mem;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use self::utterance::Utterance;
use super::connections::{LINGER, Socket};
use super::error::ApiError;
use super::job::Job;
use super::models::{Model, language_of};
use super::record::Record;
use super::state::Server;
use crate::decode::Boost;
use crate::{Audio, Options};

const ROUTE: &str = "wyoming";

pub async fn serve(server: Arc<Server>, socket: Socket, peer: SocketAddr) {
    let mut connection = Connection {
        server,
        peer,
        socket: BufReader::new(socket),
        request: Value::Null,
        utterance: None,
        record: None,
    };
    let Err(error) = connection.converse().await else { return };
    connection.take_record().fail(&error);
    let mut socket = connection.socket;
    let _ = timeout(LINGER, async {
        wire::write(&mut socket, "error", &json!({"text": error.to_string(), "code": error.code})).await?;
        socket.shutdown().await?;
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    })
    .await;
}

struct Connection {
    server: Arc<Server>,
    peer: SocketAddr,
    socket: BufReader<Socket>,
    /// The data of the `transcribe` event before this utterance.
    request: Value,
    utterance: Option<Utterance>,
    /// The utterance that is under way.
    record: Option<Record>,
}

impl Connection {
    async fn converse(&mut self) -> Result<(), ApiError> {
        let (server, idle) = (Arc::clone(&self.server), self.server.limits.idle_timeout);
        let _place = server.sessions.take()?;
        loop {
            let event = tokio::select! {
                event = timeout(idle, wire::read(&mut self.socket)) => event,
                () = server.stopping.cancelled(), if self.record.is_none() => return Ok(()),
            };
            let event = match event {
                Ok(event) => event?,
                // A connection that is merely kept open has done nothing wrong.
                Err(_) if self.record.is_none() => None,
                Err(_) => return Err(ApiError::idle(idle)),
            };
            let Some(wire::Event { kind, data, payload }) = event else { return Ok(()) };
            if matches!(&*kind, "transcribe" | "audio-start" | "audio-chunk") {
                self.record = Some(self.take_record());
            }
            let mut answer = None;
            match &*kind {
                "describe" => answer = Some(("info", info(server.models.all()))),
                "ping" => answer = Some(("pong", json!({"text": data["text"]}))),
                "transcribe" => self.request = data,
                "audio-start" => self.utterance = None,
                "audio-chunk" => {
                    let utterance = self.utterance.take().map_or_else(|| Utterance::new(&data), Ok)?;
                    self.utterance.insert(utterance).add(&data, &payload, &server.limits).await?;
                }
                "audio-stop" => answer = self.transcribe().await?.map(|data| ("transcript", data)),
                _ => {}
            }
            if let Some((kind, data)) = answer
                && wire::write(&mut self.socket, kind, &data).await.is_err()
            {
                return Ok(());
            }
        }
    }

    fn take_record(&mut self) -> Record {
        self.record.take().unwrap_or_else(|| Record::new(Arc::clone(&self.server), self.peer, ROUTE))
    }

    /// `None` if the client hangs up first.
    async fn transcribe(&mut self) -> Result<Option<Value>, ApiError> {
        let (record, request) = (self.take_record(), mem::take(&mut self.request));
        self.record = Some(record.clone());
        let language = request["language"].as_str().and_then(language_of);
        let lists = ["transcript_names", "transcript_terms"].map(|name| request[name].as_array());
        let phrases = lists.into_iter().flatten().flatten().filter_map(Value::as_str);
        let boosts = phrases.filter(|phrase| !phrase.trim().is_empty()).map(Boost::new).collect();
        let options = Options { language, boosts, ..Options::default() };
        let audio = match self.utterance.take() {
            Some(utterance) => utterance.into_audio().await?,
            None => Audio::samples([], 16_000),
        };
        let model = self.server.models.find(request["name"].as_str().filter(|name| !name.is_empty()))?;
        let job = Job::start(model, audio, &options, self.server.requests.take()?, record)?;
        let has_left = async { self.socket.fill_buf().await.map_or(true, <[u8]>::is_empty) };
        let transcript = tokio::select! {
            transcript = job.transcript() => transcript?,
            true = has_left => return Ok(None),
        };
        self.take_record().set_status(StatusCode::OK.as_u16());
        let language = Some(&transcript.language).filter(|code| !code.is_empty());
        Ok(Some(json!({"text": transcript.text.trim(), "language": language})))
    }
}

fn info(models: &[Model]) -> Value {
    let describe = |model: &Model| {
        json!({
            "name": model.name, "description": model.name, "version": null, "installed": true,
            "attribution": {"name": "OpenAI Whisper", "url": "https://github.com/openai/whisper"},
            "languages": model.transcriber.languages(),
        })
    };
    json!({"asr": [{
        "name": "rushlight", "description": "Whisper speech recognition", "version": env!("CARGO_PKG_VERSION"),
        "installed": true,
        "attribution": {"name": "rushlight", "url": ""},
        "models": models.iter().map(describe).collect::<Vec<_>>(),
        "supports_transcript_streaming": false,
        "requires_external_vad": true,
    }]})
}
