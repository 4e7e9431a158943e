//! What the owner has decided is in files in the home, where storage cannot roll it back. In a
//! cluster those files are mirrored through storage, and a node never takes an older generation of
//! them than it has had.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use triggerfish_gate::{Cluster, Store, Write, lock, random_id};
use triggerfish_sandbox::Name;

use crate::home::{read_json, replace};
use crate::{Gateway, Home, Installation, Standing};

pub(super) const TOPIC: &str = "home";
const MIRRORED: [&str; 4] = ["components", "secrets.json", "standing-approvals", "users.json"];
const INDEX: &str = "home:index";
const PIECES: &str = "home:file:";
/// One commit, so that a large component holds up nobody for long.
const PIECE_BYTES: usize = 1 << 20;
/// In the home: the newest generation that it has had.
const GENERATION_FILE: &str = "cluster-generation";
/// In the home: its own files from before it joined, where the cluster's differ.
const SET_ASIDE: &str = "before-joining";

/// The stamp that the home's files are known to match.
#[derive(Default)]
pub(crate) struct Mirror(Mutex<Option<String>>);

/// By path within the home, the name of each piece of a file.
type Files = BTreeMap<String, Vec<String>>;

#[derive(Default, Serialize, Deserialize)]
struct Index {
    generation: Generation,
    files: Files,
}

/// How many changes each home has made. One count would not show that storage had kept two nodes
/// apart, each with a change that the other lacks.
type Generation = BTreeMap<String, u64>;

#[derive(Serialize, Deserialize)]
struct Note {
    home: String,
    had: Generation,
}

impl Installation {
    /// Takes over whatever another node has changed. Alone, a gateway has nothing to do.
    pub async fn catch_up(&self) -> Result<()> {
        let Some((gateway, cluster)) = self.cluster() else { return Ok(()) };
        if !self.mirror.is_current(&cluster).await? {
            let _lease = cluster.lease(TOPIC).await?;
            Box::pin(self.pull(&gateway, &cluster)).await?;
        }
        Ok(())
    }

    /// Makes a `change` to the home's files, and to those of every other node. It must not nest.
    pub(crate) async fn sharing<T>(&self, change: impl Future<Output = Result<T>>) -> Result<T> {
        let change = Box::pin(change);
        let Some((gateway, cluster)) = self.cluster() else { return change.await };
        let _lease = cluster.lease(TOPIC).await?;
        Box::pin(self.pull(&gateway, &cluster)).await?;
        // If the change is not shared, the next pull undoes it.
        *lock(&self.mirror.0) = None;
        let changed = change.await;
        Box::pin(self.push(&gateway, &cluster))
            .await
            .context("the change could not be shared with the cluster, and will be undone")?;
        changed
    }

    fn cluster(&self) -> Option<(Arc<Gateway>, Cluster)> {
        let gateway = self.gateway()?;
        gateway.gate.cluster().cloned().map(|cluster| (gateway, cluster))
    }

    /// Fails if storage lacks a change that this home has had.
    async fn read_index(&self, store: &Store) -> Result<(Option<Index>, Note)> {
        let (index, path) =
            (store.get::<Index>(INDEX).await?, self.home().path().join(GENERATION_FILE));
        let note =
            read_json(&path)?.unwrap_or(Note { home: random_id::<6>()?, had: Generation::new() });
        let has = |home: &String| index.as_ref().and_then(|index| index.generation.get(home));
        ensure!(
            note.had.iter().all(|(home, count)| has(home) >= Some(count)),
            "storage has an older record of the components, users and secrets than this node has \
             had. If it was restored on purpose, delete {} on each node",
            path.display()
        );
        Ok((index, note))
    }

    fn write_note(&self, note: &Note) -> Result<()> {
        replace(&self.home().path().join(GENERATION_FILE), &serde_json::to_vec(note)?)
    }

