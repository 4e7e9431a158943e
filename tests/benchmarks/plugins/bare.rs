//! wasmtime alone: a fresh instance and one call, with no limits, hooks or audit.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentType, InstancePre, Lift, Linker, Lower, ResourceTable,
};
use wasmtime::error::Context;
use wasmtime::{Config, Engine, Store, StoreContextMut};
use wasmtime::{Result, ensure, format_err};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::{ARGUMENTS, Plugin};

#[derive(Default)]
struct State {
    wasi: WasiCtx,
    table: ResourceTable,
    emitted: Option<Data>,
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
#[expect(dead_code, reason = "the record is lifted whole, as the host lifts it")]
struct Data {
    classification: String,
    payload: String,
    source: String,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct Call {
    tool: String,
    arguments: String,
    extras: Vec<(String, String)>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct SourceFile {
    path: String,
    content: Vec<u8>,
}

pub struct Bare {
    linked: InstancePre<State>,
    execute: ComponentExportIndex,
    /// For a script: the runtime's `load`, and the program to give it.
    script: Option<(ComponentExportIndex, Vec<u8>)>,
}

impl Bare {
    pub async fn new(plugin: &Plugin) -> Result<Bare> {
        let engine = Engine::new(&Config::new())?;
        let component = Component::new(&engine, std::fs::read(&plugin.component)?)?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        for (interface, import) in component.component_type().imports(&engine) {
            if let (true, ComponentItem::ComponentInstance(items)) =
                (interface.starts_with("triggerfish:"), import.ty)
            {
                for (name, _) in items
                    .exports(&engine)
                    .filter(|(_, item)| matches!(item.ty, ComponentItem::ComponentFunc(_)))
                {
                    linker.instance(interface)?.func_new(name, |_, _, _, _| {
                        Err(format_err!("the echo does not call this"))
                    })?;
                }
            }
        }
        linker.allow_shadowing(true);
        linker
            .instance("triggerfish:api/settings@1.1.0")?
            .func_wrap("values", |_, ()| Ok(("{}",)))?;
        linker.instance("triggerfish:api/plugin-host@1.1.0")?.func_wrap(
            "emit-data",
            |mut store: StoreContextMut<'_, State>, (data,)| {
                store.data_mut().emitted = Some(data);
                Ok((Ok::<(), String>(()),))
            },
        )?;

        let linked = linker.instantiate_pre(&component)?;

        let export = |interface: &str, name| {
            let interface =
                component.get_export_index(None, format!("triggerfish:api/{interface}@1.1.0"))?;
            component.get_export_index(Some(&interface), name)
        };
        let mut script = None;
        if let Some((compile, load)) = export("script", "compile").zip(export("script", "load")) {
            let mut store = Store::new(&engine, State::default());
            let files = vec![SourceFile {
                path: plugin.entry.to_owned(),
                content: std::fs::read(plugin.folder.join(plugin.entry))?,
            }];
            let compile =
                linked.instantiate_async(&mut store).await?.get_typed_func(&mut store, compile)?;
            let (program,): (Result<Vec<u8>, String>,) =
                compile.call_async(&mut store, (plugin.entry, files)).await?;
            script = Some((load, program.map_err(|why| format_err!("{why}"))?));
        }
        Ok(Bare { execute: export("tools", "execute").context("it is no plugin")?, linked, script })
    }

    pub async fn call(&self) -> Result<()> {
        let mut store = Store::new(self.linked.engine(), State::default());
        let instance = self.linked.instantiate_async(&mut store).await?;
        if let Some((load, program)) = &self.script {
            instance
                .get_typed_func::<_, ()>(&mut store, load)?
                .call_async(&mut store, (program.as_slice(),))
                .await?;
        }
        let call =
            Call { tool: "echo".to_owned(), arguments: ARGUMENTS.to_owned(), extras: Vec::new() };
        let execute =
            instance.get_typed_func::<_, (Result<(), String>,)>(&mut store, &self.execute)?;
        execute.call_async(&mut store, (call,)).await?.0.map_err(|why| format_err!("{why}"))?;
        ensure!(store.data().emitted.as_ref().is_some_and(|data| data.payload.contains("hello")));
        Ok(())
    }
}
