//! Lance joins the dictionaries that go into one file, and cannot read the file if they outgrow the column's codes.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Schema};
use arrow::row::{RowConverter, SortField};
use foldhash::HashSet;
use pennon_format::Result;

/// The values that one fragment has in each column with narrow codes: its position, its limit, and those values.
pub(super) struct Dictionaries(Vec<(usize, usize, Values)>);

type Values = HashSet<Box<[u8]>>;

impl Dictionaries {
    pub(super) fn of(schema: &Schema) -> Self {
        let limit = |data_type: &DataType| match data_type {
            DataType::Dictionary(code, _) => {
                let bytes = code.primitive_width().filter(|&bytes| bytes <= 2)?;
                Some(1 << (8 * bytes - usize::from(code.is_signed_integer())))
            }
            _ => None,
        };
        let columns = schema.fields().iter().enumerate();
        Self(
            columns
                .filter_map(|(column, field)| {
                    Some((column, limit(field.data_type())?, HashSet::default()))
                })
                .collect(),
        )
    }

    /// Adds a batch's values, and says whether they all still fit.
    pub(super) fn admit(&mut self, batch: &RecordBatch) -> Result<bool> {
        for (column, _, seen) in &mut self.0 {
            let Some(values) = batch
                .column(*column)
                .as_any_dictionary_opt()
                .map(|codes| codes.values())
            else {
                continue;
            };
            let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
            seen.extend(
                converter
                    .convert_columns(std::slice::from_ref(values))?
                    .iter()
                    .map(|value| value.data().into()),
            );
        }
        Ok(self.0.iter().all(|(_, limit, seen)| seen.len() <= *limit))
    }
}
