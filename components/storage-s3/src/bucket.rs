//! Requests for the objects in one folder of the bucket. The host signs them.

use std::time::Duration;

use triggerfish_sdk::Failure;
use triggerfish_sdk::http::{Method, Request};

use crate::errors::misconfigured;

const PATIENCE: Duration = Duration::from_secs(15);
/// A timed-out write may still land, on top of a later one. So an unconditional write gets one long
/// timeout instead of two short ones.
const UNCONDITIONAL_PATIENCE: Duration = Duration::from_secs(30);
/// The response timeout includes the upload, and allows for this minimum speed.
const UPLOAD_BYTES_A_SECOND: usize = 256 << 10;

pub struct Bucket {
    /// Empty, or ending in a slash.
    folder: String,
}

impl Bucket {
    pub fn under(prefix: &str) -> Result<Bucket, Failure> {
        let is_harmless =
            |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
        let mut folder = String::new();
        for part in prefix.split('/').filter(|part| !part.is_empty()) {
            if part.starts_with('.') || !part.chars().all(is_harmless) {
                return Err(misconfigured(
                    "`prefix` may have only letters, digits, `-`, `_`, `.` and `/`, and no part \
                     of it may start with a dot",
                ));
            }
            folder.extend([part, "/"]);
        }
        Ok(Bucket { folder })
    }

    pub fn folder(&self) -> &str {
        &self.folder
    }

    pub fn get(&self, name: &str) -> Result<Request, Failure> {
        request(Method::GET, &self.path(name))
    }

    pub fn put(&self, name: &str, body: Vec<u8>) -> Result<Request, Failure> {
        self.upload(name, body, UNCONDITIONAL_PATIENCE)
    }

    /// Replaces only the object that has `etag`. With none, it only creates.
    pub fn put_if(
        &self,
        name: &str,
        body: Vec<u8>,
        etag: Option<&str>,
    ) -> Result<Request, Failure> {
        let request = self.upload(name, body, PATIENCE)?;
        Ok(match etag {
            Some(etag) => request.header("if-match", etag),
            None => request.header("if-none-match", "*"),
        })
    }

    pub fn delete(&self, name: &str) -> Result<Request, Failure> {
        Ok(request(Method::DELETE, &self.path(name))?.timeout(UNCONDITIONAL_PATIENCE))
    }

    pub fn list(&self, fields: &[(&str, &str)]) -> Result<Request, Failure> {
        let fields = [("list-type", "2")].iter().chain(fields);
        let fields: Vec<_> = fields.map(|&(name, value)| (name.into(), value.into())).collect();
        Ok(request(Method::GET, "")?.query(&fields))
    }

    pub fn path(&self, name: &str) -> String {
        format!("{}{name}", self.folder)
    }

    fn upload(&self, name: &str, body: Vec<u8>, patience: Duration) -> Result<Request, Failure> {
        let sending = Duration::from_secs((body.len() / UPLOAD_BYTES_A_SECOND) as u64);
        let request = request(Method::PUT, &self.path(name))?.timeout(patience + sending);
        Ok(request.header("content-type", "application/octet-stream").body(body))
    }
}

fn request(method: Method, path: &str) -> Result<Request, Failure> {
    Ok(Request::to_service(method, "bucket", path)?.timeout(PATIENCE))
}
