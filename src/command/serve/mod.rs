//! `rushlight serve`. Each protocol is a thin translation to the library's jobs and events.

mod audio_api;
mod connections;
mod error;
mod flags;
mod guard;
mod job;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod memory;
mod metrics;
mod models;
mod realtime;
mod record;
mod routes;
mod state;
mod wyoming;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use self::flags::ServeFlags;
use self::models::Models;
use self::state::Server;
use crate::command::report::{self, Reporter};

/// The threads that move bytes. The models have their own.
const NETWORK_THREADS: usize = 2;
/// How long a thread that wrote an upload to disk waits for more to do.
const SPARE_THREAD_TIME: Duration = Duration::from_secs(1);

pub fn run(flags: &ServeFlags) -> Result<()> {
    let address = flags.address()?;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    memory::share_one_heap();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(NETWORK_THREADS)
        .thread_keep_alive(SPARE_THREAD_TIME)
        .enable_all()
        .build()
        .context("cannot start the server's threads")?;
    // A port that is taken should not cost a download.
    let bind = |port: u16, flag: &str| {
        let address = SocketAddr::new(address.ip(), port);
        let listener = runtime.block_on(TcpListener::bind(address));
        listener.with_context(|| format!("cannot listen on {address}, from --host and {flag}"))
    };
    let (http, wyoming) =
        (bind(flags.port, "--port")?, flags.wyoming.map(|it| bind(it, "--wyoming")).transpose()?);
    let models = Models::load(&flags.model, &flags.load.options(false), &Reporter::new(false))?;
    let server = Arc::new(Server::new(models, flags));
    let router = routes::router(&server, guard::Guard::new(flags, address.ip()));

    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    runtime.spawn(memory::give_back_when_quiet(Arc::clone(&server)));
    runtime.block_on(async {
        let mut signals = Signals::new().context("cannot handle signals")?;
        if let Some(listener) = wyoming {
            report::line("note", &format!("Wyoming is at tcp://{}", listener.local_addr()?));
            server.tasks.spawn(connections::accept(listener, Arc::clone(&server), wyoming::serve));
        }
        report::line("note", &format!("listening on http://{}", http.local_addr()?));
        let serve = move |server, socket, peer| connections::serve_http(server, socket, peer, router.clone());
        server.tasks.spawn(connections::accept(http, Arc::clone(&server), serve));

        signals.next().await;
        report::line("note", "finishing what has been accepted; another signal stops at once");
        server.stopping.cancel();
        server.tasks.close();
        tokio::select! {
            () = server.tasks.wait() => Ok(()),
            () = signals.next() => std::process::exit(crate::command::INTERRUPTED),
        }
    })
}

/// SIGTERM and Ctrl-C. SIGHUP is left alone, for `nohup`.
struct Signals {
    #[cfg(unix)]
    streams: [tokio::signal::unix::Signal; 2],
}

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self { streams: [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?] })
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.streams;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(not(unix))]
impl Signals {
    fn new() -> io::Result<Self> {
        Ok(Self {})
    }

    async fn next(&mut self) {
        if tokio::signal::ctrl_c().await.is_err() {
            std::future::pending().await
        }
    }
}
