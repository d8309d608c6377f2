//! Reads the statistics of row groups, leaving out any that a writer may have got wrong.

use arrow::array::BooleanArray;
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{ColumnOrder, SortOrder, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use crate::error::Fallible;
use crate::statistics::{ColumnStatistics, value_type};

/// The statistics of a top-level column, in the type that the file gives it.
pub(super) fn read(
    footer: &ArrowReaderMetadata,
    column: usize,
) -> Fallible<Option<ColumnStatistics>> {
    let schema = footer.schema();
    let field = schema.field(column);
    let file = footer.metadata().file_metadata();
    // The converter finds a column by its name, which an earlier column may share.
    if schema.index_of(field.name())? != column
        || file.created_by().is_some_and(is_early_parquet_cpp)
    {
        return Ok(None);
    }
    let converter = StatisticsConverter::try_new(field.name(), schema, footer.parquet_schema())?;
    let converter = converter.with_missing_null_counts_as_zero(false);
    // A nested column has no leaf of its own.
    let Some(leaf) = converter.parquet_column_index() else {
        return Ok(None);
    };
    let groups = footer.metadata().row_groups();
    let order = file.column_order(leaf);
    let is_doubtful = groups
        .iter()
        .map(|group| !has_sound_bounds(group.column(leaf), order, field.data_type()));
    let is_doubtful = BooleanArray::from(is_doubtful.collect::<Vec<_>>());
    Ok(Some(ColumnStatistics {
        mins: nullif(&converter.row_group_mins(groups)?, &is_doubtful)?,
        maxes: nullif(&converter.row_group_maxes(groups)?, &is_doubtful)?,
        null_counts: converter.row_group_null_counts(groups)?,
    }))
}

/// Before Arrow 6, its C++ writer could misorder decimals and miscount the NULLs of dictionaries.
fn is_early_parquet_cpp(created_by: &str) -> bool {
    match created_by.strip_prefix("parquet-cpp-arrow version ") {
        Some(version) => version
            .split('.')
            .next()
            .and_then(|major| major.parse().ok())
            .is_none_or(|major: u32| major < 6),
        None => created_by.starts_with("parquet-cpp"),
    }
}

/// Whether the writer compared the chunk's values as a query does.
fn has_sound_bounds(chunk: &ColumnChunkMetaData, order: ColumnOrder, data_type: &DataType) -> bool {
    let Some(statistics) = chunk.statistics() else {
        return false;
    };
    let is_signed = chunk.column_descr().sort_order() == SortOrder::SIGNED;
    // Unless a file says otherwise, its writer compared all numbers and bytes as signed.
    let follows_type = !statistics.is_min_max_deprecated()
        && matches!(
            order,
            ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::SIGNED | SortOrder::UNSIGNED)
        );
    match chunk.column_type() {
        _ if order == ColumnOrder::UNKNOWN => false,
        Type::BOOLEAN => true,
        // The file's Arrow schema may read a signed column as unsigned, or the reverse.
        Type::INT32 | Type::INT64 if value_type(data_type).is_unsigned_integer() => {
            !is_signed && follows_type
        }
        Type::INT32 | Type::INT64 => is_signed,
        // Only decimals are signed here, and writers have misordered those of differing lengths.
        Type::BYTE_ARRAY => follows_type && !is_signed,
        // A decimal that was shortened is another number.
        Type::FIXED_LEN_BYTE_ARRAY => {
            let width = usize::try_from(chunk.column_descr().type_length()).ok();
            let bounds = [statistics.min_bytes_opt(), statistics.max_bytes_opt()];
            follows_type && bounds.iter().all(|bound| bound.map(<[u8]>::len) == width)
        }
        // INT96 has no defined order, and the bounds of floats leave out NaN.
        Type::INT96 | Type::FLOAT | Type::DOUBLE => false,
    }
}
