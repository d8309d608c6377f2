//! Shares numbered items of work among a few threads.

use std::sync::atomic::{AtomicUsize, Ordering};

use pennon_format::{Error, ErrorKind, Result};

/// Runs `work` for each of `0..items` on at most `threads` threads, this one included. The results
/// keep that order.
///
/// No item is started after one has failed, and the error is that of the first item to fail in that
/// order.
pub fn in_parallel<T: Send>(
    threads: usize,
    items: usize,
    work: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let drain = || {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&item| item < items);
        let stop_others = |_: &Error| next.store(items, Ordering::Relaxed);
        claims
            .map(|item| (item, work(item).inspect_err(stop_others)))
            .collect::<Vec<_>>()
    };
    let mut results = std::thread::scope(|scope| {
        let spawn = |_| {
            std::thread::Builder::new()
                .name("pennon".into())
                .spawn_scoped(scope, drain)
        };
        let others = (1..threads.min(items))
            .map(spawn)
            .collect::<std::io::Result<Vec<_>>>();
        let others = others.map_err(|error| {
            Error::new(ErrorKind::Io, format!("cannot start a thread: {error}"))
        })?;
        let mut results = drain();
        for other in others {
            results.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| vec![(0, Err(Error::from_panic(panic)))]),
            );
        }
        Ok::<_, Error>(results)
    })?;
    results.sort_by_key(|(item, _)| *item);
    results.into_iter().map(|(_, result)| result).collect()
}
