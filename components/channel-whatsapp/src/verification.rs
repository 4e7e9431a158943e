//! Telling Meta's requests from anyone else's. Both checks take constant time.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;
use triggerfish_sdk::channel::route::Request;
use triggerfish_sdk::{Failure, FailureKind, network};

/// What to echo, if this is Meta confirming the webhook's address.
pub fn challenge(request: &Request, verify_token: &str) -> Option<String> {
    let is_ours = request.field("hub.verify_token")?.as_bytes().ct_eq(verify_token.as_bytes());
    let is_subscription = request.field("hub.mode")? == "subscribe";
    request.field("hub.challenge").filter(|_| is_subscription && bool::from(is_ours))
}

pub fn is_signed(request: &Request, app_secret: &str) -> bool {
    let signature = (request.header("x-hub-signature-256"))
        .and_then(|header| hex::decode(header.strip_prefix("sha256=")?).ok());
    let (Some(signature), Ok(mac)) =
        (signature, Hmac::<Sha256>::new_from_slice(app_secret.as_bytes()))
    else {
        return false;
    };
    mac.chain_update(&request.body).verify_slice(&signature).is_ok()
}

/// Anyone could pass a check against an empty secret.
pub fn secret(setting: &str) -> Result<String, Failure> {
    (network::secret(setting).filter(|secret| !secret.is_empty()))
        .ok_or_else(|| Failure::new(FailureKind::Misconfigured, format!("`{setting}` is empty")))
}
