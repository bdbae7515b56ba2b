use std::io::{Read, Write};

use crate::client::*;

#[test]
fn too_large_or_too_long_is_413_before_any_work() {
    let server = Server::start(&["--max-upload", "1", "--max-duration", "8"]);
    let large = form(&[], &vec![0; 2 << 20]);
    Answer::read(server.begin(TRANSCRIPTIONS, &large, 0)).refusal(413, "1 MiB");
    let mut socket = server.open(&format!("POST {TRANSCRIPTIONS}"), &[FORM, "Transfer-Encoding: chunked"]);
    socket.write_all(&[format!("{:x}\r\n", large.len()).as_bytes(), &large].concat()).unwrap();
    Answer::read(socket).refusal(413, "1 MiB");
    for file in [FLAC, &wav(&PCM)] {
        server.post(TRANSCRIPTIONS, &form(&[("stream", "true")], file)).refusal(413, "limit of 8 s");
    }
    assert_eq!(server.metric("batch_size_count"), 0.0);
    assert!(server.post(TRANSCRIPTIONS, &form(&[], &wav(&PCM[..8 * 32_000]))).body.contains(HEARD));
}

#[test]
fn a_full_queue_is_429_until_a_client_leaves_which_cancels_its_job() {
    let server = Server::start(&["--max-requests", "1"]);
    for stream in ["false", "true"] {
        let (body, steps) =
            (form(&[("stream", stream)], &wav(&PCM.repeat(200))), server.metric("batch_size_count"));
        let socket = server.begin(TRANSCRIPTIONS, &body, body.len());
        server.await_metric("batch_size_count", |count| count > steps);
        let refused = server.transcribe(&[]);
        assert!(
            refused.refusal(429, "limit of 1 requests").is_object() && refused.head.contains("retry-after")
        );
        drop(socket);
        server.logged("status=499");
        server.await_metric("queue_length", |length| length == 0.0);
    }
    assert!(server.transcribe(&[]).body.contains(HEARD));
    assert!(server.metric("audio_seconds_total") < 9.0);
}

#[test]
fn a_client_that_stalls_is_let_go() {
    let server = Server::start(&["--idle-timeout", "0.5"]);
    let mut silent = connect(&server.address);
    Answer::read(server.begin(TRANSCRIPTIONS, &form(&[], FLAC), 1000)).refusal(408, "0.5 s");
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);
}

#[cfg(unix)]
#[test]
fn sigterm_finishes_what_has_been_accepted() {
    let (mut server, body) = (Server::start(&[]), form(&[], FLAC));
    let (_idle, mut socket) = (connect(&server.address), server.begin(TRANSCRIPTIONS, &body, 1000));
    server.await_metric("queue_length", |length| length == 1.0);
    server.terminate();
    socket.write_all(&body[1000..]).unwrap();
    assert!(Answer::read(socket).body.contains(HEARD));
    assert!(server.process.wait().unwrap().success());
}
