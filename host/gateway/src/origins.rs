//! Where a component came from and who signed it, which say nothing of what it may do: adding,
//! updating and going back.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::Gate;
use triggerfish_sandbox::{Kind, Name, Package, PublicKey};

use crate::home::read_json;
use crate::registry::Component;
use crate::{Home, Installation, Review, Standing, runtime_folder};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// A path, or a reference in a registry. An update looks there again.
    pub source: String,
    /// For a reference: the one that means exactly what was fetched.
    pub pinned: Option<String>,
    pub signer: Option<PublicKey>,
}

/// A component that has been read or fetched, and not yet checked.
pub struct Arrival {
    pub package: Arc<Package>,
    pub source: String,
    pub pinned: Option<String>,
    /// Whether the owner takes it whoever signed it, or if nobody did.
    pub any_signer: bool,
}

type Progress<'a> = &'a (dyn Fn(String) + Sync);

impl Installation {
    /// Checks a component and copies it in, without running any of it.
    pub async fn add(
        &self,
        gate: Option<&Gate>,
        arrival: Arrival,
        progress: Progress<'_>,
    ) -> Result<Review> {
        let Arrival { package, source, pinned, any_signer } = arrival;
        ensure!(
            package.manifest.kind != Kind::Runtime,
            "a runtime is not added; put it in {}",
            runtime_folder()?.display()
        );
        let needs_a_trusted_key =
            pinned.is_some() && !any_signer && !self.config().trusted_keys.is_empty();
        if needs_a_trusted_key && !self.trusts(package.signer) {
            bail!(
                "it is {}, and only keys in [trusted_keys] are taken from a registry; add its \
                 author's key there, or use --any-signer",
                signed(package.signer)
            );
        }
        let name = &package.manifest.name;
        let signer = self
            .registry
            .lock()
            .await
            .get(name.as_str())
            .and_then(|earlier| earlier.origin.as_ref()?.signer);
        ensure!(
            signer.is_none()
                || signer == package.signer
                || self.trusts(package.signer)
                || any_signer,
            "`{name}` was {}, and this version is {}; if its author has a new key, use \
             --any-signer",
            signed(signer),
            signed(package.signer)
        );
        self.sandbox.validate(&package, progress).await?;
        self.install(gate, &package, Some(Origin { source, pinned, signer: package.signer }))
            .await?;
        self.review(package.manifest.name.as_str()).await
    }

    pub async fn ensure_exists(&self, name: &str) -> Result<()> {
        self.registry.lock().await.find(name, None).map(drop)
    }

    /// As [`Installation::add`], for a new version. None if it is not new.
    pub async fn update(
        &self,
        gate: Option<&Gate>,
        name: &str,
        arrival: Arrival,
        progress: Progress<'_>,
    ) -> Result<Option<Review>> {
        let (earlier, package) =
            (self.registry.lock().await.find(name, None)?.clone(), &arrival.package);
        ensure!(
            package.manifest.name.as_str() == name,
            "that is `{}`, not `{name}`; `component add` adds it beside it",
            package.manifest.name
        );
        let origin = Origin {
            source: arrival.source.clone(),
            pinned: arrival.pinned.clone(),
            signer: package.signer,
        };
        // Native code has the digest of its source, however often it is compiled.
        if package.digest == earlier.package.digest
            && earlier.origin == Some(origin)
            && !package.is_precompiled()
        {
            return Ok(None);
        }
        self.add(gate, arrival, progress).await.map(Some)
    }

    /// Goes back to the version that was kept, and to what the owner said of it. A block stays.
    pub async fn rollback(
        &self,
        gate: Option<&Gate>,
        name: &str,
        progress: Progress<'_>,
    ) -> Result<Review> {
        let registry = self.registry.lock().await;
        let known = match registry.damaged.get_key_value(name) {
            Some((damaged, _)) => damaged,
            None => registry.find(name, None)?.name(),
        };
        let previous = registry
            .previous(known)?
            .with_context(|| format!("no other version of `{name}` has been kept"))?;
        drop(registry);

        self.sandbox.validate(&previous.package, progress).await?;
        self.install(gate, &previous.package, previous.origin).await?;
        let is_blocked = |component: &Component| {
            component.trust.as_ref().is_some_and(|trust| trust.standing == Standing::Blocked)
        };
        let was_blocked = is_blocked(self.registry.lock().await.find(name, None)?);
        let standing = if was_blocked { Standing::Blocked } else { previous.standing };
        let may = |now: &Component| {
            ensure!(
                now.package.digest == previous.package.digest && is_blocked(now) == was_blocked,
                "`{name}` was changed or blocked meanwhile"
            );
            Ok(())
        };
        if standing != Standing::Untrusted {
            self.set_standing_if(gate, name, standing, "", may).await?;
        }
        self.review(name).await
    }

    async fn install(
        &self,
        gate: Option<&Gate>,
        package: &Package,
        origin: Option<Origin>,
    ) -> Result<()> {
        self.admit(gate, package, None, origin).await?;
        // Going back to the version that was classified needs no new review.
        let (mut registry, name) = (self.registry.lock().await, &package.manifest.name);
        if registry.get(name.as_str()).is_some_and(|added| added.level().is_ok()) {
            self.promote(&mut registry, name).await?;
        }
        Ok(())
    }

    fn trusts(&self, signer: Option<PublicKey>) -> bool {
        self.config().trusted_keys.values().any(|key| Some(*key) == signer)
    }
}

fn signed(signer: Option<PublicKey>) -> String {
    signer.map_or("unsigned".to_owned(), |key| format!("signed by {key}"))
}

impl Home {
    /// Where an added component came from, for a command that fetches before it asks the gateway.
    pub fn source_of(&self, name: &str) -> Result<Option<String>> {
        let Ok(name) = Name::try_from(name.to_owned()) else { return Ok(None) };
        Ok(read_json::<Origin>(&self.path().join(format!("components/{name}.origin")))?
            .map(|origin| origin.source))
    }
}
