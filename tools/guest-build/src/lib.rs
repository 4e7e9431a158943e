//! Builds this workspace's components for `wasm32-wasip2`, getting that target if need be.

mod runtimes;

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const TARGET: &str = "wasm32-wasip2";

/// Without a network rustup can wait for ever. The download is about 25 MB.
const RUSTUP_DEADLINE: Duration = Duration::from_secs(90);

/// Where components are built, and with which profile.
pub struct Guests {
    /// Must differ from the outer build's target directory, which that build has locked.
    pub target_dir: PathBuf,
    pub profile: &'static str,
}

/// The profile of the components that go with a host of profile `host`.
pub fn profile_for(host: &str) -> &'static str {
    if matches!(host, "dist" | "edge") { "guest-dist" } else { "guest" }
}

/// The root of the checkout.
pub fn workspace() -> PathBuf {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).unwrap_or(here).to_owned()
}

impl Guests {
    /// Builds `packages`, and returns their `.wasm` files in the same order.
    pub fn build(&self, packages: &[&str]) -> io::Result<Vec<PathBuf>> {
        self.build_with(cargo_build()?, packages)
    }

    fn build_with(&self, mut cargo: Command, packages: &[&str]) -> io::Result<Vec<PathBuf>> {
        cargo.current_dir(workspace()).args(["--locked", "--profile", self.profile]);
        cargo.arg("--target-dir").arg(&self.target_dir);
        cargo.args(packages.iter().flat_map(|package| ["--package", package]));
        output_of(&mut cargo)?;

        let built = self.target_dir.join(TARGET).join(self.profile);
        Ok(packages.iter().map(|name| built.join(name.replace('-', "_") + ".wasm")).collect())
    }
}

/// `cargo build`, for the wasm target.
pub fn cargo_build() -> io::Result<Command> {
    let mut cargo = nested(tool("CARGO", "cargo"));
    cargo.args(["build", "--target", TARGET]);
    if let Some(sysroot) = find_target()? {
        cargo.env("CARGO_ENCODED_RUSTFLAGS", format!("--sysroot={}", sysroot.display()));
    }
    Ok(cargo)
}

/// The sysroot to build with, or none if the toolchain has the target itself.
fn find_target() -> io::Result<Option<PathBuf>> {
    if toolchain_has_target()? {
        return Ok(None);
    }
    let sysroot = own_sysroot()?;
    if sysroot.is_dir() {
        return Ok(Some(sysroot));
    }
    if rustup_adds_target().unwrap_or(false) && toolchain_has_target()? {
        return Ok(None);
    }
    let recipe =
        output_of(nested("bash").arg(workspace().join("tools/wasm-sysroot")).arg(&sysroot));
    recipe.map(|_| Some(sysroot)).map_err(|error| {
        io::Error::other(format!(
            "Rust's {TARGET} target is missing. Install it with:\n\n    rustup target add {TARGET}\n\n\
             (Building it from source was tried too: {error})"
        ))
    })
}

fn toolchain_has_target() -> io::Result<bool> {
    let mut rustc = Command::new(tool("RUSTC", "rustc"));
    let libraries = output_of(rustc.args(["--print", "target-libdir", "--target", TARGET]))?;
    Ok(Path::new(libraries.trim()).is_dir())
}

/// Where `tools/wasm-sysroot` builds, shared by every checkout that uses this compiler.
fn own_sysroot() -> io::Result<PathBuf> {
    let version = output_of(Command::new(tool("RUSTC", "rustc")).arg("--version"))?;
    let version = version.split_whitespace().nth(1).unwrap_or_default();
    let cache = (env::var_os("XDG_CACHE_HOME").map(PathBuf::from))
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .unwrap_or_else(|| workspace().join("target"));
    Ok(cache.join("triggerfish").join(format!("sysroot-{version}")))
}

fn rustup_adds_target() -> io::Result<bool> {
    let mut rustup = Command::new("rustup");
    rustup.args(["target", "add", TARGET]).stdin(Stdio::null()).stdout(Stdio::null());
    let mut child = rustup.spawn()?;
    let started = Instant::now();
    while started.elapsed() < RUSTUP_DEADLINE {
        if let Some(status) = child.try_wait()? {
            return Ok(status.success());
        }
        std::thread::sleep(Duration::from_millis(200));
    }
    child.kill()?;
    child.wait().map(|_| false)
}

fn tool(variable: &str, name: &str) -> OsString {
    env::var_os(variable).unwrap_or_else(|| name.into())
}

/// A command that runs cargo, without the flags and wrappers meant for the host's build.
fn nested(program: impl Into<OsString>) -> Command {
    let mut command = Command::new(program.into());
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        command.env_remove(variable);
    }
    command
}

fn output_of(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}
