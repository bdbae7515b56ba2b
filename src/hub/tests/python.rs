//! Sharing the hub and its cache with Python's huggingface_hub.

use std::fs::TryLockError;
use std::time::{Duration, Instant};

use super::server::{COMMIT, Hub, Mishap, REPO, etag, settings};
use super::*;
use crate::hub::download;

#[test]
fn the_older_files_are_downloaded_and_then_found_with_or_without_markers() {
    let hub = Hub::new(&older_form());
    assert_holds(hub.locate(&[]), &older_form());
    fs::remove_dir_all(hub.cached(".no_exist")).unwrap();
    assert_holds(hub.locate(&[("HF_HUB_OFFLINE", "1")]), &older_form());
}

#[test]
fn only_the_hubs_own_word_marks_a_file_as_absent() {
    for (headers, is_marked) in [
        ("", false),
        ("x-error-code: RevisionNotFound\r\n", false),
        ("x-error-code: EntryNotFound\r\n", true),
    ] {
        let hub = Hub::new(&checkpoint());
        hub.plan(move |request| {
            request.target.ends_with(GENERATION_CONFIG).then_some(Mishap::Status(404, headers))
        });
        assert_eq!(hub.locate(&[]).is_ok(), !headers.contains("Revision"));
        assert_eq!(hub.cached(&format!(".no_exist/{COMMIT}/{GENERATION_CONFIG}")).exists(), is_marked);
        hub.plan(|_| None);
        assert_eq!(hub.locate(&[]).unwrap().generation_config.is_none(), is_marked);
    }
}

#[test]
fn pythons_unfinished_download_is_left_alone_and_gets_none_of_ours() {
    let hub = Hub::new(&checkpoint());
    let theirs = hub.cached(&format!("blobs/{}.incomplete", etag(WEIGHTS, &noise(0))));
    fs::create_dir_all(hub.cached("blobs")).unwrap();
    fs::write(&theirs, &noise(0)[..500]).unwrap();
    hub.plan_for_weights(&[Mishap::Cut(9000)]);
    assert_holds(hub.locate(&[]), &checkpoint());
    assert_eq!((fs::read(theirs).unwrap(), hub.weight_downloads()), (noise(0)[..500].into(), vec![0, 9000]));
}

#[test]
fn downloads_work_side_by_side_on_a_file_system_with_no_locks() {
    let hub = Hub::new(&checkpoint());
    hub.plan_for_weights(&[Mishap::Slow, Mishap::Cut(9000)]);
    let variables = [("HF_ENDPOINT", &*hub.endpoint), ("HF_HOME", hub.home.path().to_str().unwrap())];
    let mut settings = settings(&HubOptions::default(), &variables).unwrap();
    settings.try_lock = |_| Err(TryLockError::Error(std::io::ErrorKind::Unsupported.into()));
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_holds(download::locate(REPO, &settings), &checkpoint()));
        }
    });
    assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), checkpoint().len());
}

#[test]
fn the_rate_limits_reset_is_waited_for_or_told() {
    let hub = Hub::new(&checkpoint());
    let mut soon = Some(Mishap::Status(429, "ratelimit: \"api\";r=7;t=200, \"resolvers\";r=0;t=2\r\n"));
    hub.plan(move |_| soon.take());
    let start = Instant::now();
    assert_holds(hub.locate(&[]), &checkpoint());
    assert!(start.elapsed() >= Duration::from_secs(2));

    for from_first_download in [false, true] {
        let (hub, mut is_limited) = (Hub::new(&checkpoint()), !from_first_download);
        hub.plan(move |request| {
            is_limited |= request.method == "GET";
            is_limited.then_some(Mishap::Status(429, "ratelimit: \"resolvers\";r=0;t=55\r\n"))
        });
        assert_says(hub.locate(&[]), "wait 55 s");
    }
}
