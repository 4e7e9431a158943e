//! Script plugins: finding a runtime, and having it compile their source. Nothing of a runtime
//! is read until a plugin needs it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tokio::sync::OnceCell;
use triggerfish_store::lock;

use crate::bindings::{script, script_files};
use crate::instance::{Instance, Role};
use crate::net::Authority;
use crate::threads::among_plugins;
use crate::{
    AdapterError, Configured, Grants, Kind, LoadError, Manifest, Package, PackageError, Sandbox,
    SourceFile,
};

pub(crate) struct Scripts {
    folder: PathBuf,
    /// By extension.
    runtimes: Mutex<HashMap<String, Arc<OnceCell<Arc<Package>>>>>,
}

impl Scripts {
    pub(crate) fn new(folder: PathBuf) -> Scripts {
        Scripts { folder, runtimes: Mutex::default() }
    }
}

impl Sandbox {
    /// None for a component that is no script.
    pub async fn runtime_of(&self, package: &Package) -> Result<Option<Arc<Package>>, LoadError> {
        let Some(extension) = package.manifest.script_extension() else { return Ok(None) };
        let Scripts { folder, runtimes } = &self.0.scripts;
        let cell = lock(runtimes).entry(extension.to_owned()).or_default().clone();
        let find = || async {
            let (place, wanted) = (folder.clone(), extension.to_owned());
            let found = tokio::task::spawn_blocking(move || find_runtime(&place, &wanted)).await;
            let missing = || {
                LoadError::NoRuntime(
                    package.manifest.name.clone(),
                    extension.to_owned(),
                    folder.clone(),
                )
            };
            Ok::<_, LoadError>(Arc::new(found.ok().flatten().ok_or_else(missing)??))
        };
        cell.get_or_try_init(find).await.cloned().map(Some)
    }

    pub(crate) async fn program(
        &self,
        package: &Package,
        runtime: &Arc<Package>,
    ) -> Result<Arc<[u8]>, LoadError> {
        let load = || async {
            if let Some(precompiled) = package.precompiled() {
                return Ok(precompiled.program(runtime, self.0.precompiled_by)?.into());
            }
            if let Some(program) = self.0.cache.program(&package.digest, &runtime.code_hash) {
                return Ok(program.into());
            }
            let program = self.compile(package, runtime).await.map_err(|error| match error {
                AdapterError::Load(error) => error,
                stopped => LoadError::Mistake(
                    package.manifest.name.clone(),
                    format!("while compiling it, {stopped}"),
                ),
            })?;
            if !package.is_labelled {
                self.0.cache.keep_program(&package.digest, &runtime.code_hash, &program);
            }
            Ok(program.into())
        };
        package.program.get_or_try_init(load).await.cloned()
    }

    /// The files that a script's source names. None if its runtime cannot say.
    pub async fn used_files(&self, package: &Package) -> Result<Option<Vec<String>>, AdapterError> {
        let Some(runtime) = self.runtime_of(package).await? else { return Ok(None) };
        let (entry, files) = (package.manifest.entry.clone(), source_files(package)?);
        let Instance { mut store, exports, meter } = self
            .instantiate(
                &Arc::new(Configured::bare(runtime)),
                Grants::default(),
                Authority::Adapter,
                Role::Idle,
                |linked, store, instance| {
                    let found = script_files::GuestIndices::new(linked).ok();
                    found.map(|found| found.load(store, instance)).transpose()
                },
            )
            .await?;
        let Some(exports) = exports else { return Ok(None) };
        let used = among_plugins(async move {
            Ok(meter.run(exports.call_used(&mut store, &entry, &files)).await?)
        });
        Ok(Some(used.await?.map_err(|why| mistake(package, &why))?))
    }

    /// In an instance with no grants and no session.
    pub(crate) async fn compile(
        &self,
        package: &Package,
        runtime: &Arc<Package>,
    ) -> Result<Vec<u8>, AdapterError> {
        let files = source_files(package)?;
        let configured = Arc::new(Configured::bare(runtime.clone()));
        let Instance { mut store, exports, meter } = self
            .instantiate(
                &configured,
                Grants::default(),
                Authority::Adapter,
                Role::Idle,
                |linked, store, instance| script::GuestIndices::new(linked)?.load(store, instance),
            )
            .await?;
        let entry = package.manifest.entry.clone();
        let program = among_plugins(async move {
            Ok(meter.run(exports.call_compile(&mut store, &entry, &files)).await?)
        });
        Ok(program.await?.map_err(|why| mistake(package, &why))?)
    }
}

fn source_files(package: &Package) -> Result<Vec<SourceFile>, LoadError> {
    let files = package.code_files()?.into_iter();
    Ok(files.map(|(path, content)| SourceFile { path, content: content.into() }).collect())
}

fn mistake(package: &Package, why: &str) -> LoadError {
    LoadError::Mistake(package.manifest.name.clone(), format!("{why:.2000}"))
}

/// A build with a compiler prefers a runtime's folder, and one without takes only a precompiled one.
fn find_runtime(folder: &Path, extension: &str) -> Option<Result<Package, PackageError>> {
    let runs_it = |manifest: &Manifest| {
        manifest.kind == Kind::Runtime && manifest.extensions.iter().any(|runs| runs == extension)
    };
    let folders = folder.read_dir().ok()?.filter_map(|entry| Some(entry.ok()?.path()));
    let source = folders
        .filter(|path| {
            cfg!(feature = "compiler")
                && Package::read_manifest(path).is_ok_and(|(manifest, _)| runs_it(&manifest))
        })
        .min();
    source.map(|path| Package::read(&path)).or_else(|| {
        Package::precompiled_in(folder)
            .into_iter()
            .flatten()
            .find(|package| runs_it(&package.manifest))
            .map(Ok)
    })
}
