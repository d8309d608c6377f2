//! Scans and takes, as messages. Each names its snapshot by a pin, so that all workers read the
//! same rows.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{exec_datafusion_err, not_impl_err};
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{ScalarUDF, WindowUDF};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::physical_plan::{DefaultPhysicalExtensionCodec, PhysicalExtensionCodec};
use datafusion_proto::protobuf::{self, PhysicalExprNode};
use pennon_format::TableSchema;
use pennon_scan::{Options, Preference, Scan, Window};
use pennon_sql::{ForgetExec, is_framed, is_lambda};
use pennon_table::Snapshot;
use prost::Message;

use super::datasets::Datasets;
use super::measures::Term;
use super::nearest::SentNearest;
use crate::error::{EngineResult, to_engine};
use crate::exec::{Request, ScanExec, TakeExec, new_meter};
use crate::filter::StaticFilter;
use crate::provider::Fused;

type Node = Arc<dyn ExecutionPlan>;

/// A scan or, if it has an input, a take.
#[derive(Clone, PartialEq, Message)]
struct Read {
    #[prost(string, tag = "1")]
    root: String,
    #[prost(bytes = "vec", tag = "2")]
    pin: Vec<u8>,
    #[prost(uint32, repeated, tag = "3")]
    columns: Vec<u32>,
    #[prost(message, optional, tag = "4")]
    schema: Option<protobuf::Schema>,
    #[prost(bool, tag = "5")]
    fast_decode: bool,
    #[prost(bool, tag = "6")]
    pruning: bool,
    #[prost(uint32, tag = "7")]
    partitions: u32,
    #[prost(uint64, tag = "8")]
    share_start: u64,
    #[prost(uint64, tag = "9")]
    share_end: u64,
    #[prost(message, optional, tag = "10")]
    filter: Option<PhysicalExprNode>,
    #[prost(uint32, repeated, tag = "11")]
    filter_columns: Vec<u32>,
    #[prost(uint32, optional, tag = "12")]
    preferred_column: Option<u32>,
    #[prost(bool, tag = "13")]
    descending: bool,
    #[prost(bool, tag = "14")]
    nulls_first: bool,
    #[prost(bool, tag = "15")]
    is_ordered: bool,
    #[prost(uint64, tag = "16")]
    skip: u64,
    #[prost(uint64, optional, tag = "17")]
    fetch: Option<u64>,
    #[prost(bool, tag = "18")]
    is_fused: bool,
    #[prost(uint32, repeated, tag = "19")]
    keys: Vec<u32>,
    #[prost(message, repeated, tag = "20")]
    measures: Vec<Term>,
    #[prost(bool, tag = "21")]
    indices: bool,
    #[prost(message, optional, tag = "22")]
    nearest: Option<SentNearest>,
}

fn narrow(columns: &[usize]) -> Vec<u32> {
    columns.iter().map(|&column| column as u32).collect()
}

fn malformed() -> datafusion::common::DataFusionError {
    exec_datafusion_err!("a worker was sent a scan that does not fit its table")
}

/// Converts column positions from a message, and fails unless all are below `end`.
fn within(columns: &[u32], end: usize) -> EngineResult<Vec<usize>> {
    let column = |&column: &u32| {
        Some(column as usize)
            .filter(|&column| column < end)
            .ok_or_else(malformed)
    };
    columns.iter().map(column).collect()
}

/// Like [`within`], for positions that must be those of stored columns.
fn stored(columns: &[u32], table: &TableSchema) -> EngineResult<Vec<usize>> {
    let column = |&column: &u32| table.get(column as usize).map(|_| column as usize);
    columns
        .iter()
        .map(column)
        .collect::<Option<_>>()
        .ok_or_else(malformed)
}

impl Read {
    fn new(node: &Node, snapshot: &Snapshot, scan: &Scan) -> EngineResult<Self> {
        Ok(Self {
            root: snapshot.manifest.store.root().to_owned(),
            pin: snapshot.pin(),
            columns: narrow(&scan.columns),
            schema: Some(node.schema().as_ref().try_into()?),
            fast_decode: scan.options.fast_decode,
            pruning: scan.options.pruning,
            indices: scan.options.indices,
            nearest: scan.nearest.as_deref().map(SentNearest::of),
            partitions: node.output_partitioning().partition_count() as u32,
            share_start: scan.share.start,
            share_end: scan.share.end,
            preferred_column: scan.preference.map(|preference| preference.column as u32),
            descending: scan
                .preference
                .is_some_and(|preference| preference.descending),
            nulls_first: scan
                .preference
                .is_some_and(|preference| preference.nulls_first),
            skip: scan.window.skip as u64,
            fetch: scan.window.fetch.map(|fetch| fetch as u64),
            ..Self::default()
        })
    }

    fn with_request(mut self, request: &Request) -> EngineResult<Self> {
        self.is_ordered = request.is_ordered;
        if let Some(filter) = &request.filter {
            self.filter = Some(serialize_physical_expr(
                &filter.expr,
                &DefaultPhysicalExtensionCodec {},
            )?);
            self.filter_columns = narrow(&filter.columns);
        }
        if let Some(fused) = &request.fused {
            self.is_fused = true;
            self.keys = narrow(&fused.keys);
            self.measures = fused.measures.iter().map(Term::of).collect();
        }
        Ok(self)
    }

    fn schema(&self) -> EngineResult<SchemaRef> {
        Ok(Arc::new(Schema::try_from(
            self.schema.as_ref().ok_or_else(malformed)?,
        )?))
    }

