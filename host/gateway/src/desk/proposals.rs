//! Plugins that the agent writes. They land UNTRUSTED, under the labels of the session.

use std::path::{Component as Part, Path};
use std::sync::Arc;

use anyhow::{Result, ensure};
use triggerfish_sandbox::{Package, SourceFile};

use super::Desk;

use crate::Standing;
use crate::registry::Authorship;

/// Far more than a model writes at once, and as much as a person might review.
const PROPOSAL_BYTES: usize = 256 << 10;
const PROPOSAL_FILES: usize = 20;
const AWAITING_REVIEW: usize = 10;

impl Desk {
    pub(super) async fn take_proposal(&self, files: Vec<SourceFile>) -> Result<()> {
        let bytes: usize = files.iter().map(|file| file.content.len()).sum();
        ensure!(
            bytes <= PROPOSAL_BYTES && files.len() <= PROPOSAL_FILES,
            "a plugin may have {PROPOSAL_FILES} files and {} KiB at most",
            PROPOSAL_BYTES >> 10
        );
        let installation = &self.gateway.installation;
        for SourceFile { path, .. } in &files {
            let parts: Vec<_> = Path::new(path).components().collect();
            ensure!(matches!(parts[..], [Part::Normal(_)]), "{path:.80?} is not a plain file name");
        }
        let files = files.into_iter().map(|file| (file.path, file.content));
        let package = Arc::new(Package::labelled(files.collect())?);

        let manifest = &package.manifest;
        ensure!(
            manifest.tools.keys().eq([&manifest.name]),
            "it must have one tool, named after the plugin"
        );
        ensure!(
            manifest.grants.is_empty() && manifest.state_mib == 1 && manifest.made_from.is_none(),
            "it may have no `grants`, and only the usual state"
        );
        let waiting = (installation.registry.lock().await.components.iter())
            .filter(|other| other.standing == Standing::Untrusted && *other.name() != manifest.name)
            .filter(|other| other.author.as_ref().is_some_and(|author| author.user == self.user))
            .count();
        ensure!(
            waiting < AWAITING_REVIEW,
            "{AWAITING_REVIEW} of this user's plugins already await review"
        );

        let live = self.guard.live();
        let (label, audience) = (live.taint(), live.record().key.audience);
        let author = Authorship { user: self.user.clone(), label, audience, inspected: None };
        installation.sandbox.validate(&package, &drop).await?;
        live.commit().await?;
        installation.admit(Some(&self.gateway.gate), &package, Some(author), None).await
    }
}
