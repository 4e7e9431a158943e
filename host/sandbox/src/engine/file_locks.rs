//! Locks on a storage component's files. WASI has none, so another program that opened one would
//! assume exclusive access, and could checkpoint or delete a log that is in use.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

/// Held until it is dropped.
#[derive(Default)]
pub(crate) struct FileLocks(BTreeMap<String, File>);

impl FileLocks {
    /// Locks each of `names` that is in `dir`. With `create`, a missing one is created.
    pub fn take(&mut self, dir: &Path, names: &[String], create: bool) -> Result<(), String> {
        for name in names {
            if self.0.contains_key(name) {
                continue;
            }
            let path = dir.join(name);
            match open_locked(&path, create) {
                Ok(file) => _ = self.0.insert(name.clone(), file),
                Err(error) if error.kind() == ErrorKind::NotFound && !create => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return Err(format!("another program has {} open; close it", path.display()));
                }
                Err(error) => return Err(format!("could not lock {}: {error}", path.display())),
            }
        }
        Ok(())
    }
}

fn open_locked(path: &Path, create: bool) -> io::Result<File> {
    // The guest may have left a link there, to a file outside its folder.
    let no_links = OFlags::NOFOLLOW.bits().cast_signed();
    let mut options = OpenOptions::new();
    let file = options.write(true).create(create).mode(0o600).custom_flags(no_links).open(path)?;
    file.try_lock()?;
    #[cfg(target_os = "linux")]
    lock_records(&file)?;
    Ok(file)
}

/// Linux keeps `flock` apart from the record locks that databases use. This kind belongs to the open
/// file, and so outlasts the guest's closing of its own.
#[cfg(target_os = "linux")]
fn lock_records(file: &File) -> io::Result<()> {
    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc::{F_WRLCK, flock};

    let whole = flock { l_type: F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
    Ok(fcntl(file, FcntlArg::F_OFD_SETLK(&whole)).map(drop)?)
}
