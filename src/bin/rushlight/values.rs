//! Flag values that take more than a `parse()`.

use std::str::FromStr;

use rushlight::output::Format;
use rushlight::{Device, Precision, Task};

/// A value, or `None` spelt out to turn a default off.
#[derive(Clone, Copy)]
pub struct Optional<T>(pub Option<T>);

impl<T: FromStr> FromStr for Optional<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        if text.eq_ignore_ascii_case("none") {
            Ok(Self(None))
        } else {
            text.parse().map(|value| Self(Some(value)))
        }
    }
}

/// Values with commas between them. It may be empty.
#[derive(Clone)]
pub struct List<T>(pub Vec<T>);

impl<T: FromStr> FromStr for List<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        text.split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .map(str::parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// A token id, or `None` for the model's own list.
#[derive(Clone, Copy)]
pub struct Suppressed(pub Option<u32>);

impl FromStr for Suppressed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "-1" {
            Ok(Self(None))
        } else {
            text.parse().map(|id| Self(Some(id))).or(Err("expected token ids, or -1"))
        }
    }
}

pub fn device(text: &str) -> Result<Device, &'static str> {
    match text {
        "auto" => Ok(Device::Auto),
        "cpu" => Ok(Device::Cpu),
        "cuda" => Ok(Device::Cuda(0)),
        _ => text
            .strip_prefix("cuda:")
            .and_then(|index| index.parse().ok())
            .map(Device::Cuda)
            .ok_or("expected auto, cpu, cuda or cuda:N"),
    }
}

pub fn logit_bias(text: &str) -> Result<(u32, f32), &'static str> {
    let pair =
        text.split_once('=').and_then(|(id, value)| id.trim().parse().ok().zip(value.trim().parse().ok()));
    pair.ok_or("expected a token id and a number, as in 11=-2.5")
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PrecisionName {
    Auto,
    F32,
    F16,
    Int8,
}

impl From<PrecisionName> for Precision {
    fn from(name: PrecisionName) -> Self {
        match name {
            PrecisionName::Auto => Self::Auto,
            PrecisionName::F32 => Self::F32,
            PrecisionName::F16 => Self::F16,
            PrecisionName::Int8 => Self::Int8,
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TaskName {
    Transcribe,
    Translate,
}

impl From<TaskName> for Task {
    fn from(name: TaskName) -> Self {
        match name {
            TaskName::Transcribe => Self::Transcribe,
            TaskName::Translate => Self::Translate,
        }
    }
}

/// The name of each format, and `all`.
pub fn format_names() -> Vec<&'static str> {
    Format::ALL.iter().map(|format| format.extension()).chain(["all"]).collect()
}
