//! What makes two reads the same.

use alloc::{string::ToString, vec::Vec};
use core::fmt;

use crate::Name;

/// Who may be served a cached result.
///
/// ```
/// use fanlane::Scope;
/// let ada = Scope::tenant("acme").principal("ada").policy("2027-01");
/// assert_ne!(ada, Scope::tenant("acme"));
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct Scope {
    tenant: Option<Name>,
    principal: Option<Name>,
    policy: Option<Name>,
}

impl Scope {
    /// Everyone who uses the cache.
    pub fn public() -> Self {
        Self { tenant: None, principal: None, policy: None }
    }

    /// One tenant.
    pub fn tenant(tenant: impl Into<Name>) -> Self {
        Self { tenant: Some(tenant.into()), ..Self::public() }
    }

    /// Narrows it to one user or role, for results that depend on who asks.
    pub fn principal(self, principal: impl Into<Name>) -> Self {
        Self { principal: Some(principal.into()), ..self }
    }

    /// Ties it to a version of the access rules, so that older results are not served after
    /// they change.
    pub fn policy(self, version: impl Into<Name>) -> Self {
        Self { policy: Some(version.into()), ..self }
    }
}

/// Everything that a result depends on. See [`Task::cached`](crate::Task::cached).
///
/// A key keeps each part whole and apart from the others, so different reads never share one.
/// Its `Debug` shows only the operation and its version.
///
/// ```
/// use fanlane::{CacheKey, Scope};
/// let search = || CacheKey::new("search", "v2", Scope::tenant("acme"));
/// assert_eq!(search().arg("q", "rust").arg("page", 1), search().arg("page", 1).arg("q", "rust"));
/// assert_ne!(search().arg("q", "a").arg("q", "b"), search().arg("q", "ab"));
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[must_use]
pub struct CacheKey {
    pub(super) operation: Name,
    version: Name,
    scope: Scope,
    model: Option<Name>,
    /// Sorted by name, then in the order given.
    args: Vec<(Name, Vec<u8>)>,
}

impl CacheKey {
    /// A key for `operation`. Change `version` whenever its code or prompt template changes.
    pub fn new(operation: impl Into<Name>, version: impl Into<Name>, scope: Scope) -> Self {
        let (operation, version) = (operation.into(), version.into());
        Self { operation, version, scope, model: None, args: Vec::new() }
    }

    /// Sets the exact version of the model that answers.
    pub fn model(self, version: impl Into<Name>) -> Self {
        Self { model: Some(version.into()), ..self }
    }

    /// Adds an argument as its text. The order of different names does not matter, and a name
    /// given again makes a list.
    pub fn arg(self, name: impl Into<Name>, value: impl fmt::Display) -> Self {
        self.bytes(name, value.to_string())
    }

    /// Like [`arg`](Self::arg), for a value that is not text.
    pub fn bytes(mut self, name: impl Into<Name>, value: impl Into<Vec<u8>>) -> Self {
        let name = name.into();
        let position = self.args.partition_point(|(known, _)| *known <= name);
        self.args.insert(position, (name, value.into()));
        self
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("is_public", &self.tenant.is_none()).finish_non_exhaustive()
    }
}

impl fmt::Debug for CacheKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CacheKey")
            .field("operation", &self.operation)
            .field("version", &self.version)
            .finish_non_exhaustive()
    }
}
