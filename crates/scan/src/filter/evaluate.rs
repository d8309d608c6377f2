//! Narrows a selection by one predicate.

use std::sync::Arc;

use foldhash::HashMap;
use pennon_format::{
    ColumnReader, Dictionary, Piece, Plain, Result, Selection, Strings, Values, ZONE_ROWS, to_array,
};

use super::kernels::{Rows, keep_codes, keep_values};
use crate::predicate::{Matcher, Test, Verdict};
use crate::reader::Reader;
use crate::zones::Zone;
use crate::{Opaque, Predicate};

/// Which values of a dictionary pass.
struct Answers {
    dictionary: u64,
    /// A bit for each value. `None` if the condition raised an error on some value. That value may
    /// belong to no selected row, so the rows are then evaluated directly.
    values: Option<Vec<u32>>,
    nulls_pass: bool,
}

/// Applies predicates, and caches each condition's answers for the last dictionary that it saw.
#[derive(Default)]
pub(crate) struct Evaluator {
    tests: HashMap<u64, Answers>,
    /// Keyed by the condition's address. Holding the `Arc` keeps that address from being reused.
    opaques: Vec<(Arc<dyn Opaque>, Answers)>,
}

impl Evaluator {
    pub(super) fn forget(&mut self) {
        *self = Self::default();
    }

    /// Removes the rows that fail the predicate from `selection`.
    pub(crate) fn keep(
        &mut self,
        predicate: &Predicate,
        reader: &mut Reader,
        selection: &mut Selection,
    ) -> Result<()> {
        if selection.is_empty() {
            return Ok(());
        }
        match predicate {
            Predicate::All(terms) => terms
                .iter()
                .try_for_each(|term| self.keep(term, reader, selection)),
            Predicate::Any(terms) => {
                let mut undecided = selection.clone();
                for term in terms {
                    let mut passing = undecided.clone();
                    self.keep(term, reader, &mut passing)?;
                    undecided.remove(&passing);
                }
                selection.remove(&undecided);
                Ok(())
            }
            Predicate::Test(test) => self.keep_tested(test, reader, selection),
            Predicate::Opaque(opaque) if self.keep_by_dictionary(opaque, reader, selection)? => {
                Ok(())
            }
            Predicate::Opaque(opaque) => keep_by_rows(opaque.as_ref(), reader, selection),
        }
    }

    fn keep_tested(
        &mut self,
        test: &Test,
        reader: &mut Reader,
        kept: &mut Selection,
    ) -> Result<()> {
        let mut narrowing = None;
        if test.uses_statistics() {
            reader.learn(test.column, test.order, kept)?;
            let zone = reader.zone(test.column, kept.zone());
            match zone.map_or(Verdict::Unknown, |zone| test.verdict(zone)) {
                Verdict::All => return Ok(()),
                Verdict::None => {
                    *kept = Selection::none(kept.zone());
                    return Ok(());
                }
                Verdict::Unknown => {
                    narrowing = zone
                        .filter(|_| test.set().is_some_and(|set| set.cuts.len() > 2))
                        .cloned()
                }
            }
        }
        let selection = kept.clone();
        let column = reader.decoding(test.column, &selection)?;
        // A string that is handed over as empty may lie outside the zone's bounds.
        let zone = narrowing.as_ref().filter(|_| test.affixes.is_none());
        self.keep_in_column(test, column, zone, kept)?;
        if kept.is_empty() {
            reader.note_miss(test, &selection)
        } else {
            Ok(())
        }
    }

    /// Tests the selected rows of a column. The bounds of their `zone`, if given, only save time.
    pub(crate) fn keep_in_column(
        &mut self,
        test: &Test,
        column: &mut ColumnReader,
        zone: Option<&Zone>,
        kept: &mut Selection,
    ) -> Result<()> {
        let selection = kept.clone();
        let Matcher::AnyItem { item, negated } = &test.values else {
            return column.visit_sifted(&selection, test.affixes.as_ref(), &mut |piece| {
                self.keep_in_piece(test, &piece, zone, kept);
                Ok(())
            });
        };
        let keep = &mut |piece: &Piece, kept: &mut _| self.keep_in_piece(item, piece, None, kept);
        let (found, nulls) = column
            .any_item(&selection, item.affixes.as_ref(), keep)?
            .into_parts();
        let passed = if *negated { !&found } else { found };
        kept.retain(&nulls.map_or(passed.clone(), |nulls| &passed & nulls.inner()));
        Ok(())
    }

    fn keep_in_piece(
        &mut self,
        test: &Test,
        piece: &Piece,
        zone: Option<&Zone>,
        kept: &mut Selection,
    ) {
        let rows = Rows {
            piece,
            nulls_pass: test.nulls_pass,
            kept,
        };
        match piece.values {
            Values::Plain(values) => keep_values(rows, values, test, zone),
            Values::Coded { dictionary, codes } => {
                let known = self.tests.get(&test.id);
                if known.is_none_or(|known| known.dictionary != dictionary.id()) {
                    self.tests.insert(test.id, answer_test(test, dictionary));
                }
                let passing = self.tests[&test.id].values.as_deref();
                keep_codes(rows, codes, passing.unwrap_or_default());
            }
        }
    }

