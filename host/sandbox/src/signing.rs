//! Ed25519 keys: an author's, which says who made a component, and the owner's, which vouches for
//! native code.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Serialize};
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use zeroize::Zeroizing;

const SCHEME: &str = "ed25519:";

/// What a signature is for, so that one made for a component can never vouch for native code.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    Authorship,
    NativeCode,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct PublicKey([u8; 32]);

pub struct SigningKey(Ed25519KeyPair);

/// A signature, and the key that it claims to be by.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Signature {
    pub(crate) key: PublicKey,
    signature: String,
}

impl Claim {
    fn about(self, subject: &str) -> String {
        match self {
            Claim::Authorship => format!("triggerfish component\n{subject}"),
            Claim::NativeCode => format!("triggerfish native code\n{subject}"),
        }
    }
}

impl SigningKey {
    /// A new key, as PKCS#8 in PEM. None if the system has no randomness.
    pub fn generate_pem() -> Option<Zeroizing<String>> {
        let der = Ed25519KeyPair::generate().ok()?.to_pkcs8v1().ok()?;
        let der = BASE64.encode(der);
        Some(format!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----\n").into())
    }

    pub fn from_pem(pem: &[u8]) -> Option<SigningKey> {
        let der = PrivatePkcs8KeyDer::from_pem_slice(pem).ok()?;
        Ed25519KeyPair::from_pkcs8(der.secret_pkcs8_der()).ok().map(SigningKey)
    }

    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().try_into().unwrap_or_default())
    }

    #[cfg(feature = "compiler")]
    pub(crate) fn sign(&self, claim: Claim, subject: &str) -> Signature {
        let signature = BASE64.encode(self.0.sign(claim.about(subject).as_bytes()));
        Signature { key: self.public(), signature }
    }
}

impl Signature {
    pub(crate) fn holds_for(&self, claim: Claim, subject: &str) -> bool {
        let (key, message) = (UnparsedPublicKey::new(&ED25519, self.key.0), claim.about(subject));
        let signature = BASE64.decode(&self.signature);
        signature.is_ok_and(|signature| key.verify(message.as_bytes(), &signature).is_ok())
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<PublicKey, &'static str> {
        let bytes = text.trim().strip_prefix(SCHEME).and_then(|key| BASE64.decode(key.trim()).ok());
        let advice = "write a public key as `triggerfish component key` prints it: \"ed25519:\" and \
                      44 characters";
        bytes.and_then(|bytes| bytes.try_into().ok()).map(PublicKey).ok_or(advice)
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<PublicKey, &'static str> {
        text.parse()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{SCHEME}{}", BASE64.encode(self.0))
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> String {
        key.to_string()
    }
}
