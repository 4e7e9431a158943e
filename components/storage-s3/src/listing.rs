//! The objects with a given name prefix, in order, fetched a page at a time.

use serde::Deserialize;
use triggerfish_sdk::Failure;

use crate::bucket::Bucket;
use crate::exchange::{not_a_bucket, send};

/// The most that S3 puts in a page.
const PAGE_OBJECTS: usize = 1000;

#[derive(Deserialize)]
pub struct Object {
    /// Within the folder.
    #[serde(rename = "Key")]
    pub name: String,
    #[serde(rename = "Size")]
    pub size: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListBucketResult {
    is_truncated: bool,
    next_continuation_token: Option<String>,
    #[serde(default)]
    contents: Vec<Object>,
}

/// The query field that says where a page begins, and its value.
type Position = (&'static str, String);

pub struct Listing<'a> {
    bucket: &'a Bucket,
    prefix: String,
    page_size: String,
    page: std::vec::IntoIter<Object>,
    next_page: Option<Position>,
}

impl<'a> Listing<'a> {
    /// `wanted` is how many the caller expects to take.
    pub fn new(bucket: &'a Bucket, prefix: &str, after: &str, wanted: usize) -> Listing<'a> {
        let after = if after > prefix { bucket.path(after) } else { String::new() };
        Listing {
            bucket,
            prefix: bucket.path(prefix),
            page_size: wanted.clamp(1, PAGE_OBJECTS).to_string(),
            page: Vec::new().into_iter(),
            next_page: Some(("start-after", after)),
        }
    }

    fn fetch(&mut self, (field, position): Position) -> Result<(), Failure> {
        let mut fields =
            vec![("prefix", &*self.prefix), ("max-keys", &self.page_size), (field, &position)];
        fields.retain(|(_, value)| !value.is_empty());
        let body = send(&self.bucket.list(&fields)?)?.into_body()?;
        let mut page: ListBucketResult =
            quick_xml::de::from_reader(body.as_slice()).map_err(|_| not_a_bucket())?;
        if page.is_truncated {
            let token = page.next_continuation_token.filter(|token| !token.is_empty());
            self.next_page = Some(("continuation-token", token.ok_or_else(not_a_bucket)?));
        }
        // Consoles, and servers that have real folders, list a folder as an object.
        page.contents.retain(|object| !object.name.ends_with('/'));
        for Object { name, .. } in &mut page.contents {
            *name = name.strip_prefix(self.bucket.folder()).ok_or_else(not_a_bucket)?.to_owned();
        }
        self.page = page.contents.into_iter();
        Ok(())
    }
}

impl Iterator for Listing<'_> {
    type Item = Result<Object, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(object) = self.page.next() {
                return Some(Ok(object));
            }
            let position = self.next_page.take()?;
            if let Err(failure) = self.fetch(position) {
                return Some(Err(failure));
            }
        }
    }
}
