"""The sizes of Whisper's input, where programs written for faster-whisper look for them."""


class FeatureExtractor:
    sampling_rate = 16_000
    hop_length = 160
    chunk_length = 30
    n_samples = chunk_length * sampling_rate
    nb_max_frames = n_samples // hop_length
    time_per_frame = hop_length / sampling_rate
