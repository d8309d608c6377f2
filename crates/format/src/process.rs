use std::sync::OnceLock;

/// A value that a forked child makes anew, because threads that it does not have may hold the locks of its parent's.
pub(crate) struct PerProcess<T>(OnceLock<Box<Generation<T>>>);

struct Generation<T> {
    process: u32,
    value: T,
    child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self, make: impl Fn() -> T) -> &T {
        let process = std::process::id();
        let own = self.0.get_or_init(|| {
            Box::new(Generation {
                process,
                value: make(),
                child: Self::new(),
            })
        });
        if own.process == process {
            &own.value
        } else {
            own.child.get(make)
        }
    }
}
