//! Prints where in the audio Whisper was listening as it wrote each token: the centre and the spread of its
//! alignment heads' cross-attention, from [`rushlight::ops::attention_moments`].
//!
//!     cargo run --release --example token_positions -- [FILE [MODEL]]

use rushlight::{Options, Transcriber};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/hello.flac");
const BAR_WIDTH: usize = 50;

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let file = arguments.next().unwrap_or(SAMPLE.into());
    let model = arguments.next().unwrap_or("base".into());

    let mut options = Options::default();
    options.word_timestamps = true;
    let transcript = Transcriber::load(&model)?.transcribe(file.as_str(), &options)?;

    println!("{:<16} {:>8} {:>8}", "token", "centre", "spread");
    let words = transcript.segments.iter().flat_map(|segment| segment.words.iter().flatten());
    for token in words.flat_map(|word| &word.tokens) {
        let (center, spread) = (token.attention_center, token.attention_spread);
        let place = (center / transcript.duration * BAR_WIDTH as f64) as usize;
        let bar: String = (0..=BAR_WIDTH).map(|column| if column == place { '#' } else { '.' }).collect();
        println!("{:<16} {center:>6.2} s {spread:>6.2} s  {bar}", format!("{:?}", token.text));
    }
    Ok(())
}
