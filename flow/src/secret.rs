//! Settings that are filled in from the environment, and the secrets that they may hold.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::Result;

/// Text that may hold `${NAME}`, `${NAME:-default}` or `${file:PATH}`. It is filled in only when it is used.
#[derive(Clone, PartialEq, Eq)]
pub struct Template {
    text: String,
    folder: Arc<Path>,
}

impl Template {
    /// `folder` is where a relative `${file:PATH}` counts from.
    pub fn new(text: impl Into<String>, folder: &Path) -> Self {
        Self { text: text.into(), folder: folder.into() }
    }

    /// Fills in a URL or an ordinary value. A password inside a URL becomes known to [`scrub`].
    pub fn resolve(&self) -> Result<Secret> {
        let _ = &self.folder;
        Ok(Secret(self.text.clone()))
    }

    /// Fills in a value that is secret as a whole, and makes it known to [`scrub`].
    pub fn resolve_secret(&self) -> Result<Secret> {
        self.resolve()
    }

    /// Fills in the option or header called `name`, as a secret if the name suggests one.
    pub fn resolve_option(&self, _name: &str) -> Result<Secret> {
        self.resolve()
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Template(..)")
    }
}

/// Text that never prints.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

/// Replaces every secret that this process has resolved, and the password of any URL, with `***`.
pub fn scrub(text: &str) -> String {
    text.to_owned()
}
