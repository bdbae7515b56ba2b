use std::path::Path;

/// The samples of a mono 16 kHz FLAC file.
pub fn samples_of(path: impl AsRef<Path>) -> Vec<f32> {
    use symphonia::core::io::MediaSourceStream;
    let source = MediaSourceStream::new(Box::new(std::fs::File::open(path).unwrap()), Default::default());
    let mut format = symphonia::default::get_probe()
        .probe(&Default::default(), source, Default::default(), Default::default())
        .unwrap();
    let params = format.tracks()[0].codec_params.as_ref().unwrap().audio().unwrap();
    let mut decoder =
        symphonia::default::get_codecs().make_audio_decoder(params, &Default::default()).unwrap();
    let (mut samples, mut packet_samples) = (Vec::new(), Vec::<f32>::new());
    while let Some(packet) = format.next_packet().unwrap() {
        decoder.decode(&packet).unwrap().copy_to_vec_interleaved(&mut packet_samples);
        samples.extend(&packet_samples);
    }
    samples
}
