//! Joining a manifest with the owner's settings, which fixes what a component may reach.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use url::Origin;

use crate::net::{base_url, is_local};
use crate::{FileError, Name, Package, Place, SecretRef, Service, SettingType, did_you_mean};

/// One key of a component's section in the config.
#[derive(Debug, Clone)]
pub struct WrittenSetting {
    pub key: String,
    pub value: Value,
    pub place: Place,
}

/// A component with its settings checked and its services resolved.
#[derive(Debug)]
pub struct Configured {
    pub package: Arc<Package>,
    pub services: Vec<Service>,
    /// An object, without the secrets.
    pub(crate) values: Value,
}

impl Configured {
    /// `host_keys` are the keys of the section that the host has read itself, and
    /// `private_origins` those that the owner allows to be on a private network.
    pub fn new(
        package: Arc<Package>,
        section: &Place,
        written: &[WrittenSetting],
        host_keys: &[&str],
        private_origins: &[Origin],
    ) -> Result<Configured, FileError> {
        let manifest = &package.manifest;
        let mut values = BTreeMap::new();
        for WrittenSetting { key, value, place } in written {
            let Some(setting) = manifest.settings.get(key.as_str()) else {
                let known =
                    manifest.settings.keys().map(Name::as_str).chain(host_keys.iter().copied());
                let advice = did_you_mean(key, known);
                return Err(
                    place.error(format!("unknown key `{key}` for `{}`; {advice}", manifest.name))
                );
            };
            let value = setting.kind.coerce(value);
            values.insert(
                key.as_str(),
                value.map_err(|problem| place.error(format!("`{key}`: {problem}")))?,
            );
        }
        let is_written = |name: &str| written.iter().any(|setting| setting.key == name);
        for (name, setting) in
            manifest.settings.iter().filter(|(name, _)| !is_written(name.as_str()))
        {
            if let Some(default) = &setting.default {
                let value =
                    setting.kind.coerce(default).map_err(|problem| section.error(problem))?;
                values.insert(name.as_str(), value);
            } else if !setting.optional {
                let message =
                    format!("`{}` needs `{name}`. {}", manifest.name, setting.description);
                return Err(section.error(message.trim_end()));
            }
        }

        let text_of = |name: &str| values.get(name).and_then(Value::as_str);
        let mut services = Vec::new();
        for (name, declared) in &manifest.services {
            let setting = declared.url_setting();
            let Some(url) = setting.map_or(Some(declared.url.as_str()), text_of) else { continue };
            let base = base_url(url).map_err(|problem| section.error(problem))?;
            let secret = declared.secret.as_ref().and_then(|name| text_of(name.as_str()));
            services.push(Service {
                name: name.clone(),
                // An address spelt out in a manifest is there for the owner to see at review.
                named_by_owner: setting.is_some_and(is_written)
                    || private_origins.contains(&base.origin())
                    || is_local(&base),
                base,
                methods: declared.methods.clone(),
                accepts: declared.accepts,
                auth: declared.auth.clone(),
                secret: secret.and_then(|reference| reference.parse().ok()),
            });
        }

        values.retain(|name, _| {
            manifest.settings.get(*name).is_some_and(|setting| setting.kind != SettingType::Secret)
        });
        let values = values.into_iter().collect();
        Ok(Configured { package, services, values })
    }

    /// The value of a setting that is text.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.values.get(name)?.as_str()
    }
}

impl SettingType {
    /// `value` as this type. Quotes that people add or leave out around a number are no error.
    pub(crate) fn coerce(self, value: &Value) -> Result<Value, String> {
        let scalar = || match value {
            Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
            _ => value.clone(),
        };
        let check = |is: fn(&Value) -> bool, wanted: &str| {
            Some(scalar()).filter(is).ok_or_else(|| format!("it must be {wanted}"))
        };
        match (self, value) {
            (SettingType::Json, _) | (SettingType::String, Value::String(_)) => Ok(value.clone()),
            (SettingType::String, Value::Number(number)) => Ok(number.to_string().into()),
            (SettingType::Integer, _) => check(Value::is_i64, "a whole number"),
            (SettingType::Number, _) => check(Value::is_number, "a number"),
            (SettingType::Boolean, _) => check(Value::is_boolean, "true or false"),
            (SettingType::Url, Value::String(url)) => {
                Ok(base_url(url)?.as_str().trim_end_matches('/').into())
            }
            (SettingType::Secret, Value::String(reference)) => {
                reference.parse::<SecretRef>().map(|_| value.clone())
            }
            _ => Err("it must be text in quotes".to_owned()),
        }
    }
}