    async fn pull(&self, gateway: &Gateway, cluster: &Cluster) -> Result<()> {
        if self.mirror.is_current(cluster).await? {
            return Ok(());
        }
        gateway.gate.settle().await?;
        let (home, store) = (self.home().path(), gateway.gate.store());
        let (stamp, (index, note)) = (cluster.stamp(TOPIC).await?, self.read_index(store).await?);
        let Some(Index { generation, files }) = index else {
            return self.push(gateway, cluster).await;
        };

        let (own, mut registry) = (files_of(self.home(), store)?, self.registry.lock().await);
        for component in &registry.components {
            let is_replaced = |(path, pieces): (&String, &Vec<String>)| {
                path.starts_with(&format!("components/{}/", component.name()))
                    && files.get(path) != Some(pieces)
            };
            // It may have to run on after its files have gone.
            if component.level().is_ok() && own.iter().any(is_replaced) {
                self.sandbox.validate(&component.package, &drop).await.ok();
            }
        }
        let mut arriving = Vec::new();
        for (path, pieces) in files.iter().filter(|(path, pieces)| own.get(*path) != Some(pieces)) {
            let mut content = Vec::new();
            for piece in pieces {
                content.extend(store.bytes(&format!("{PIECES}{piece}")).await?);
            }
            arriving.push((home.join(path), content));
        }

        for path in own
            .iter()
            .filter(|(path, pieces)| files.get(*path) != Some(pieces))
            .map(|(path, _)| path)
        {
            if note.had.is_empty() {
                write(&home.join(SET_ASIDE).join(path), &fs::read(home.join(path))?)?;
            }
            if !files.contains_key(path) {
                fs::remove_file(home.join(path))?;
                home.join(path)
                    .ancestors()
                    .skip(1)
                    .take_while(|folder| fs::remove_dir(folder).is_ok())
                    .for_each(drop);
            }
        }
        arriving.iter().try_for_each(|(path, content)| write(path, content))?;
        self.write_note(&Note { had: generation, ..note })?;
        self.open_vault().await?.forget_secrets().await;
        for user in self.users.read_again()? {
            gateway.sessions.stop_all_of(user.as_str());
        }

        // Nothing waits or fails from here until the new is in force, so no block can be missed.
        let next = registry.read_again(self.home())?;
        let earlier = std::mem::replace(&mut *registry, next).as_running();
        let running = registry.as_running();
        let standing =
            |name: &Name| running.get(name.as_str()).map_or(Standing::Blocked, |now| now.standing);
        let lost: Vec<_> = earlier
            .components
            .iter()
            .filter(|then| then.level().is_ok() && standing(then.name()) != then.standing)
            .collect();
        self.rewire(&registry, !lost.is_empty());
        gateway.notifications.news.send_replace(());
        *lock(&self.mirror.0) = stamp;
        drop(registry);
        futures::future::join_all(
            lost.iter()
                .filter(|then| standing(then.name()) == Standing::Blocked)
                .map(|then| self.calls.end(then.name())),
        )
        .await;
        Ok(())
    }

    async fn push(&self, Gateway { gate, .. }: &Gateway, cluster: &Cluster) -> Result<()> {
        let (home, store) = (self.home().path(), gate.store());
        let ((earlier, note), files) =
            (self.read_index(store).await?, files_of(self.home(), store)?);
        if earlier.as_ref().is_some_and(|earlier| earlier.files == files) {
            *lock(&self.mirror.0) = cluster.stamp(TOPIC).await?;
            return Ok(());
        }

        let mut earlier = earlier.unwrap_or_default();
        *earlier.generation.entry(note.home.clone()).or_default() += 1;
        for (path, pieces) in
            files.iter().filter(|(path, pieces)| earlier.files.get(*path) != Some(pieces))
        {
            for (name, piece) in pieces.iter().zip(fs::read(home.join(path))?.chunks(PIECE_BYTES)) {
                gate.commit(None, vec![store.put_bytes(format!("{PIECES}{name}"), piece)?]).await?;
            }
        }
        let mut unused = store.keys(PIECES).await?;
        let used: std::collections::HashSet<_> =
            files.values().flatten().map(|name| format!("{PIECES}{name}")).collect();
        unused.retain(|key| !used.contains(key));

        let (index, stamp) = (Index { files, ..earlier }, cluster.new_stamp(TOPIC)?);
        let writes = [store.put(INDEX.to_owned(), &index)?, stamp.clone()];
        gate.commit(None, unused.into_iter().map(Write::delete).chain(writes).collect()).await?;
        self.write_note(&Note { had: index.generation, ..note })?;
        *lock(&self.mirror.0) = stamp.value;
        Ok(())
    }
}

impl Mirror {
    async fn is_current(&self, cluster: &Cluster) -> Result<bool> {
        let stamp = cluster.stamp(TOPIC).await?;
        Ok(stamp.is_some() && stamp == *lock(&self.0))
    }
}

fn write(path: &Path, content: &[u8]) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    replace(path, content)
}

fn files_of(home: &Home, store: &Store) -> Result<Files> {
    let pieces_of = |path: String| {
        let content = fs::read(home.path().join(&path))
            .with_context(|| format!("could not read {path} in the home"))?;
        Ok((path, content.chunks(PIECE_BYTES).map(|piece| store.blind_bytes(piece)).collect()))
    };
    home.files_under(&MIRRORED)?.into_iter().map(pieces_of).collect()
}
