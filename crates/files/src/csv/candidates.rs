//! Rival ways to read a column, each of which drops out at its first failure.

/// Two ways to read the same cells, such as day first and month first.
pub(super) struct Candidates<K, T> {
    pub pair: [Candidate<K, T>; 2],
    /// The line and text of the first cell that they both accept, with different results.
    disputed: Option<(u64, String)>,
}

/// One way to read the cells. `key` names it, and `summary` gathers what it has read.
pub(super) struct Candidate<K, T> {
    pub key: K,
    pub summary: T,
    /// The line of the first cell that it can't read.
    pub failed: Option<u64>,
}

impl<K: Copy + PartialEq, T: Default> Candidates<K, T> {
    /// If one is `chosen`, the other is out from the start.
    pub fn new(keys: [K; 2], chosen: Option<K>) -> Self {
        let failed = |key| chosen.filter(|chosen| *chosen != key).map(|_| 0);
        let pair = keys.map(|key| Candidate {
            key,
            summary: T::default(),
            failed: failed(key),
        });
        Self {
            pair,
            disputed: None,
        }
    }

    pub fn add<V: PartialEq>(
        &mut self,
        line: u64,
        text: &str,
        read: impl Fn(K, &mut T) -> Option<V>,
    ) {
        let results = self.pair.each_mut().map(|candidate| {
            let result = candidate
                .failed
                .is_none()
                .then(|| read(candidate.key, &mut candidate.summary))?;
            candidate.failed = result.is_none().then_some(line);
            result
        });
        if let ([Some(a), Some(b)], None) = (&results, &self.disputed)
            && a != b
        {
            self.disputed = Some((line, text.to_owned()));
        }
    }

    /// Whether some candidate has read every cell so far.
    pub fn any_left(&self) -> bool {
        self.pair.iter().any(|candidate| candidate.failed.is_none())
    }

    /// The candidate that reads every cell, if only one does.
    pub fn proven(&self) -> Option<K> {
        match &self.pair {
            [a, b] if a.failed.is_some() == b.failed.is_some() => None,
            [a, b] => Some(if a.failed.is_none() { a.key } else { b.key }),
        }
    }

    /// The candidate that got furthest, so that an error names the cell that is really at fault. A
    /// tie goes to `preferred`. Without that, a cell on which both succeed but disagree is the
    /// error.
    pub fn winner(
        &self,
        preferred: Option<K>,
    ) -> std::result::Result<&Candidate<K, T>, &(u64, String)> {
        let [a, b] = &self.pair;
        let reach = |candidate: &Candidate<K, T>| candidate.failed.unwrap_or(u64::MAX);
        match (&self.disputed, preferred) {
            (Some(cell), None) if a.failed.is_none() && b.failed.is_none() => Err(cell),
            _ if reach(a) == reach(b) && preferred == Some(b.key) => Ok(b),
            _ => Ok(if reach(a) >= reach(b) { a } else { b }),
        }
    }
}
