//! Downloads that go well, the cache that they fill, and the settings.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::server::{COMMIT, Hub, Mishap, settings};
use super::*;

const OFFLINE: &[(&str, &str)] = &[("HF_HUB_OFFLINE", "1")];

/// Fills the cache as Python does where it cannot make links.
fn fill_cache(hub: &Hub, files: &Files) {
    fs::create_dir_all(hub.cached("refs")).unwrap();
    fs::create_dir_all(hub.cached("snapshots")).unwrap();
    fs::write(hub.cached("refs/main"), COMMIT).unwrap();
    fs::rename(folder(files).path(), hub.cached("snapshots").join(COMMIT)).unwrap();
}

#[test]
fn a_model_is_downloaded_once() {
    for mirror in [false, true] {
        for files in [checkpoint(), sharded(SHARDS[1]), changed(&[GENERATION_CONFIG], &[])] {
            let hub = Hub::new(&files);
            hub.state().mirror = mirror;
            assert_holds(hub.locate(&[]), &files);
            assert!(!hub.requests().is_empty());
            assert_holds(hub.locate(&[]), &files);
            assert_holds(hub.locate(OFFLINE), &files);
            assert!(hub.requests().is_empty());
        }
    }
}

#[cfg(unix)]
#[test]
fn the_cache_has_pythons_layout() {
    let files = sharded(SHARDS[1]);
    let hub = Hub::new(&files);
    hub.locate(&[]).unwrap();
    assert_eq!(fs::read_to_string(hub.cached("refs/main")).unwrap(), COMMIT);
    for (name, up) in [(CONFIG, "../.."), (SHARDS[0], "../.."), (SHARDS[1], "../../..")] {
        let target = fs::read_link(hub.cached(&format!("snapshots/{COMMIT}/{name}"))).unwrap();
        assert_eq!(target, Path::new(up).join("blobs").join(super::server::etag(name, &files[name])));
    }
    assert!(hub.cached(&format!(".no_exist/{COMMIT}/{WEIGHTS}")).is_file());
    assert_eq!(fs::read_dir(hub.cached("blobs")).unwrap().count(), files.len());
}

#[test]
fn a_cache_that_python_filled_needs_no_request() {
    for files in [checkpoint(), sharded(SHARDS[1])] {
        let hub = Hub::new(&files);
        fill_cache(&hub, &files);
        assert_holds(hub.locate(&[]), &files);
        assert!(hub.requests().is_empty());
    }
}

#[test]
fn a_partly_filled_cache_is_completed() {
    for missing in [CONFIG, GENERATION_CONFIG, TOKENIZER, WEIGHTS] {
        let (hub, part) = (Hub::new(&checkpoint()), changed(&[missing], &[]));
        fill_cache(&hub, &part);
        match missing {
            GENERATION_CONFIG => assert_holds(hub.locate(OFFLINE), &part),
            _ => assert_says(hub.locate(OFFLINE), &format!("{missing} of owner/whisper is not in the cache")),
        }
        assert!(hub.requests().is_empty());
        assert_holds(hub.locate(&[]), &checkpoint());
        assert!(
            hub.requests()
                .iter()
                .all(|request| request.method == "HEAD" || request.target.ends_with(missing))
        );
    }
}

#[test]
fn a_cached_model_outlasts_a_failing_hub() {
    let (hub, part) = (Hub::new(&checkpoint()), changed(&[GENERATION_CONFIG], &[]));
    fill_cache(&hub, &part);
    hub.plan(|_| Some(Mishap::Status(403, "")));
    assert_holds(hub.locate(&[]), &part);
}

#[test]
fn files_of_two_commits_are_never_mixed() {
    let newer = changed(&[], &[(WEIGHTS, &noise(7))]);
    let hub = Hub::new(&newer);
    fill_cache(&hub, &changed(&[TOKENIZER], &[]));
    hub.state().commit = "ffffffffffffffffffffffffffffffffffffffff";
    hub.plan_for_weights(&[Mishap::Status(403, "")]);
    assert_says(hub.locate(&[]), "403");
    assert_eq!(fs::read_to_string(hub.cached("refs/main")).unwrap(), COMMIT);
    assert_holds(hub.locate(&[]), &newer);
    assert_holds(hub.locate(OFFLINE), &newer);
}

#[cfg(unix)]
#[test]
fn a_deleted_or_shortened_file_is_fetched_again() {
    let hub = Hub::new(&checkpoint());
    let found = hub.locate(&[]).unwrap();
    fs::remove_file(found.weights[0].canonicalize().unwrap()).unwrap();
    assert_holds(hub.locate(&[]), &checkpoint());
    fs::write(&found.weights[0], "short").unwrap();
    fs::remove_file(&found.weights[0]).unwrap();
    assert_holds(hub.locate(&[]), &checkpoint());
    fs::write(&found.config, "{").unwrap();
    assert_holds(hub.locate(&[]), &checkpoint());
}

