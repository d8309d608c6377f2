//! Protobuf messages as lists of raw fields, to preserve fields that our Lance release would drop.

use prost::encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint, skip_field};

use crate::Result;
use crate::error::parse;

#[derive(Clone, Copy)]
pub(crate) struct WireField<'a> {
    pub(crate) tag: u32,
    /// The whole encoded field, including its key.
    whole: &'a [u8],
    /// The field's value, without its key or length prefix.
    pub(crate) payload: &'a [u8],
}

pub(crate) fn fields(message: &[u8]) -> Result<Vec<WireField<'_>>> {
    parse(|| {
        let mut rest = message;
        let mut fields = Vec::new();
        while !rest.is_empty() {
            let start = rest;
            let (tag, wire_type) = decode_key(&mut rest)?;
            let mut payload = rest;
            skip_field(wire_type, tag, &mut rest, Default::default())?;
            if wire_type == WireType::LengthDelimited {
                decode_varint(&mut payload)?;
            }
            fields.push(WireField {
                tag,
                whole: &start[..start.len() - rest.len()],
                payload: &payload[..payload.len() - rest.len()],
            });
        }
        Ok::<_, prost::DecodeError>(fields)
    })
}

/// The payloads of a repeated field.
pub(crate) fn repeated(message: &[u8], tag: u32) -> Result<Vec<&[u8]>> {
    Ok(fields(message)?
        .into_iter()
        .filter(|field| field.tag == tag)
        .map(|field| field.payload)
        .collect())
}

/// The fields of `new` whose tags are `changed`, and all the other fields of `old`.
pub(crate) fn splice(new: &[u8], old: &[u8], changed: impl Fn(u32) -> bool) -> Result<Vec<u8>> {
    let taken = fields(new)?.into_iter().filter(|field| changed(field.tag));
    let kept = fields(old)?.into_iter().filter(|field| !changed(field.tag));
    Ok(taken
        .chain(kept)
        .map(|field| field.whole)
        .collect::<Vec<_>>()
        .concat())
}

pub(crate) fn append(message: &mut Vec<u8>, tag: u32, payload: &[u8]) {
    encode_key(tag, WireType::LengthDelimited, message);
    encode_varint(payload.len() as u64, message);
    message.extend_from_slice(payload);
}
