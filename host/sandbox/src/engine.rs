//! The one wasmtime engine: compiling, linking, and checking a component's shape.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Config, Engine};

use crate::bindings::{self as api, API_VERSION};
use crate::cache::Cache;
use crate::instance::{Instance, Role, State};
use crate::limits::{POLICY_STACK_BYTES, STACK_BYTES, TIME_SLICE, pool};
use crate::net::{Authority, Clients};
use crate::script::Scripts;
use crate::{
    Ability, AdapterError, Capability, Configured, Grants, Kind, Manifest, Name, Package,
    PackageError, PublicKey, did_you_mean, sockets,
};

/// Enough for CPython on a slow machine.
pub(crate) const COMPILE_DEADLINE: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("could not start the WebAssembly engine: {0}")]
    Engine(String),
    #[error(transparent)]
    Package(#[from] PackageError),
    #[error("`{0}` is not a valid WebAssembly component ({1}); build it again for wasm32-wasip2")]
    Invalid(Name, String),
    #[error("`{}` took over {} seconds to compile, which is the limit", .0, COMPILE_DEADLINE.as_secs())]
    TooSlow(Name),
    #[error(
        "`{0}` was built for `{1}`, and this host has triggerfish:api@{API_VERSION}; build it \
         against this release's wit/"
    )]
    Version(Name, String),
    #[error(
        "`{0}` is not a {1} for triggerfish:api@{API_VERSION} ({2}); check `kind` in its \
         manifest, and build it against this release's wit/"
    )]
    Shape(Name, Kind, String),
    #[error(
        "`{}` needs a runtime for .{} files, and {} has none. Those for TypeScript and Python come with \
         the package's lib/, or from `triggerfish runtime install`",
        .0, .1, .2.display()
    )]
    NoRuntime(Name, String, PathBuf),
    #[error(
        "this build has no compiler; run `triggerfish component precompile` on `{0}` with a full \
         build, and add the .cwasm"
    )]
    NotPrecompiled(Name),
    /// The plugin's own mistake, in its script or in a tool's schema.
    #[error("`{0}`: {1}")]
    Mistake(Name, String),
}

/// Runs components. Cheap to clone.
#[derive(Clone)]
pub struct Sandbox(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    engine: Engine,
    pub(crate) cache: Cache,
    pub(crate) scripts: Scripts,
    /// Precompiled code is loaded only if this key signed it.
    pub(crate) precompiled_by: Option<PublicKey>,
    pub(crate) abilities: &'static [Ability],
    wasi: Linker<State>,
    clients: Arc<Clients>,
}

/// Code that was compiled under other settings does not load.
pub(crate) fn settings() -> Config {
    let mut settings = Config::new();
    settings
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        .async_stack_size(STACK_BYTES + (2 << 20));
    settings
}

/// Those of the engine for policy components.
pub(crate) fn metered_settings() -> Config {
    let mut settings = Config::new();
    settings.consume_fuel(true).max_wasm_stack(POLICY_STACK_BYTES);
    settings
}

