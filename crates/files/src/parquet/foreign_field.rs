//! Removes Dremio's own field from a footer.
//!
//! The field has the number that the format later gave to a Bloom filter's length. Thrift's readers
//! skip a field of an unexpected type, but the `parquet` crate's reader doesn't check the type, and
//! fails.

use thrift::protocol::{
    TCompactInputProtocol, TCompactOutputProtocol, TInputProtocol, TOutputProtocol, TType,
};

use crate::error::Fallible;

/// The fields `row_groups`, `columns`, `meta_data` and `bloom_filter_length`.
const BLOOM_FILTER_LENGTH: [i16; 4] = [4, 1, 3, 15];
const MOST_DEPTH: usize = 32;

pub(super) fn remove(footer: &[u8]) -> Fallible<Vec<u8>> {
    let mut copy = Vec::new();
    let mut copier = Copier {
        input: TCompactInputProtocol::new(footer),
        output: TCompactOutputProtocol::new(&mut copy),
        path: Vec::new(),
    };
    copier.value(TType::Struct, 0)?;
    drop(copier);
    Ok(copy)
}

struct Copier<'a> {
    input: TCompactInputProtocol<&'a [u8]>,
    output: TCompactOutputProtocol<&'a mut Vec<u8>>,
    /// The numbers of the fields that lead to the current value.
    path: Vec<i16>,
}

impl Copier<'_> {
    fn value(&mut self, kind: TType, depth: usize) -> Fallible<()> {
        let Self { input, output, .. } = self;
        match kind {
            _ if depth > MOST_DEPTH => return Err("the footer is nested too deeply".into()),
            TType::Bool => output.write_bool(input.read_bool()?)?,
            TType::I08 => output.write_i8(input.read_i8()?)?,
            TType::I16 | TType::I32 | TType::I64 => output.write_i64(input.read_i64()?)?,
            TType::Double => output.write_double(input.read_double()?)?,
            TType::String => output.write_bytes(&input.read_bytes()?)?,
            TType::List => {
                let list = input.read_list_begin()?;
                output.write_list_begin(&list)?;
                (0..list.size).try_for_each(|_| self.value(list.element_type, depth + 1))?;
            }
            TType::Struct => self.fields(depth)?,
            other => return Err(format!("the footer has a value of the type {other}").into()),
        }
        Ok(())
    }

    fn fields(&mut self, depth: usize) -> Fallible<()> {
        self.input.read_struct_begin()?;
        self.output
            .write_struct_begin(&thrift::protocol::TStructIdentifier::new(""))?;
        loop {
            let field = self.input.read_field_begin()?;
            let Some(number) = field.id else { break };
            self.path.push(number);
            if self.path == BLOOM_FILTER_LENGTH && field.field_type != TType::I32 {
                self.input.skip(field.field_type)?;
            } else {
                self.output.write_field_begin(&field)?;
                self.value(field.field_type, depth + 1)?;
            }
            self.path.pop();
        }
        self.input.read_struct_end()?;
        self.output.write_field_stop()?;
        Ok(self.output.write_struct_end()?)
    }
}
