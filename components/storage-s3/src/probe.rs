//! Finds out whether the server honours conditions, on an object that does not matter.

use triggerfish_sdk::Failure;

use crate::bucket::Bucket;
use crate::errors::no_conditional_writes;
use crate::exchange::{Answer, send, send_all};

pub const NAME: &str = "triggerfish-probe";
const WRONG_ETAG: &str = "\"00000000000000000000000000000000\"";

pub fn check_conditions(bucket: &Bucket) -> Result<(), Failure> {
    send(&bucket.put(NAME, NAME.into())?)?;
    let doomed = |etag| bucket.put_if(NAME, NAME.into(), etag);
    let answers = send_all(&[doomed(None)?, doomed(Some(WRONG_ETAG))?]);
    send(&bucket.delete(NAME)?)?;
    if answers?.iter().any(|answer| matches!(answer, Answer::Done { .. })) {
        return Err(no_conditional_writes());
    }
    Ok(())
}
