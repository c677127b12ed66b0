//! Where a folder or a bucket is.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Result, Secret, Template};

/// A folder or an object-store URL, as the settings give it.
#[derive(Debug, Clone)]
pub struct Place {
    pub url: Template,
    /// object_store settings.
    pub options: BTreeMap<String, Template>,
    /// Where a relative folder counts from.
    pub folder: PathBuf,
}

#[derive(Debug, Clone)]
pub enum Address {
    /// An absolute path.
    Folder(PathBuf),
    Store {
        url: url::Url,
        options: BTreeMap<String, Secret>,
    },
}

impl Place {
    pub fn resolve(&self) -> Result<Address> {
        Ok(Address::Folder(self.folder.join(self.url.resolve()?.expose())))
    }
}