    fn scan(&self, snapshot: &Snapshot) -> EngineResult<Scan> {
        let table = snapshot.schema();
        let descending = self.descending;
        let nulls_first = self.nulls_first;
        let preferred = stored(self.preferred_column.as_slice(), table)?;
        Ok(Scan {
            preference: preferred.first().map(|&column| Preference {
                column,
                descending,
                nulls_first,
            }),
            window: Window {
                skip: self.skip as usize,
                fetch: self.fetch.map(|fetch| fetch as usize),
            },
            options: Options {
                fast_decode: self.fast_decode,
                pruning: self.pruning,
                indices: self.indices,
            },
            nearest: self
                .nearest
                .as_ref()
                .and_then(|sent| sent.nearest(table))
                .map(Arc::new),
            share: self.share_start..self.share_end,
            ..snapshot.scan(within(&self.columns, table.positions())?)
        })
    }

    fn request(&self, snapshot: Arc<Snapshot>, context: &TaskContext) -> EngineResult<Request> {
        let table = snapshot.schema();
        let filter = |expr| {
            let columns = stored(&self.filter_columns, table)?;
            let schema = table.project(&columns);
            let expr =
                parse_physical_expr(expr, context, &schema, &DefaultPhysicalExtensionCodec {})?;
            // Serialization loses the overflow checks on arithmetic, so they are added again.
            EngineResult::Ok(StaticFilter {
                table: table.clone(),
                columns,
                expr: pennon_sql::checked(expr)?,
            })
        };
        let fused = || {
            let schema = self.schema()?;
            let keys = stored(&self.keys, table)?;
            let types = schema
                .fields()
                .iter()
                .skip(keys.len())
                .map(|field| field.data_type().clone());
            let measures = self
                .measures
                .iter()
                .zip(types)
                .map(|(term, data_type)| Some((term.measure()?, data_type)));
            let measures = measures.collect::<Option<_>>().ok_or_else(malformed)?;
            Fused::new(table, (keys, Vec::new()), measures, String::new()).ok_or_else(malformed)
        };
        let filter = self.filter.as_ref().map(filter).transpose()?;
        let fused = self.is_fused.then(fused).transpose()?;
        Ok(Request {
            snapshot,
            filter,
            is_ordered: self.is_ordered,
            fused,
        })
    }
}

/// Fails unless a scan's filter survives serialization unchanged.
pub(super) fn check_filter(request: &Request, context: &TaskContext) -> EngineResult<()> {
    let Some(filter) = &request.filter else {
        return Ok(());
    };
    let schema = filter.table.project(&filter.columns);
    let sent = serialize_physical_expr(&filter.expr, &DefaultPhysicalExtensionCodec {})?;
    let received = parse_physical_expr(&sent, context, &schema, &DefaultPhysicalExtensionCodec {})?;
    if received.to_string() == filter.expr.to_string() {
        Ok(())
    } else {
        not_impl_err!("this filter on a worker")
    }
}

/// Encodes and decodes Pennon's plan nodes. Holds `None` on a coordinator, which only encodes.
pub(super) struct Codec(pub(super) Option<Arc<Datasets>>);

impl fmt::Debug for Codec {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Codec")
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, node: Node, buffer: &mut Vec<u8>) -> EngineResult<()> {
        // `ForgetExec` has no state, and is the only node encoded as an empty message.
        if node.is::<ForgetExec>() {
            return Ok(());
        }
        let read = if let Some(scan) = node.downcast_ref::<ScanExec>() {
            Read::new(&node, &scan.request.snapshot, &scan.plan.scan)?
                .with_request(&scan.request)?
        } else if let Some(take) = node.downcast_ref::<TakeExec>() {
            Read::new(&node, &take.snapshot, &take.scan)?
        } else {
            return not_impl_err!("{} on a worker", node.name());
        };
        let bytes = read.encode_to_vec();
        // Protobuf limits nesting only when decoding, so check now that a worker can decode this.
        Read::decode(&bytes[..]).map_err(|error| exec_datafusion_err!("{error}"))?;
        buffer.extend(bytes);
        Ok(())
    }

    fn try_encode_udf(&self, function: &ScalarUDF, _: &mut Vec<u8>) -> EngineResult<()> {
        if is_lambda(function) {
            not_impl_err!("a lambda or TRY on a worker")
        } else {
            Ok(())
        }
    }

    fn try_encode_udwf(&self, function: &WindowUDF, _: &mut Vec<u8>) -> EngineResult<()> {
        if is_framed(function) {
            not_impl_err!("this frame of {} on a worker", function.name())
        } else {
            Ok(())
        }
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Node],
        context: &TaskContext,
    ) -> EngineResult<Node> {
        if let ([], [input]) = (bytes, inputs) {
            return Ok(ForgetExec::over(input.clone()));
        }
        let (read, datasets) = Read::decode(bytes)
            .ok()
            .zip(self.0.as_ref())
            .ok_or_else(malformed)?;
        let snapshot = datasets
            .snapshot(&read.root, &read.pin)
            .map_err(to_engine)?;
        let scan = read.scan(&snapshot)?;
        let config = context.session_config();
        if let [input] = inputs {
            return Ok(Arc::new(TakeExec::new(
                input.clone(),
                snapshot,
                scan.into(),
                read.schema()?,
                new_meter(config),
            )));
        }
        let request = read.request(snapshot, context)?;
        let filter = request
            .filter
            .as_ref()
            .map(StaticFilter::predicate)
            .unwrap_or_default();
        let scan = ScanExec::new(request, Scan { filter, ..scan }, config).map_err(to_engine)?;
        Ok(Arc::new(scan.with_partitions(read.partitions as usize)))
    }
}
