//! Opens folders and object stores, with durable create-only writes.
//!
//! Everything that reglaze keeps goes through a [`Store`]: tables, staged rows and the ledger.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
pub use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore};
use reglaze_flow::{Error, Place, Result};
use url::Url;

/// A folder or a prefix in a bucket. All paths are relative to it. Cheap to clone; displays as its path or URL.
#[derive(Debug, Clone)]
pub struct Store {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Created {
    Yes,
    /// Another writer was first.
    Taken,
}

#[allow(unused_variables)]
impl Store {
    /// Creates nothing: a folder comes into being with its first write. Clients are shared within the process.
    pub async fn open(place: &Place) -> Result<Self> {
        todo!()
    }

    pub fn folder(path: &std::path::Path) -> Result<Self> {
        todo!()
    }

    /// Wraps a store whose paths start at the root of `url`'s bucket, such as one in memory.
    pub fn over(objects: Arc<dyn ObjectStore>, url: Url) -> Result<Self> {
        todo!()
    }

    /// The store below `relative`, whose parts are separated by `/`. Refuses `..`.
    pub fn child(&self, relative: &str) -> Result<Self> {
        todo!()
    }

    /// Ends in `/`, and holds no credential. Two stores of one folder have the same URL.
    pub fn url(&self) -> &Url {
        todo!()
    }

    pub fn as_folder(&self) -> Option<&std::path::Path> {
        todo!()
    }

    /// With paths relative to this store. Puts and multipart uploads are on disk when they return.
    pub fn objects(&self) -> Arc<dyn ObjectStore> {
        todo!()
    }

    /// The same, with paths from the root of the bucket or file system, as delta-rs wants it.
    pub fn root_objects(&self) -> Arc<dyn ObjectStore> {
        todo!()
    }

    /// Writes `content`, whole and durably, unless the path is taken. After any error, and when the path is taken,
    /// it is read back: finding `content` there counts as `Yes`. So `content` must be unique to the caller.
    pub async fn create(&self, path: &Path, content: Bytes) -> Result<Created> {
        todo!()
    }

    /// `None` if there is no such object.
    pub async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        todo!()
    }

    /// Everything below `prefix`, at any depth, in order of path.
    pub async fn list(&self, prefix: &Path) -> Result<Vec<ObjectMeta>> {
        todo!()
    }

    /// Missing objects are no error.
    pub async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        todo!()
    }

    /// Deletes everything below `prefix`, and in a folder the emptied folders too.
    pub async fn delete_below(&self, prefix: &Path) -> Result<()> {
        todo!()
    }

    /// Deletes what interrupted writes left in a folder, which listings do not show, if `abandoned` accepts the
    /// path that was being written. Returns how many.
    pub async fn delete_partial(&self, abandoned: &(dyn Fn(&Path) -> bool + Sync)) -> Result<usize> {
        todo!()
    }

    /// Refuses a store that lets a second create overwrite the first. Probes once a process and bucket.
    pub async fn require_conditional_puts(&self) -> Result<()> {
        todo!()
    }

    /// Waits until the lease at `name` is free or its holder is dead, and takes it. Cancel-safe.
    pub async fn lease(&self, name: &Path) -> Result<Lease> {
        todo!()
    }

    /// Takes the lease unless a live process holds it.
    pub async fn try_lease(&self, name: &Path) -> Result<Option<Lease>> {
        todo!()
    }

    /// Says what failed and what to do, and whether it may pass. `doing` is such as `writing part-1.parquet`.
    pub fn explain(&self, doing: impl fmt::Display, error: object_store::Error) -> Error {
        todo!()
    }
}

impl fmt::Display for Store {
    fn fmt(&self, _f: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

/// Keeps others from starting the same work: a file lock in a folder, a heartbeat on an object store. It only saves
/// work. No guarantee rests on it, since a paused holder can lose it unawares. Dropping it frees it soon after.
#[derive(Debug)]
pub struct Lease {}

impl Lease {
    /// Frees it at once.
    pub async fn release(self) {
        todo!()
    }
}
