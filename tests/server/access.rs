use crate::client::*;

const WEBSOCKET: [&str; 4] = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
];

/// The status of a WebSocket's handshake.
fn handshake(server: &Server, header: &str) -> String {
    let socket = server.open("GET /v1/realtime", &[&[header][..], &WEBSOCKET].concat());
    std::io::read_to_string(std::io::Read::take(socket, 12)).unwrap().split_off(9)
}

#[test]
fn the_key_guards_every_route_but_health_and_the_page() {
    let server = Server::spawn(rushlight(&["serve", "--port", "0"]).env("RUSHLIGHT_API_KEY", "se/cret="));
    for path in ["/v1/models", "/v1/models/tiny", "/metrics", "/v1/realtime", TRANSCRIPTIONS, "/elsewhere"] {
        for header in [
            "X: none",
            "Authorization: Bearer se/cret",
            "Authorization: Basic se/cret=",
            "Authorization: Bearer ",
        ] {
            server.get(path, &[header]).refusal(401, "API key");
        }
        assert_ne!(server.get(path, &["Authorization: bearer se/cret="]).status, 401);
    }
    // The refusal is read even by a client that first sends all that it has.
    server.post("/v1/audio/translations", &form(&[], &vec![0; 20 << 20])).refusal(401, "API key");
    assert!(["/health", "/", "/page/main.js"].iter().all(|path| server.get(path, &[]).status == 200));
    let offer =
        |key| handshake(&server, &format!("Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.{key}"));
    assert_eq!([offer("se%2Fcret%3D"), offer("wrong"), handshake(&server, "X: none")], ["101", "401", "401"]);
}

#[test]
fn other_sites_are_kept_out_unless_they_are_allowed() {
    let server = Server::start(&[]);
    for host in
        ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example:80", "evil.example@localhost", "é"]
    {
        server.get("/v1/models", &[&format!("Host: {host}")]).refusal(403, "--allow-host");
    }
    for origin in ["https://evil.example", "null", "http://127.0.0.1:1"] {
        server.get("/v1/models", &[&format!("Origin: {origin}")]).refusal(403, "--allow-origin");
        assert_eq!(handshake(&server, &format!("Origin: {origin}")), "403");
    }
    for host in ["LocalHost:8000", "[::1]:8000", &server.address] {
        let answer = server.get("/v1/models", &[&format!("Host: {host}"), &format!("Origin: http://{host}")]);
        assert!(answer.status == 200 && !answer.head.contains("access-control"), "{answer:?}");
    }

    let server = Server::start(&[
        "--allow-host",
        "speech.example",
        "--allow-origin",
        "https://App.example/",
        "--api-key",
        "k",
    ]);
    let headers =
        ["Host: speech.example", "Origin: https://app.example", "Access-Control-Request-Method: POST"];
    let preflight = Answer::read(server.open(&format!("OPTIONS {TRANSCRIPTIONS}"), &headers));
    assert!(
        preflight.status == 200
            && preflight.head.contains("access-control-allow-origin: https://app.example")
    );
    server.get("/v1/models", &headers).refusal(401, "API key");
    server.get("/health", &["Origin: https://other.example"]).refusal(403, "--allow-origin");
}

#[test]
fn it_does_not_start_unguarded_beyond_loopback() {
    for (flags, cause) in [
        (&["--host", "0.0.0.0"][..], "give --api-key"),
        (&["--host", "0.0.0.0", "--api-key", "k", "--wyoming", "0"], "Wyoming has no authentication"),
        (&["--host", "0.0.0.0", "--api-key", ""], "not empty"),
        (&["--allow-origin", "*"], "a scheme and a host"),
    ] {
        let output = rushlight(&["serve", "--port", "0"]).args(flags).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(2) && message.contains(cause), "{message}");
    }
}
