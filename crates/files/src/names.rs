//! Matching column names, and telling repeated ones apart.

use std::collections::HashSet;

use arrow::datatypes::Fields;

/// The field of this name: spelled exactly so if there is one, else in any letter case.
pub(crate) fn position(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| field.name() == name);
    exact.or_else(|| fields.iter().position(|field| alike(field.name(), name)))
}

pub(crate) fn alike(a: &str, b: &str) -> bool {
    let folded = |name| str::chars(name).flat_map(char::to_lowercase);
    folded(a).eq(folded(b))
}

/// The same names, with `_2`, `_3` and so on after those that repeat an earlier one.
pub(crate) fn distinct(names: &[String]) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().cloned().collect();
    let mut seen = HashSet::new();
    let rename = |name: &String| {
        let mut candidate = name.clone();
        if !seen.insert(name.clone()) {
            for number in 2.. {
                candidate = format!("{name}_{number}");
                if taken.insert(candidate.clone()) {
                    break;
                }
            }
        }
        candidate
    };
    names.iter().map(rename).collect()
}
