//! Images and documents.

use alloc::{string::String, vec::Vec};
use core::fmt;

use crate::sync::Arc;

/// An image or a document, for [`Request::image`](crate::Request::image) or
/// [`Request::document`](crate::Request::document). Clones share its content.
///
/// ```
/// use fanlane_llm::{Media, Request};
///
/// # let bytes = b"%PDF-1.7".to_vec();
/// let invoice = Media::bytes("application/pdf", bytes).named("invoice.pdf").pages(2);
/// let request = Request::new("What is the total?").document(invoice);
/// ```
#[derive(Clone, PartialEq, Eq)]
#[must_use]
pub struct Media {
    pub(super) source: Arc<MediaSource>,
    pub(super) name: Option<String>,
    pub(super) pages: Option<u32>,
}

/// Where the content of a [`Media`] is.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum MediaSource {
    /// In the request.
    Bytes {
        /// Such as `image/png` or `application/pdf`.
        media_type: String,
        /// The file, not encoded.
        data: Vec<u8>,
    },
    /// At an address, from which the provider fetches it.
    Url(String),
    /// At the provider, under this identifier.
    FileId(String),
}

impl Media {
    /// A file's content, with its type, such as `image/png`, `application/pdf` or `text/plain`.
    pub fn bytes(media_type: &str, data: impl Into<Vec<u8>>) -> Self {
        let media_type = media_type.trim().to_ascii_lowercase();
        Self::new(MediaSource::Bytes { media_type, data: data.into() })
    }

    /// A file that the provider fetches. A cache key covers the address, and not what is there.
    pub fn url(url: impl Into<String>) -> Self {
        Self::new(MediaSource::Url(url.into()))
    }

    /// A file that has been uploaded to the provider.
    pub fn file_id(id: impl Into<String>) -> Self {
        Self::new(MediaSource::FileId(id.into()))
    }

    fn new(source: MediaSource) -> Self {
        Self { source: Arc::new(source), name: None, pages: None }
    }

    /// Gives a document a name, which the model sees.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Says how many pages a document has at most. Its size does not tell, so without this a
    /// budget reserves a whole context window for it.
    pub fn pages(self, pages: u32) -> Self {
        Self { pages: Some(pages), ..self }
    }

    /// Where the content is.
    pub fn source(&self) -> &MediaSource {
        &self.source
    }

    /// The document's name.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

// An address may be signed, and so be a credential.
impl fmt::Debug for MediaSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes { media_type, data } => write!(f, "{} bytes of {media_type}", data.len()),
            Self::Url(_) => f.write_str("Url(..)"),
            Self::FileId(_) => f.write_str("FileId(..)"),
        }
    }
}
