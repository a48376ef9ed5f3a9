//! A result with its provenance, and the files that it is saved as.

use std::fmt::{self, Display, Formatter};
use std::ops::Deref;

use accelrig_core::Context;
use accelrig_core::document::{Provenance, ResultFiles};
use accelrig_feeds::{AtomicFile, Error, Result};

use crate::html::{self, Source};
use crate::view::View;

/// A job's result, with the command and the host that made it.
///
/// It dereferences to the result, and displays as the one screen that the command prints.
pub struct Report<T> {
    result: T,
    provenance: Provenance,
}

impl<T: View> Report<T> {
    #[doc(hidden)]
    pub fn new(result: T, context: &Context) -> Self {
        let created_unix_s = Some(jiff::Timestamp::now().as_second());
        Self { result, provenance: Provenance { created_unix_s, ..Provenance::of(context) } }
    }

    /// Whether the job ran to its end, and every check that was asked for passed.
    pub fn passed(&self) -> bool {
        self.result.view().passed()
    }

    /// What `--json` writes.
    pub fn to_json(&self) -> Result<String> {
        let result = self.result.view();
        // A dump's JSON is its manifest.
        let created_unix_s = self.provenance.created_unix_s.filter(|_| result.dump_tree().is_none());
        Provenance { created_unix_s, ..self.provenance.clone() }.to_json(result.kind(), &result)
    }

    /// What `--html` writes: one page that needs no network.
    pub fn to_html(&self) -> String {
        self.page("this result")
    }

    fn page(&self, name: &str) -> String {
        html::page(&[Source { name, provenance: &self.provenance, result: self.result.view() }])
    }

    /// Both files are attempted, so that one failing does not lose the other.
    pub fn save(&self, files: &ResultFiles) -> Result<()> {
        let json = files.json.as_ref().map_or(Ok(()), |path| {
            AtomicFile::save(path, self.to_json().map_err(|cause| Error::writing(path, cause))?.as_bytes())
        });
        json.and(files.html.as_ref().map_or(Ok(()), |path| {
            let page =
                files.json.as_ref().map_or_else(|| self.to_html(), |json| self.page(&json.to_string_lossy()));
            AtomicFile::save(path, page.as_bytes())
        }))
    }

    #[doc(hidden)]
    pub fn boxed(self) -> Report<Box<dyn View>>
    where
        T: 'static,
    {
        Report { result: Box::new(self.result), provenance: self.provenance }
    }

    pub fn into_inner(self) -> T {
        self.result
    }
}

impl<T> Deref for Report<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.result
    }
}

impl<T: View> Display for Report<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.result.view().fmt(f)
    }
}

impl<T: View> fmt::Debug for Report<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
