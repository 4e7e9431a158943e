//! What a sandboxed call costs beside a bare one, what a search of memories costs, what redb costs
//! in its component, and what the script runtimes cost in memory.
//!
//! `cargo bench --bench plugins` measures. `cargo test --bench plugins` only shows that it runs.

mod bare;
mod guarded;
mod memory;
mod recall;
mod storage;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use futures::TryFutureExt;
use triggerfish_guest_build::{Guests, workspace};

use bare::Bare;
use guarded::Guarded;

const ARGUMENTS: &str = r#"{"text":"hello"}"#;
const TYPESCRIPT: &str = "export async function execute(sdk: any) {
    sdk.emitData({ classification: 'PUBLIC', payload: sdk.arguments, source: 'echo' });
    return { success: true };
}";
const PYTHON: &str = "async def execute(sdk):
    sdk.emit_data({'classification': 'PUBLIC', 'payload': sdk.arguments, 'source': 'echo'})
    return {'success': True}";

/// The same echo, in one language.
struct Plugin {
    name: &'static str,
    folder: PathBuf,
    entry: &'static str,
    /// What wasmtime runs: the entry, or its runtime.
    component: PathBuf,
}

/// Where the benchmark keeps things.
struct Places {
    scratch: tempfile::TempDir,
    cache: PathBuf,
    runtimes: PathBuf,
    redb: PathBuf,
    memories: PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    let rounds = if std::env::args().any(|argument| argument == "--bench") { 2000 } else { 3 };
    let (places, plugins) = prepare()?;
    let (unstored, durable) =
        (Guarded::without_storage(&places).await?, Guarded::on_redb(&places).await?);

    println!("Median of {rounds} calls, taken in turn:\n");
    println!(
        "| Plugin | Bare | With hooks | Ratio | With hooks and durable writes |\n|---|---|---|---|---|"
    );
    for plugin in &plugins {
        let bare = Bare::new(plugin).await.map_err(Error::msg)?;
        let (unstored, durable) = (
            unstored.load(&plugin.folder, plugin.name).await?,
            durable.load(&plugin.folder, plugin.name).await?,
        );
        // In a task, as the gateway's calls are. The main thread would add a wake-up to each wait.
        let times = tokio::spawn(async move {
            let mut times: [Vec<Duration>; 3] = Default::default();
            for _ in 0..rounds {
                times[0].push(timed(bare.call().map_err(Error::msg)).await?);
                times[1].push(timed(unstored.call(ARGUMENTS)).await?);
            }
            // Apart, since waiting for the disk lets the processor go cold.
            for _ in 0..rounds {
                times[2].push(timed(durable.call(ARGUMENTS)).await?);
            }
            anyhow::Ok(times)
        });
        let [bare, hooks, durable] = times.await??.map(median_microseconds);
        println!(
            "| {} | {bare:.0} µs | {hooks:.0} µs | {:.2} | {durable:.0} µs |",
            plugin.name,
            hooks / bare
        );
    }
    tokio::spawn(recall::report(durable, places.memories.clone(), rounds)).await??;
    let folder = tempfile::tempdir_in(&places.scratch)?;
    let (_, redb) = guarded::redb(&places, folder.path())?;
    tokio::spawn(storage::report(redb, folder, rounds)).await??;
    memory::report(&places, plugins.get(1..).context("there are no scripts")?)
}

async fn timed<T>(call: impl Future<Output = Result<T>>) -> Result<Duration> {
    let started = Instant::now();
    call.await.map(|_| started.elapsed())
}

fn median_microseconds(mut times: Vec<Duration>) -> f64 {
    let middle = times.len() / 2;
    times.select_nth_unstable(middle).1.as_secs_f64() * 1e6
}

fn prepare() -> Result<(Places, Vec<Plugin>)> {
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let guests =
        Guests { target_dir: kept.with_file_name("guests"), profile: env!("GUEST_PROFILE") };
    let runtimes = kept.with_file_name("lib/triggerfish");
    guests.install_runtimes(&runtimes, |_| {})?;
    let [echo, redb, memories] =
        <[_; 3]>::try_from(guests.build(&["echo", "storage-redb", "tool-memory"])?)
            .ok()
            .context("nothing was built")?;

    let scratch = tempfile::tempdir_in(kept)?;
    let folder = |name: &str, manifest: &[u8], entry: &str, code: &[u8]| {
        let folder = scratch.path().join(name);
        fs::create_dir(&folder)?;
        fs::write(folder.join("component.toml"), manifest)?;
        fs::write(folder.join(entry), code).map(|()| folder)
    };
    let mut plugins = Vec::new();
    for (name, entry, code, component) in [
        ("Rust", "echo.wasm", fs::read(&echo)?, echo),
        (
            "TypeScript",
            "plugin.ts",
            TYPESCRIPT.into(),
            runtimes.join("typescript/runtime_typescript.wasm"),
        ),
        ("Python", "plugin.py", PYTHON.into(), runtimes.join("python/runtime_python.wasm")),
    ] {
        let manifest =
            format!("name = '{name}'\nversion = '1'\ndescription = ''\nentry = '{entry}'");
        plugins.push(Plugin {
            name,
            folder: folder(name, manifest.as_bytes(), entry, &code)?,
            entry,
            component,
        });
    }
    let manifest = fs::read(workspace().join("components/storage-redb/component.toml"))?;
    let redb = folder("redb", &manifest, "storage_redb.wasm", &fs::read(redb)?)?;
    let manifest = fs::read(workspace().join("components/tool-memory/component.toml"))?;
    let memories = folder("memories", &manifest, "tool_memory.wasm", &fs::read(memories)?)?;
    Ok((Places { scratch, cache: kept.join("compiled"), runtimes, redb, memories }, plugins))
}
