//! The `rushlight` command.

fn main() -> std::process::ExitCode {
    rushlight::command::main(&std::env::args_os().collect::<Vec<_>>()).into()
}
