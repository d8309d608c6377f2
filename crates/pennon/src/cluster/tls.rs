//! The certificates of an encrypted cluster, and plain words for a handshake that fails.

use std::error::Error as StdError;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CertificateError, RootCertStore};
use tonic::codegen::http::HeaderMap;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::{Certificate, ClientTlsConfig, Identity, Server, ServerTlsConfig};

use super::network::{PATIENCE, causes};
use crate::{Error, Result};

/// The largest PEM file. Authorities travel in a header, which must stay small.
const MOST_PEM_BYTES: usize = 64 << 10;
/// Room for the authorities in Base64, and for the other headers.
pub(super) const MOST_HEADER_BYTES: u32 = 2 * MOST_PEM_BYTES as u32;
const HEADER: &str = "pennon-authorities-bin";

/// The certificates, in PEM form, that vouch for workers.
///
/// A coordinator sends its own with each plan, and workers check one another against those. That
/// gives it no new power, since it also tells them which addresses to call.
#[derive(Clone, Default, Hash, PartialEq, Eq)]
pub(super) struct Authorities(Bytes);

impl Authorities {
    pub(super) fn read(path: &Path) -> Result<Self> {
        read_certificates(path).map(|pem| Self(pem.into()))
    }

    pub(super) fn to_headers(&self) -> HeaderMap {
        let mut metadata = MetadataMap::new();
        metadata.insert_bin(HEADER, MetadataValue::from_bytes(&self.0));
        metadata.into_headers()
    }

    pub(super) fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let metadata = MetadataMap::from_headers(headers.clone());
        metadata.get_bin(HEADER)?.to_bytes().ok().map(Self)
    }

    pub(super) fn client(&self) -> ClientTlsConfig {
        ClientTlsConfig::new()
            .ca_certificate(Certificate::from_pem(&self.0))
            .timeout(PATIENCE)
    }
}

/// A server that speaks only TLS.
pub(super) fn server(certificate: &Path, key: &Path) -> Result<Server> {
    let identity = Identity::from_pem(read_certificates(certificate)?, read_key(key)?);
    let config = ServerTlsConfig::new().identity(identity).timeout(PATIENCE);
    Server::builder().tls_config(config).map_err(|error| {
        let (key, certificate) = (key.display(), certificate.display());
        Error::invalid(match failure_in(&error) {
            Some(rustls::Error::InconsistentKeys(_)) => {
                format!("{key} is not the key of the first certificate in {certificate}")
            }
            _ => {
                let cause = causes(&error).last().unwrap_or(&error);
                format!("cannot use {certificate} with the key {key}: {cause}")
            }
        })
    })
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let mut pem = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MOST_PEM_BYTES as u64 + 1).read_to_end(&mut pem))
        .map_err(|error| Error::io("read", path.display(), &error))?;
    if pem.len() > MOST_PEM_BYTES {
        return Err(Error::invalid(format!(
            "{} is larger than {} KiB: keep only the cluster's own certificates in it",
            path.display(),
            MOST_PEM_BYTES >> 10
        )));
    }
    let byte_order_mark = "\u{feff}".as_bytes();
    Ok(pem.strip_prefix(byte_order_mark).unwrap_or(&pem).to_vec())
}

/// Checks the file here, since tonic would pass over what it can't parse and then trust nobody.
fn read_certificates(path: &Path) -> Result<Vec<u8>> {
    let pem = read_pem(path)?;
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(&pem)
        .collect::<std::result::Result<_, _>>()
        .unwrap_or_default();
    let (sound, _) = RootCertStore::empty().add_parsable_certificates(certificates);
    if sound == 0 {
        let path = path.display();
        return Err(Error::invalid(format!(
            "{path} is not a file of certificates in PEM form"
        )));
    }
    Ok(pem)
}

fn read_key(path: &Path) -> Result<Vec<u8>> {
    let pem = read_pem(path)?;
    if PrivateKeyDer::from_pem_slice(&pem).is_err() {
        let path = path.display();
        return Err(Error::invalid(format!(
            "{path} is not a private key in PEM form, without a passphrase"
        )));
    }
    Ok(pem)
}

/// The failure of TLS itself that lies behind an error, if one does.
pub(super) fn failure_in<'a>(error: &'a (dyn StdError + 'static)) -> Option<&'a rustls::Error> {
    causes(error).find_map(|cause| match cause.downcast_ref::<io::Error>() {
        // An I/O error leaves the error that it wraps out of the chain of sources.
        Some(wrapper) => failure_in(wrapper.get_ref()?),
        None => cause.downcast_ref(),
    })
}

/// What is wrong with a worker, to follow its name.
pub(super) fn explain(failure: &rustls::Error) -> String {
    use rustls::Error::{InvalidCertificate, InvalidMessage};
    match failure {
        InvalidMessage(_) => "does not speak TLS: start it with --tls-cert and --tls-key".into(),
        InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "has a certificate that no authority in --tls-ca has signed".into()
        }
        // rustls has no variant for this, and `openssl req -x509` makes such a one by default.
        InvalidCertificate(problem) if problem.to_string().contains("CaUsedAsEndEntity") => {
            "has an authority's certificate, and needs one with basicConstraints=CA:FALSE".into()
        }
        InvalidCertificate(problem) => format!("has the wrong certificate: {problem}"),
        _ => format!("failed at TLS: {failure}"),
    }
}
