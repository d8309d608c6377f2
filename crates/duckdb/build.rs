//! Compiles the shim and the guard of COPY against the headers in `libduckdb-sys`. DuckDB itself is
//! not built.

use std::env;
use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const SOURCES: [&str; 5] = ["conditions", "scan", "optimizer", "aggregate", "top_n"];
const INCLUDES: [&str; 4] = [
    "src/include",
    "third_party/fmt/include",
    "third_party/utf8proc/include",
    "third_party/re2",
];

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=shim");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    unpack_headers(&out)?;
    // Reading DuckDB's headers takes most of the time, so the sources are compiled as one.
    let combined = out.join("shim.cpp");
    let includes = SOURCES.map(|name| format!("#include \"{name}.cpp\"\n"));
    fs::write(&combined, includes.concat())?;
    compile(&out, &combined, "shim.so", &[])?;
    // Without their checks, DuckDB's smart pointers need none of its symbols.
    let self_contained = [
        "-DDUCKDB_DEBUG_NO_SAFETY",
        "-Wl,--gc-sections",
        "-Wl,--no-undefined",
    ];
    compile(
        &out,
        Path::new("shim/copy_guard.cpp"),
        "copy_guard.so",
        &self_contained,
    )
}

fn compile(out: &Path, source: &Path, library: &str, flags: &[&str]) -> Result<()> {
    let mut compiler = cc::Build::new()
        .cpp(true)
        .std("c++17")
        .debug(false)
        .try_get_compiler()?
        .to_command();
    compiler.args([
        "-shared",
        "-s",
        "-DNDEBUG",
        "-fvisibility=hidden",
        "-fvisibility-inlines-hidden",
        "-Wno-unused-parameter",
        "-Ishim",
    ]);
    for folder in INCLUDES {
        compiler
            .arg("-isystem")
            .arg(out.join("duckdb").join(folder));
    }
    output_of(
        compiler
            .args(flags)
            .arg(source)
            .arg("-o")
            .arg(out.join(library)),
    )
    .map(drop)
}

/// The crate tells its dependents where the headers are only if it builds DuckDB, so Cargo is
/// asked.
fn unpack_headers(out: &Path) -> Result<()> {
    let arguments = [
        "metadata",
        "--format-version=1",
        "--locked",
        "--filter-platform",
        &env::var("TARGET")?,
    ];
    let metadata: serde_json::Value = serde_json::from_slice(&output_of(
        Command::new(env::var("CARGO")?).args(arguments),
    )?)?;
    let package = metadata["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|package| package["name"] == "libduckdb-sys");
    let manifest = package
        .and_then(|package| package["manifest_path"].as_str())
        .ok_or("libduckdb-sys is missing")?;
    let archive = flate2::read::GzDecoder::new(File::open(
        Path::new(manifest).with_file_name("duckdb.tar.gz"),
    )?);
    for entry in tar::Archive::new(archive).entries()? {
        let mut entry = entry?;
        if entry
            .path()?
            .extension()
            .is_some_and(|ending| ending == "h" || ending == "hpp")
        {
            entry.unpack_in(out)?;
        }
    }
    Ok(())
}

fn output_of(command: &mut Command) -> Result<Vec<u8>> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    if output.status.success() {
        Ok(output.stdout)
    } else {
        Err(format!("{command:?} failed").into())
    }
}
