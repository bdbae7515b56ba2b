//! Wyoming's framing: a line of JSON, then more data in JSON, then a payload.

use std::io;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::command::serve::error::ApiError;

const MAX_DATA_BYTES: u64 = 1 << 20;
const MAX_PAYLOAD_BYTES: u64 = 16 << 20;

pub struct Event {
    pub kind: String,
    pub data: Value,
    pub payload: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    r#type: String,
    data: Option<Map<String, Value>>,
    data_length: Option<u64>,
    payload_length: Option<u64>,
}

fn garbled(cause: impl std::fmt::Display) -> ApiError {
    ApiError::invalid("invalid_event", format!("this is not a Wyoming event: {cause}"))
}

/// `None` if the client has hung up.
pub async fn read(reader: &mut (impl AsyncBufRead + Unpin)) -> Result<Option<Event>, ApiError> {
    let mut line = Vec::new();
    if !matches!(reader.take(MAX_DATA_BYTES).read_until(b'\n', &mut line).await, Ok(1..)) {
        return Ok(None);
    }
    // serde's own message might quote the client's text.
    let header: Header =
        serde_json::from_slice(&line).map_err(|_| garbled("it must start with a line of JSON"))?;
    let mut data = header.data.unwrap_or_default();
    let more = read_part(reader, header.data_length, MAX_DATA_BYTES).await?;
    if !more.is_empty() {
        data.append(
            &mut serde_json::from_slice(&more).map_err(|_| garbled("its data must be a JSON object"))?,
        );
    }
    let payload = read_part(reader, header.payload_length, MAX_PAYLOAD_BYTES).await?;
    Ok(Some(Event { kind: header.r#type, data: data.into(), payload }))
}

async fn read_part(
    reader: &mut (impl AsyncBufRead + Unpin),
    length: Option<u64>,
    limit: u64,
) -> Result<Vec<u8>, ApiError> {
    let (length, mut bytes) = (length.unwrap_or(0), Vec::new());
    if length > limit {
        return Err(ApiError::too_large(format!(
            "a part of an event has {length} bytes, and the limit is {limit}"
        )));
    }
    let count = reader.take(length).read_to_end(&mut bytes).await.map_err(garbled)?;
    if count as u64 == length { Ok(bytes) } else { Err(garbled("it ends early")) }
}

/// The data goes after the line, since readers limit a line's length.
pub async fn write(writer: &mut (impl AsyncWrite + Unpin), kind: &str, data: &Value) -> io::Result<()> {
    let data = data.to_string();
    writer.write_all(format!("{}\n{data}", json!({"type": kind, "data_length": data.len()})).as_bytes()).await
}
