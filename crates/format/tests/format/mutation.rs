//! Pages have no checksums, so a damaged one may give other values. It must never do worse than
//! give an error.

use std::fs;

use pennon_format::ErrorKind;
use rand::prelude::*;

use crate::columns::Generated;

#[test]
fn a_mutated_file_gives_rows_or_names_itself() {
    let mut errors = 0;
    let mut changed = 0;
    for seed in 0..100 {
        let random = &mut StdRng::seed_from_u64(seed);
        let column = match seed {
            ..60 => Generated::new(random),
            _ => Generated::nested(random),
        };
        let name = column.fragment.files().next().unwrap().name();
        let path = column.folder.path().join("data").join(name);
        let sound = fs::read(&path).unwrap();
        for round in 0..40 {
            let mut bytes = sound.clone();
            // Headers lie at the start of a page, and its description at the end of the file.
            let near = random.random_range(0..sound.len().min(300));
            let at = *[
                near,
                sound.len() - 1 - near,
                random.random_range(0..sound.len()),
            ]
            .choose(random)
            .unwrap();
            let fill = *[0, 0xff, 0x7f, sound[at] ^ 1 << random.random_range(0..8)]
                .choose(random)
                .unwrap();
            bytes[at..sound.len().min(at + random.random_range(1..5))].fill(fill);
            // A new file with a time of its own, since the old one may still be mapped and cached.
            fs::remove_file(&path).unwrap();
            fs::write(&path, bytes).unwrap();
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(round + 1);
            fs::File::open(&path).unwrap().set_modified(time).unwrap();

            let (rows, selections) = column.some_rows(random);
            match column
                .reader()
                .and_then(|mut reader| reader.read(&selections, usize::MAX))
            {
                Ok(values) => {
                    values.to_data().validate_full().unwrap();
                    assert_eq!(values.len(), rows.len(), "seed {seed}, round {round}");
                    changed +=
                        usize::from(rows.len() == column.values.len() && *values != *column.values);
                }
                Err(error) => {
                    let is_clear =
                        matches!(error.kind(), ErrorKind::Damaged | ErrorKind::Unsupported);
                    assert!(
                        is_clear && error.to_string().contains(name),
                        "seed {seed}, round {round}: {error}"
                    );
                    errors += 1;
                }
            }
        }
    }
    assert!(
        errors > 100 && changed > 10,
        "the mutations reached too little: {errors} errors, {changed} changes"
    );
}
