//! Stands in for the `protobuf-src` crate, so that a build needs neither cmake nor an installed
//! protoc.

/// The path of a protoc that runs on this machine.
pub fn protoc() -> std::path::PathBuf {
    protoc_bin_vendored::protoc_bin_path().expect("no prebuilt protoc for this platform")
}
