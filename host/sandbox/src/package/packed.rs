//! A package as one `.wasm`: the component, and after it custom sections for the rest. A script is
//! an empty component with a section for each file. The digest is that of the folder.

use std::collections::HashSet;
use std::path::Path;

use wasmtime::wasmparser::{BinaryReader, Parser, Payload};

use super::files::{hash_of, is_plain_path, script_may_have};
use super::{Code, Files, MANIFEST_BYTES, Package, PackageError};
use crate::signing::{Claim, Signature};
use crate::{Manifest, TomlFile};

const OURS: &str = "triggerfish:";
const MANIFEST: &str = "triggerfish:manifest";
const SIGNATURE: &str = "triggerfish:signature";
const FILE: &str = "triggerfish:file:";
const HEADER_BYTES: usize = 8;
const CUSTOM_SECTION: u8 = 0;

/// The code, and the name and content of each of our sections.
type Parts<'a> = (&'a [u8], Vec<(&'a str, &'a [u8])>);

impl Package {
    /// None for a component with no manifest inside. `place` is only for errors.
    pub fn unpack(place: &Path, bytes: &[u8]) -> Result<Option<Package>, PackageError> {
        let bad = |why| PackageError::BadPack(place.into(), why);
        if !Parser::is_component(bytes) {
            return Err(PackageError::NotAComponent(place.into()));
        }
        let (code, sections) =
            split(bytes).ok_or(bad("it is cut short, or was added to after it was packed"))?;
        if sections.iter().map(|(name, _)| name).collect::<HashSet<_>>().len() < sections.len() {
            return Err(bad("it has two sections of one name"));
        }
        let section =
            |wanted| sections.iter().find(|(name, _)| *name == wanted).map(|(_, content)| *content);
        let Some(text) = section(MANIFEST) else { return Ok(None) };
        let text = str::from_utf8(text).ok().filter(|text| text.len() as u64 <= MANIFEST_BYTES);
        let text = text.ok_or(bad("its manifest is not UTF-8 text of 1 MiB at most"))?;
        let manifest = Manifest::parse(&TomlFile::new(place.display(), text))?;

        // Nothing may be included that a signature would seem to cover, and does not.
        let is_script = manifest.script_extension().is_some();
        let is_covered = |(name, _): &(&str, &[u8])| {
            [MANIFEST, SIGNATURE].contains(name) || (is_script && name.starts_with(FILE))
        };
        if !sections.iter().all(is_covered) || (is_script && code.len() > HEADER_BYTES) {
            return Err(bad("it holds something that is no part of the component"));
        }
        let files: Files<'static> = if is_script {
            let file = |(name, content): &(&str, &[u8])| {
                Some((name.strip_prefix(FILE)?.to_owned(), content.to_vec().into()))
            };
            Some(sections.iter().filter_map(file).collect())
                .filter(script_may_have)
                .ok_or(bad("it has too many files, or one that no script's folder could"))?
        } else {
            [(manifest.entry.clone(), code.to_vec().into())].into()
        };
        if !files.contains_key(&manifest.entry) || !is_plain_path(&manifest.entry) {
            let why = "its `entry` is not one of its files, or has a `.` or `..` in its path";
            return Err(bad(why));
        }
        let hash = hash_of(&manifest, &files);
        let mut package = Package::new(manifest, text.to_owned(), Code::Given(files), hash);
        if let Some(signature) = section(SIGNATURE) {
            let signature = serde_json::from_slice::<Signature>(signature).ok();
            let signature = signature
                .filter(|signature| signature.holds_for(Claim::Authorship, &package.digest));
            package.signer = Some(signature.ok_or(PackageError::BadSignature(place.into()))?.key);
        }
        Ok(Some(package))
    }

    #[cfg(feature = "compiler")]
    pub fn pack(&self, key: Option<&crate::SigningKey>) -> Result<Vec<u8>, PackageError> {
        use wasm_encoder::{Component, ComponentSection, CustomSection};

        let mut packed = Component::new().finish();
        let mut sections = vec![(MANIFEST.to_owned(), self.manifest_text.as_bytes().into())];
        if self.manifest.script_extension().is_some() {
            let files = self.code_files()?.into_iter();
            sections.extend(files.map(|(path, content)| (format!("{FILE}{path}"), content)));
        } else {
            packed = self.code()?.into();
        }
        if let Some(key) = key {
            let signature = serde_json::json!(key.sign(Claim::Authorship, &self.digest));
            sections.push((SIGNATURE.to_owned(), signature.to_string().into_bytes().into()));
        }
        for (name, data) in sections {
            CustomSection { name: name.into(), data }.append_to_component(&mut packed);
        }

        let place = Path::new(self.manifest.name.as_str());
        match Package::unpack(place, &packed)? {
            Some(unpacked) if unpacked.digest == self.digest => Ok(packed),
            _ => Err(PackageError::BadPack(place.into(), "its `entry` is a packed file itself")),
        }
    }
}

/// The names of what a component imports, and of what it exports.
pub fn interfaces(component: &[u8]) -> (Vec<String>, Vec<String>) {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => imports
                .extend(section.into_iter().flatten().map(|import| import.name.name.to_owned())),
            Payload::ComponentExportSection(section) if depth == 1 => exports
                .extend(section.into_iter().flatten().map(|export| export.name.name.to_owned())),
            _ => {}
        }
    }
    (imports, exports)
}

/// None if it is malformed, or any other section follows one of ours.
fn split(bytes: &[u8]) -> Option<Parts<'_>> {
    let (mut reader, mut code, mut sections) = (BinaryReader::new(bytes, 0), bytes, Vec::new());
    reader.read_bytes(HEADER_BYTES).ok()?;
    while !reader.eof() {
        let (start, id) = (reader.current_position(), reader.read_u8().ok()?);
        let mut section = reader.read_reader().ok()?;
        let name = if id == CUSTOM_SECTION { section.read_string().ok()? } else { "" };
        if name.starts_with(OURS) {
            code = code.get(..start).unwrap_or(code);
            sections.push((name, section.read_bytes(section.bytes_remaining()).ok()?));
        } else if !sections.is_empty() {
            return None;
        }
    }
    Some((code, sections))
}