#[test]
fn a_revision_is_a_branch_or_a_commit() {
    let hub = Hub::new(&checkpoint());
    let at = |revision: &str, offline| {
        hub.locate_with(&HubOptions { revision: Some(revision.into()), offline, ..Default::default() }, &[])
    };
    assert_holds(at(COMMIT, false), &checkpoint());
    assert_says(at("refs/pr/1", true), "not in the cache");
    assert_holds(at("refs/pr/1", false), &checkpoint());
    assert_holds(at("refs/pr/1", true), &checkpoint());
    assert_eq!(hub.weight_downloads(), [0]);
    assert_says(at("v2", false), "no revision \"v2\"");
    assert_says(at("../main", false), "the revision must be");
}

#[test]
fn progress_runs_from_nothing_to_the_size_of_each_file() {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let sink = reports.clone();
    let mut options = HubOptions::default();
    options.progress.replace(Arc::new(move |report| sink.lock().unwrap().push(report.clone())));
    Hub::new(&checkpoint()).locate_with(&options, &[]).unwrap();
    for (name, bytes) in checkpoint() {
        let (reports, size) = (reports.lock().unwrap(), bytes.len() as u64);
        let of_file = reports.iter().filter(|report| report.file == name && report.total == Some(size));
        let done: Vec<_> = of_file.map(|report| report.done).collect();
        assert!(done.is_sorted() && done[0] == 0 && done.ends_with(&[size]), "{name}: {done:?}");
    }
}

#[test]
fn the_token_goes_to_the_hub_and_not_to_its_storage() {
    for (variables, token) in [(&[("HF_TOKEN", "given\n")][..], "given"), (&[], "saved")] {
        let hub = Hub::new(&checkpoint());
        fs::write(hub.home.path().join("token"), "saved\r\n").unwrap();
        hub.locate(variables).unwrap();
        for request in hub.requests() {
            assert_eq!(request.token.as_deref(), (!request.target.contains("/storage/")).then_some(token));
        }
    }
}

#[test]
fn it_works_inside_a_tokio_runtime() {
    for mut builder in
        [tokio::runtime::Builder::new_current_thread(), tokio::runtime::Builder::new_multi_thread()]
    {
        let found = async { assert_holds(Hub::new(&checkpoint()).locate(&[]), &checkpoint()) };
        builder.build().unwrap().block_on(found);
    }
}

#[test]
fn the_cache_is_where_python_puts_it() {
    let by_rank = [
        (("HF_HUB_CACHE", "~/a"), "/home/a"),
        (("HUGGINGFACE_HUB_CACHE", "/b"), "/b"),
        (("HF_HOME", "/c"), "/c/hub"),
        (("XDG_CACHE_HOME", "/d"), "/d/huggingface/hub"),
        (("HF_HOME", ""), "/home/.cache/huggingface/hub"),
    ];
    for (rank, (_, expected)) in by_rank.iter().enumerate() {
        let variables: Vec<_> = by_rank[rank..].iter().map(|row| row.0).chain([("HOME", "/home")]).collect();
        let options = HubOptions { cache_dir: Some("/given".into()), ..Default::default() };
        assert_eq!(settings(&HubOptions::default(), &variables).unwrap().cache, Path::new(expected));
        assert_eq!(settings(&options, &variables).unwrap().cache, Path::new("/given"));
    }
}

#[test]
fn variables_are_read_as_python_reads_them() {
    let read = |name, value| {
        settings(&HubOptions::default(), &[(name, value), ("HF_HOME", "/absent"), ("HF_TOKEN", "t")])
    };
    for (value, on) in
        [("1", true), ("True", true), ("YES", true), ("0", false), ("false", false), ("", false)]
    {
        assert_eq!(read("HF_HUB_OFFLINE", value).unwrap().offline, on);
        assert_eq!(read("HF_HUB_DISABLE_IMPLICIT_TOKEN", value).unwrap().token.is_none(), on);
    }
    for (value, milliseconds) in [("0.5", 500), ("", 20_000), ("1500000000", 600_000), ("1e999", 600_000)] {
        assert_eq!(
            read("HF_HUB_ETAG_TIMEOUT", value).unwrap().answer_timeout,
            Duration::from_millis(milliseconds)
        );
    }
    let hub = Hub::new(&checkpoint());
    let bad_timeouts = ["-1", "0", "NaN", "soon"].map(|value| ("HF_HUB_DOWNLOAD_TIMEOUT", value));
    for (name, value) in bad_timeouts.into_iter().chain([("HF_ENDPOINT", "no url"), ("HF_TOKEN", "a b")]) {
        assert_says(hub.locate(&[(name, value)]), name);
    }
    assert_holds(hub.locate(&[("HF_ENDPOINT", &format!("{}/", hub.endpoint))]), &checkpoint());
}

#[test]
fn a_token_that_is_given_overrides_the_environments() {
    let token = |given: Option<&str>| {
        let options = HubOptions {
            token: given.map(Into::into),
            cache_dir: Some("/given".into()),
            ..Default::default()
        };
        let settings =
            crate::hub::settings::Settings::new(&options, |name| (name == "HF_TOKEN").then(|| "set".into()));
        settings.unwrap().token
    };
    assert_eq!([None, Some("given"), Some("")].map(token), [Some("set".into()), Some("given".into()), None]);
}
