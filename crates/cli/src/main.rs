//! The `pennon` binary.

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // SAFETY: the process has no other thread yet that could read the environment.
    let set_variable = |name: &str, value: &str| unsafe { std::env::set_var(name, value) };
    pennon_cli::main(std::env::args_os(), set_variable).into()
}