    /// Evaluates a one-column condition once for each dictionary value, and filters by code.
    /// Returns false, with `kept` unchanged, unless the rows share a dictionary that is worth
    /// evaluating whole.
    fn keep_by_dictionary(
        &mut self,
        opaque: &Arc<dyn Opaque>,
        reader: &mut Reader,
        kept: &mut Selection,
    ) -> Result<bool> {
        let &[column] = opaque.columns() else {
            return Ok(false);
        };
        let Some(dictionary) = reader.column(column)?.dictionary(kept)? else {
            return Ok(false);
        };
        let is_known = |(known, answers): &(Arc<dyn Opaque>, Answers)| {
            Arc::ptr_eq(known, opaque) && answers.dictionary == dictionary.id()
        };
        if !self.opaques.iter().any(is_known) && dictionary.values().count() <= kept.count() * 16 {
            self.opaques
                .retain(|(known, _)| !Arc::ptr_eq(known, opaque));
            self.opaques.push((
                opaque.clone(),
                answer_opaque(opaque.as_ref(), reader, column, &dictionary),
            ));
        }
        let Some((
            _,
            Answers {
                values: Some(passing),
                nulls_pass,
                ..
            },
        )) = self.opaques.iter().find(|known| is_known(known))
        else {
            return Ok(false);
        };
        let selection = kept.clone();
        reader
            .decoding(column, &selection)?
            .visit(&selection, &mut |piece| {
                if let Values::Coded { codes, .. } = piece.values {
                    keep_codes(
                        Rows {
                            piece: &piece,
                            nulls_pass: *nulls_pass,
                            kept,
                        },
                        codes,
                        passing,
                    );
                }
                Ok(())
            })?;
        Ok(true)
    }
}

fn answer_test(test: &Test, dictionary: &Dictionary) -> Answers {
    let all = dictionary.values();
    let mut passing = Vec::new();
    for start in (0..all.count()).step_by(ZONE_ROWS) {
        let len = ZONE_ROWS.min(all.count() - start);
        let values = match all {
            Plain::Fixed { width, bytes } => Plain::Fixed {
                width,
                bytes: &bytes[start * width..][..len * width],
            },
            Plain::Strings(Strings { offsets, bytes }) => Plain::Strings(Strings {
                offsets: &offsets[start..=start + len],
                bytes,
            }),
        };
        let piece = Piece {
            at: 0,
            len,
            nulls: None,
            values: Values::Plain(values),
        };
        let mut kept = Selection::whole(0, len as u32);
        keep_values(
            Rows {
                piece: &piece,
                nulls_pass: false,
                kept: &mut kept,
            },
            values,
            test,
            None,
        );
        passing.extend((0..len).step_by(32).map(|at| kept.window(at, 32) as u32));
    }
    Answers {
        dictionary: dictionary.id(),
        values: Some(passing),
        nulls_pass: test.nulls_pass,
    }
}

fn answer_opaque(
    opaque: &dyn Opaque,
    reader: &Reader,
    column: usize,
    dictionary: &Dictionary,
) -> Answers {
    let field = &reader.schema.column(column).field;
    let values = dictionary.values();
    let count = values.count();
    let rows = values.count() + usize::from(field.is_nullable());
    let array = to_array(
        field.data_type(),
        (0..rows).map(|index| (index < count).then(|| values.get(index))),
    );
    let passed = array
        .and_then(|array| opaque.evaluate(vec![array], rows))
        .ok();
    let nulls_pass = passed
        .as_ref()
        .is_some_and(|passed| rows > count && passed.value(count));
    let values = passed.map(|passed| {
        let mut bits = vec![0; count.div_ceil(32)];
        passed
            .set_indices()
            .filter(|&index| index < count)
            .for_each(|index| bits[index / 32] |= 1 << (index % 32));
        bits
    });
    Answers {
        dictionary: dictionary.id(),
        values,
        nulls_pass,
    }
}

/// Decodes the selected rows a batch at a time, and has the host evaluate the condition on them.
fn keep_by_rows(opaque: &dyn Opaque, reader: &mut Reader, kept: &mut Selection) -> Result<()> {
    reader.count_as_scanned(kept);
    let mut rest = std::mem::replace(kept, Selection::none(kept.zone()));
    while !rest.is_empty() {
        let wanted = rest
            .clone()
            .split_front(reader.rows_per_batch(opaque.columns())?);
        let decoded = reader.read_batch(0, opaque.columns(), &[wanted])?;
        let mut tested = rest.split_front(decoded.rows);
        tested.retain(&opaque.evaluate(decoded.columns, decoded.rows)?);
        kept.add(&tested);
    }
    Ok(())
}
