//! `to_timestamp` and its kin. Given a column of text, DataFusion's leave out the zone that their type promises.

use std::sync::Arc;

use arrow::array::{Array, make_array};
use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::functions::datetime;
use datafusion::logical_expr::{
    ColumnarValue, Documentation, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

pub(super) fn all() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let stock = datetime::functions()
        .into_iter()
        .filter(|function| function.name().starts_with("to_timestamp"));
    stock.map(|function| Arc::new(Zoned(Arc::unwrap_or_clone(function)).into()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Zoned(ScalarUDF);

impl ScalarUDFImpl for Zoned {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.0.return_type(types)
    }

    fn with_updated_config(&self, options: &ConfigOptions) -> Option<ScalarUDF> {
        self.0
            .inner()
            .with_updated_config(options)
            .map(|updated| Self(updated).into())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let promised = args.return_type().clone();
        Ok(match self.0.inner().invoke_with_args(args)? {
            ColumnarValue::Array(instants) if *instants.data_type() != promised => make_array(
                instants
                    .to_data()
                    .into_builder()
                    .data_type(promised)
                    .build()?,
            )
            .into(),
            other => other,
        })
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.0.documentation()
    }
}
