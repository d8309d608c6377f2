//! Text that is packed with gzip or Zstandard.

use std::fmt;
use std::io::{self, Read, Write};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

/// How a whole file of text is packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// gzip, in one member or several.
    Gzip,
    /// Zstandard, in one frame or several.
    Zstd,
}

impl Compression {
    /// The compression that a name or an extension stands for, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// The compression that the path's last extension stands for.
    pub fn of_path(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.to_str()?)
    }

    /// The usual extension.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
        }
    }

    fn of_start(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            // Parallel compressors start with a frame that is to be skipped.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
        })
    }
}

/// The extension that tells a file's format, in lower case: `csv` for both `a.CSV` and `a.csv.gz`.
pub fn format_extension(path: &Path) -> Option<String> {
    let unpacked = match Compression::of_path(path) {
        Some(_) => Path::new(path.file_stem()?),
        None => path,
    };
    Some(unpacked.extension()?.to_str()?.to_lowercase())
}

/// How many bytes tell the compression.
const MAGIC_BYTES: usize = 4;

/// Unpacks a reader if its first bytes show that it is packed. Nothing is read before it is asked
/// for.
pub(crate) struct Decoder {
    reader: Box<dyn Read + Send>,
    has_started: bool,
    /// What the file's name says, until the first bytes settle it.
    compression: Option<Compression>,
}

impl Decoder {
    pub fn new(name: &str, reader: impl Read + Send + 'static) -> Self {
        Self {
            reader: Box::new(reader),
            has_started: false,
            compression: Compression::of_path(Path::new(name)),
        }
    }

    /// Reads up to `bytes`, and puts them back behind the decoder that they call for.
    fn start(&mut self, bytes: usize) -> io::Result<()> {
        let mut start = vec![0; bytes.max(MAGIC_BYTES)];
        let count = self.reader.read(&mut start)?;
        start.truncate(count);
        // No magic number has a line end, so a short first row is not held back.
        if (1..MAGIC_BYTES).contains(&count) && !start.contains(&b'\n') {
            let missing = (MAGIC_BYTES - count) as u64;
            self.reader.by_ref().take(missing).read_to_end(&mut start)?;
        }
        // A packed file that is cut off inside its magic number must not pass for text.
        let by_name = self.compression.filter(|_| start.len() < MAGIC_BYTES);
        self.compression = Compression::of_start(&start).or(by_name);
        let rest = std::mem::replace(&mut self.reader, Box::new(io::empty()));
        let whole = io::Cursor::new(start).chain(rest);
        self.reader = match self.compression {
            None => Box::new(whole),
            Some(Compression::Gzip) => Box::new(MultiGzDecoder::new(whole)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::new(whole)?),
        };
        self.has_started = true;
        Ok(())
    }
}

impl Read for Decoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_started {
            self.start(buffer.len())?;
        }
        let outcome = self.reader.read(buffer);
        outcome.map_err(|error| match self.compression {
            Some(compression) if crate::error::is_damage(&error) => io::Error::new(
                io::ErrorKind::InvalidData,
                format!("its {compression} data is truncated or damaged ({error})"),
            ),
            _ => error,
        })
    }
}

/// A writer that may pack what it is given. The output is complete only after [`Encoder::finish`].
pub struct Encoder<W: Write>(Packing<W>);

enum Packing<W: Write> {
    None(W),
    Gzip(GzEncoder<W>),
    Zstd(zstd::Encoder<'static, W>),
}

impl<W: Write> Encoder<W> {
    /// Packs at the default level of the `gzip` and `zstd` commands, and with their checksums.
    pub fn new(compression: Option<Compression>, sink: W) -> io::Result<Self> {
        Ok(Self(match compression {
            None => Packing::None(sink),
            Some(Compression::Gzip) => {
                Packing::Gzip(GzEncoder::new(sink, flate2::Compression::default()))
            }
            Some(Compression::Zstd) => {
                let mut encoder = zstd::Encoder::new(sink, zstd::DEFAULT_COMPRESSION_LEVEL)?;
                encoder.include_checksum(true)?;
                Packing::Zstd(encoder)
            }
        }))
    }

    /// Ends the packed data, and flushes.
    pub fn finish(self) -> io::Result<()> {
        match self.0 {
            Packing::None(mut sink) => sink.flush(),
            Packing::Gzip(encoder) => encoder.finish()?.flush(),
            Packing::Zstd(encoder) => encoder.finish()?.flush(),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.0 {
            Packing::None(sink) => sink,
            Packing::Gzip(encoder) => encoder,
            Packing::Zstd(encoder) => encoder,
        }
    }
}

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
