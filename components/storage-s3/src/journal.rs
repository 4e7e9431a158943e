//! The one object that holds the latest commit. Replacing it is the commit point.

use triggerfish_sdk::Failure;
use triggerfish_sdk::storage::Writes;

use crate::bucket::Bucket;
use crate::errors::{foreign, misconfigured, no_conditional_writes};
use crate::exchange::{Answer, send};
use crate::listing::Listing;
use crate::{probe, records};

const NAME: &str = "journal";
const MAGIC: &[u8] = b"triggerfish journal\n";
const VERSION: u8 = 1;

/// A commit above either is marked applied at once, to spare the next start from redoing it.
const LARGE_BYTES: usize = 256 << 10;
const LARGE_WRITES: usize = 64;

/// Random, so that no two journals have one ETag, and a writer can recognise its own.
type Id = [u8; 16];

/// The journal as it was last seen.
#[derive(Default)]
pub struct Journal {
    /// None before the first commit.
    etag: Option<String>,
    id: Id,
    /// Writes that may not have been copied to the records yet.
    unapplied: Writes,
    /// Whether it holds a commit that this instance made and has applied.
    needs_marking: bool,
}

impl Journal {
    /// A folder with no journal has to be empty.
    pub fn open(bucket: &Bucket) -> Result<Journal, Failure> {
        let mut journal = Journal::default();
        journal.reread(bucket)?;
        if journal.etag.is_none() {
            for object in Listing::new(bucket, "", "", 2) {
                let name = object?.name;
                if name != probe::NAME {
                    return Err(foreign(&name));
                }
            }
        }
        Ok(journal)
    }

    /// Rechecks the journal, because superseded writes must be neither returned nor applied.
    pub fn unapplied(&mut self, bucket: &Bucket) -> Result<&Writes, Failure> {
        if !self.unapplied.is_empty() {
            self.reread(bucket)?;
        }
        Ok(&self.unapplied)
    }

    /// False, with `writes` not made, if someone else has committed since the journal was seen.
    pub fn commit(&mut self, bucket: &Bucket, writes: &Writes) -> Result<bool, Failure> {
        // No rereading here: the caller's conditions were checked against this journal.
        records::apply(bucket, &self.unapplied)?;
        if !self.swap(bucket, writes)? {
            return Ok(false);
        }
        // The commit has succeeded whatever happens now. A persistent error will fail the next
        // call.
        if records::apply(bucket, writes).is_err() {
            self.unapplied = writes.clone();
            return Ok(true);
        }
        self.needs_marking = true;
        let bytes: usize = writes.values().flatten().map(String::len).sum();
        if bytes > LARGE_BYTES || writes.len() > LARGE_WRITES {
            self.mark_applied(bucket).ok();
        }
        Ok(true)
    }

    /// Empties the journal if it holds this instance's last commit.
    pub fn mark_applied(&mut self, bucket: &Bucket) -> Result<(), Failure> {
        if self.needs_marking {
            self.swap(bucket, &Writes::new())?;
        }
        Ok(())
    }

    fn swap(&mut self, bucket: &Bucket, writes: &Writes) -> Result<bool, Failure> {
        let mut id = Id::default();
        getrandom::fill(&mut id).map_err(Failure::other)?;
        let body = postcard::to_extend(&(id, writes), [MAGIC, &[VERSION]].concat());
        let put = bucket.put_if(NAME, body.map_err(Failure::other)?, self.etag.as_deref())?;
        let etag = match send(&put)? {
            Answer::Done { etag: Some(etag), .. } => Some(etag),
            // If a response was lost, the retry failed only because the first attempt succeeded.
            _ => {
                self.reread(bucket)?;
                if self.id != id {
                    return Ok(false);
                }
                self.etag.take()
            }
        };
        *self = Journal { etag, id, ..Journal::default() };
        Ok(true)
    }

    fn reread(&mut self, bucket: &Bucket) -> Result<(), Failure> {
        let get = match &self.etag {
            Some(etag) => bucket.get(NAME)?.header("if-none-match", etag),
            None => bucket.get(NAME)?,
        };
        match send(&get)? {
            Answer::Done { etag, body } => {
                let (id, unapplied) = decode(&body)?;
                let etag = Some(etag.ok_or_else(no_conditional_writes)?);
                *self = Journal { etag, id, unapplied, needs_marking: false };
            }
            Answer::Absent => *self = Journal::default(),
            Answer::Unchanged | Answer::ConditionFailed => {}
        }
        Ok(())
    }
}

fn decode(body: &[u8]) -> Result<(Id, Writes), Failure> {
    match body.strip_prefix(MAGIC) {
        Some([VERSION, commit @ ..]) => postcard::from_bytes(commit).map_err(|_| {
            Failure::other(
                "the bucket's journal is damaged. Name an empty `prefix`, and import a backup",
            )
        }),
        Some(_) => Err(misconfigured("a newer Triggerfish wrote this bucket. Upgrade this one")),
        None => Err(foreign(NAME)),
    }
}
