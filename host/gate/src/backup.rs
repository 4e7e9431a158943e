//! A store as one file of JSON lines: the header, the audit's head, each record as it is stored,
//! and last a keyed hash of all that.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use crate::chain::Head;
use crate::copy::{Records, Replica};
use crate::key::KeyedHash;
use crate::{Destination, Gate, Header, MasterKey, Pass, Progress, Store, StoreError};

/// How every backup begins.
pub const BACKUP_START: &[u8] = b"{\"triggerfish_format\":";

/// As much as can be taken from a storage component at once.
const LINE_BYTES: u64 = 128 << 20;

/// Each line's hash covers the one before.
struct Digest(KeyedHash, [u8; 32]);

impl Digest {
    fn new(hasher: KeyedHash) -> Digest {
        Digest(hasher, [0; 32])
    }

    fn add(&mut self, line: &str) {
        self.1 = self.0.of(&[b"backup", &self.1, line.as_bytes()]);
    }

    fn line(&self) -> String {
        format!("\"{}\"", hex::encode(self.1))
    }
}

impl Gate {
    /// Writes the store as it is at one instant, and counts its records. Commits wait meanwhile.
    pub async fn export(&self, file: &File, progress: Progress<'_>) -> Result<u64, StoreError> {
        let (store, writer) = (self.store(), self.ledger().pause().await?);
        let (mut file, mut digest, mut pass) =
            (BufWriter::new(file), Digest::new(store.chain.clone()), Pass::default());
        let unwritable = |error: std::io::Error| {
            StoreError::Backup(format!("could not write the backup: {error}"))
        };
        let mut write = |line: serde_json::Result<String>| {
            let line = line.map_err(|error| unwritable(error.into()))?;
            digest.add(&line);
            writeln!(file, "{line}").map_err(unwritable)
        };
        write(serde_json::to_string(&Header::new(store, &writer.head.store)?))?;
        write(serde_json::to_string(&writer.head))?;
        let mut records = store.scan("", None);
        while let Some(record) = records.next_record().await? {
            write(serde_json::to_string(&record))?;
            pass.records += 1;
            progress(pass);
        }
        writeln!(file, "{}", digest.line()).and_then(|()| file.flush()).map_err(unwritable)?;
        Ok(pass.records)
    }
}

/// A file that is a whole backup, and its key.
pub struct Backup {
    path: PathBuf,
    key: MasterKey,
    head: Head,
}

impl Backup {
    /// Reads all of the file at `path`.
    pub async fn check(path: &Path, key: &MasterKey) -> Result<Backup, StoreError> {
        let (mut reader, head) = Reader::open(path, key)?;
        while reader.next_record().await?.is_some() {}
        Ok(Backup { path: path.to_owned(), key: key.clone(), head })
    }

    /// Copies it into `to`, and verifies the copy.
    pub async fn restore(
        self,
        to: Destination,
        progress: Progress<'_>,
    ) -> Result<Pass, StoreError> {
        let Backup { path, key, head } = &self;
        let store = Store::new(to.backend.clone(), key);
        let mut replica = Replica::begin(&store, &head.store, to).await?;
        let copied = replica.mirror(Reader::open(path, key)?.0, false, progress).await?;
        let last = replica.mirror(Reader::open(path, key)?.0, true, progress).await?;
        replica.complete(last, head).await?;
        store.backend().close().await.map(|()| copied)
    }
}

struct Reader {
    path: PathBuf,
    file: BufReader<File>,
    digest: Digest,
}

impl Reader {
    fn open(path: &Path, key: &MasterKey) -> Result<(Reader, Head), StoreError> {
        let file = File::open(path).map_err(|error| {
            StoreError::Backup(format!("could not read {}: {error}", path.display()))
        })?;
        let mut reader = Reader {
            path: path.to_owned(),
            file: BufReader::new(file),
            digest: Digest::new(key.chain_hasher()),
        };
        let header = reader.line().and_then(|line| Header::parse(&line));
        header.and_then(|header| header.store_id(&key.storage_sealer())).map_err(|error| {
            match error {
                StoreError::WrongKey => error,
                StoreError::NewerFormat(_) => {
                    reader.error("is in a format newer than this program; upgrade Triggerfish")
                }
                _ => reader.error("is not a file that `triggerfish storage export` wrote"),
            }
        })?;
        let head = serde_json::from_str(&reader.line()?).map_err(|_| reader.damaged())?;
        Ok((reader, head))
    }

    /// The next line, or an empty one for the hash at the end if that is right.
    fn line(&mut self) -> Result<String, StoreError> {
        let mut line = String::new();
        (&mut self.file)
            .take(LINE_BYTES)
            .read_line(&mut line)
            .map_err(|error| self.error(&format!("cannot be read: {error}")))?;
        line.truncate(line.trim_end().len());
        if line.is_empty() {
            return Err(self.damaged());
        }
        if line == self.digest.line() {
            return Ok(String::new());
        }
        self.digest.add(&line);
        Ok(line)
    }

    fn damaged(&self) -> StoreError {
        self.error("is cut short, damaged or was altered; use another backup")
    }

    fn error(&self, problem: &str) -> StoreError {
        StoreError::Backup(format!("{} {problem}", self.path.display()))
    }
}

#[async_trait::async_trait]
impl Records for Reader {
    async fn next_record(&mut self) -> Result<Option<(String, String)>, StoreError> {
        let line = Some(self.line()?).filter(|line| !line.is_empty());
        line.map(|line| serde_json::from_str(&line).map_err(|_| self.damaged())).transpose()
    }
}