impl Sandbox {
    /// `runtime_folder` holds a folder for each script runtime, which is as trusted as the binary.
    pub fn new(
        cache_folder: PathBuf,
        runtime_folder: PathBuf,
        precompiled_by: Option<PublicKey>,
        abilities: &'static [Ability],
    ) -> Result<Sandbox, LoadError> {
        let start = || -> wasmtime::Result<Sandbox> {
            // Without the address space for a pool, each instance is allocated as it is needed.
            let engine = Engine::new(settings().allocation_strategy(pool()))
                .or_else(|_| Engine::new(&settings()))?;
            let mut wasi = Linker::new(&engine);
            wasmtime_wasi::p2::add_to_linker_async(&mut wasi)?;
            wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut wasi)?;

            sockets::refuse_in(&mut wasi)?;

            let ticking = engine.weak();
            std::thread::Builder::new().name("epoch".into()).spawn(move || {
                while ticking.upgrade().map(|engine| engine.increment_epoch()).is_some() {
                    std::thread::sleep(TIME_SLICE);
                }
            })?;
            let cache = Cache::new(cache_folder, engine.clone());

            Ok(Sandbox(Arc::new(Shared {
                engine,
                cache,
                scripts: Scripts::new(runtime_folder),
                precompiled_by,
                abilities,
                wasi,
                clients: Arc::default(),
            })))
        };
        start().map_err(|error| LoadError::Engine(format!("{error:#}")))
    }

    /// Compiles `package` and checks it against its kind's world. None of its code runs.
    /// `progress` is told of each step that may be slow.
    pub async fn validate(
        &self,
        package: &Arc<Package>,
        progress: &(dyn Fn(String) + Sync),
    ) -> Result<(), LoadError> {
        let Manifest { name, entry, tools, grants, .. } = &package.manifest;
        if !cfg!(feature = "compiler") && package.precompiled().is_none() {
            return Err(LoadError::NotPrecompiled(name.clone()));
        }
        for grant in grants {
            if let Capability::Ability(grant) = grant
                && self.review_of(grant).is_none()
            {
                let known = self.0.abilities.iter().filter_map(|ability| Some(ability.grant?.0));
                let advice = did_you_mean(grant.as_str(), known);
                return Err(LoadError::Mistake(
                    name.clone(),
                    format!("there is no grant `{grant}`; {advice}"),
                ));
            }
        }
        for (tool_name, tool) in tools {
            tool.check_schema().map_err(|why| {
                LoadError::Mistake(name.clone(), format!("tool `{tool_name}`: {why}"))
            })?;
        }
        let Some(runtime) = self.runtime_of(package).await? else {
            return self.linked(package).await.map(drop);
        };
        progress(format!(
            "Loading the {} runtime, which is compiled the first time",
            runtime.manifest.name
        ));
        self.linked(&runtime).await?;
        progress(format!("Compiling {entry}"));
        self.program(package, &runtime).await.map(drop)
    }

    /// What a review says of the ability that `grant` names.
    pub fn review_of(&self, grant: &Name) -> Option<&'static str> {
        let mut grants = self.0.abilities.iter().filter_map(|ability| ability.grant);
        grants.find(|(name, _)| *name == grant.as_str()).map(|(_, review)| review)
    }

    /// Checks that `configured` starts, by asking an instance with no grants about itself.
    pub async fn try_start(&self, configured: &Arc<Configured>) -> Result<(), AdapterError> {
        let package = &configured.package;
        self.validate(package, &drop).await?;
        let (grants, authority) = (Grants::default(), Authority::Adapter);
        if package.manifest.kind == Kind::Provider {
            let Instance { store, exports, meter } = &mut self
                .instantiate(
                    configured,
                    grants,
                    authority,
                    Role::Idle,
                    |linked, store, instance| {
                        api::llm::GuestIndices::new(linked)?.load(store, instance)
                    },
                )
                .await?;
            meter.run(exports.call_name(store)).await?;
        } else if package.manifest.kind == Kind::Channel {
            // With no streams either, since only what has been audited may dial.
            let bare = Arc::new(Configured::bare(package.clone()));
            self.instantiate(&bare, grants, authority, Role::Idle, |_, _, _| Ok(())).await?;
        }
        Ok(())
    }

    /// Deletes what was kept of a script that has been replaced or removed.
    pub fn forget(&self, package: &Package) {
        self.0.cache.forget_program(&package.digest);
    }

    pub(crate) async fn linked(
        &self,
        package: &Arc<Package>,
    ) -> Result<InstancePre<State>, LoadError> {
        let load = || async {
            let name = &package.manifest.name;
            let (sandbox, to_load) = (self.clone(), package.clone());
            let loading = tokio::task::spawn_blocking(move || sandbox.load(&to_load));
            (tokio::time::timeout(COMPILE_DEADLINE, loading).await)
                .map_err(|_| LoadError::TooSlow(name.clone()))?
                .map_err(|_| LoadError::Invalid(name.clone(), "the compiler failed".to_owned()))?
        };
        package.linked.get_or_try_init(load).await.cloned()
    }

    pub(crate) fn clients(&self) -> Arc<Clients> {
        self.0.clients.clone()
    }

    fn load(&self, package: &Package) -> Result<InstancePre<State>, LoadError> {
        let (name, kind) = (&package.manifest.name, package.manifest.kind);
        let component = match package.precompiled() {
            Some(precompiled) => precompiled.component(&self.0.engine, self.0.precompiled_by)?,
            None => self.0.cache.compiled(package)?,
        };
        if let Some(interface) = self.interface_of_another_version(&component) {
            return Err(LoadError::Version(name.clone(), interface));
        }
        let linked = self
            .link(&component, kind)
            .map_err(|error| LoadError::Shape(name.clone(), kind, format!("{error:#}")))?;
        if kind == Kind::Policy {
            self.metered(package)?;
        }
        Ok(linked)
    }

    fn interface_of_another_version(&self, component: &Component) -> Option<String> {
        let (shape, engine) = (component.component_type(), &self.0.engine);
        let imports = shape.imports(engine).map(|(name, _)| name);
        let mut names = imports.chain(shape.exports(engine).map(|(name, _)| name));
        let found =
            names.find(|name| name.starts_with("triggerfish:api/") && !name.contains("@1."));
        found.map(str::to_owned)
    }

    /// Each kind is linked with its own world's imports, and with no other kind's.
    fn link(&self, component: &Component, kind: Kind) -> wasmtime::Result<InstancePre<State>> {
        type Host = HasSelf<State>;
        let mut linker = self.0.wasi.clone();
        api::types::add_to_linker::<_, Host>(&mut linker, |state| state)?;
        api::settings::add_to_linker::<_, Host>(&mut linker, |state| state)?;
        match kind {
            Kind::Policy => {}
            Kind::Storage => api::network::add_to_linker::<_, Host>(&mut linker, |state| state)?,
            Kind::Provider => {
                api::llm_stream::add_to_linker::<_, Host>(&mut linker, |state| state)?
            }
            Kind::Plugin | Kind::Runtime => {
                api::plugin_host::add_to_linker::<_, Host>(&mut linker, |state| state)?;
                self.0.abilities.iter().try_for_each(|ability| (ability.link)(&mut linker))?;
            }
            Kind::Channel => {
                api::network::add_to_linker::<_, Host>(&mut linker, |state| state)?;
                api::inbox::add_to_linker::<_, Host>(&mut linker, |state| state)?;
                api::route::add_to_linker::<_, Host>(&mut linker, |state| state)?;
                api::terminal::add_to_linker::<_, Host>(&mut linker, |state| state)?;
            }
        }

        let linked = linker.instantiate_pre(component)?;
        match kind {
            Kind::Storage => _ = api::storage::GuestIndices::new(&linked)?,
            Kind::Provider => _ = api::llm::GuestIndices::new(&linked)?,
            Kind::Policy => _ = api::policy_check::GuestIndices::new(&linked)?,
            Kind::Plugin => _ = api::tools::GuestIndices::new(&linked)?,
            Kind::Runtime => {
                _ = (
                    api::tools::GuestIndices::new(&linked)?,
                    api::script::GuestIndices::new(&linked)?,
                )
            }
            Kind::Channel => {
                api::channel_listener::GuestIndices::new(&linked)?;
                api::channel_sender::GuestIndices::new(&linked)?;
            }
        }
        crate::exports::check(&linked)?;
        Ok(linked)
    }
}
