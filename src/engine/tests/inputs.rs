use std::sync::{Arc, Barrier};

use flume::{Sender, TryRecvError};

use crate::engine::inputs::Inputs;

const LAST: usize = 19;

fn drain(inputs: &mut Inputs<usize, [usize; 2]>) -> Vec<[usize; 2]> {
    let mut messages = Vec::new();
    loop {
        match inputs.try_recv(|message| message[1] == LAST) {
            Ok(message) => messages.push(message),
            Err(TryRecvError::Empty) => std::thread::yield_now(),
            Err(TryRecvError::Disconnected) => return messages,
        }
    }
}

#[test]
fn recordings_are_read_at_once_and_handed_out_in_order() {
    // No recording gets anywhere until three are being read.
    let together = Arc::new(Barrier::new(3));
    let read = move |recording: usize, sender: Sender<_>| {
        if recording < 3 {
            together.wait();
        }
        (0..=LAST).for_each(|part| sender.send([recording, part]).unwrap());
    };
    let expected: Vec<_> =
        (0..10).flat_map(|recording| (0..=LAST).map(move |part| [recording, part])).collect();
    assert_eq!(drain(&mut Inputs::spawn((0..10).collect(), 3, read).unwrap()), expected);
}

#[test]
fn a_recording_that_breaks_off_ends_the_inputs_and_dropping_them_ends_the_threads() {
    let (alive, ended) = flume::unbounded::<()>();
    let read = move |recording: usize, sender: Sender<_>| {
        let _alive = &alive;
        let parts = if recording == 0 { 0..=1 } else { 0..=LAST };
        parts.map(|part| sender.send([recording, part])).take_while(Result::is_ok).for_each(drop);
    };
    let mut inputs = Inputs::spawn((0..3).collect(), 3, read).unwrap();
    assert_eq!(drain(&mut inputs), [[0, 0], [0, 1]]);
    drop(inputs);
    assert_eq!(
        ended.recv_timeout(std::time::Duration::from_secs(60)),
        Err(flume::RecvTimeoutError::Disconnected)
    );
}
